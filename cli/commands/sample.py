"""`mgmi sample`"""

from pathlib import Path
from typing import Annotated

import typer


def sample(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    events: Annotated[
        int, typer.Option(help="Rows, of which a third are carts or purchases.")
    ] = 80_000,
    seed: int = 0,
) -> None:
    """Write a made-up log in the Cosmetics layout."""
    from mgmi import etl

    print(etl.sample(folder, events=events, seed=seed))
