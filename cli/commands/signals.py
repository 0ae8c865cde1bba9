"""mgmi signals"""

from pathlib import Path
from typing import Annotated

import typer

from mgmi.cli.commands.options import StoreArgument


def signals(
    out: StoreArgument,
    output: Annotated[Path, typer.Option(help="A .parquet or .csv file to write.")],
    split: Annotated[str, typer.Option(help="valid or test.")] = "valid",
) -> None:
    """Write each target's candidates and their ranking signals, for a ranker of your own."""
    from mgmi.features.signal_table import write_signals
    from mgmi.features.store.store import Store

    write_signals(Store.open(out), split, output)
