"""The options by which recommend and export choose items."""

from collections.abc import Container
from pathlib import Path
from typing import Annotated, Any

import typer

from mgmi.cli.commands.options import option

CountOption = Annotated[int, typer.Option("-k", min=1, help="How many to recommend.")]
OnlyOption = Annotated[Path | None, option("FILE", "Recommend only the items in this list.")]
ExcludeOption = Annotated[Path | None, option("FILE", "Never recommend the items in this list.")]
ItemOption = Annotated[str | None, option("COL", "The column of item ids in these files.")]
EncodingOption = Annotated[str, option("NAME", "Of text files.")]


def read_filters(
    known: Container[str], only: Path | None, exclude: Path | None, item: str | None, encoding: str
) -> dict[str, Any]:
    files = {name: path for name, path in {"only": only, "exclude": exclude}.items() if path}
    if not files:
        return {}
    from mgmi.etl.inputs.id_list import read_ids

    return {name: read_ids(path, known, item, encoding) for name, path in files.items()}
