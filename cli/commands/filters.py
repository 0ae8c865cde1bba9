"""The options by which recommend and export choose items."""

import csv
from collections.abc import Container
from pathlib import Path
from typing import Annotated, Any

import typer

from mgmi.cli.commands.options import option

CountOption = Annotated[int, typer.Option("-k", min=1, help="How many to recommend.")]
OnlyOption = Annotated[Path | None, option("FILE", "Recommend only the items in this list.")]
ExcludeOption = Annotated[Path | None, option("FILE", "Never recommend the items in this list.")]
ItemOption = Annotated[str | None, option("COL", "The column of item ids in these files.")]
CategoriesOption = Annotated[str | None, option("A,B", "Recommend only from these categories.")]
MinPriceOption = Annotated[float | None, option("X", "Recommend nothing cheaper.")]
MaxPriceOption = Annotated[float | None, option("X", "Recommend nothing dearer.")]
PerCategoryOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="At most so many of each category.")
]
EncodingOption = Annotated[str, option("NAME", "Of text files.")]


def read_filters(
    known: Container[str], only: Path | None, exclude: Path | None, item: str | None, encoding: str
) -> dict[str, Any]:
    """Return the lists as rules. Reading says which of their ids are unknown, and drops them."""
    files = {name: path for name, path in {"only": only, "exclude": exclude}.items() if path}
    if not files:
        return {}
    from mgmi.etl.inputs.id_list import read_ids

    return {
        name: [each for each in read_ids(path, known, item, encoding) if each in known]
        for name, path in files.items()
    }


def category_names(text: str | None, known: Container[str]) -> list[str] | None:
    """Split the text at commas. A name that holds one is given alone, or in double quotes."""
    if text is None:
        return None
    if text in known:
        return [text]
    return next(csv.reader([text.replace("\n", " ").replace("\r", " ")], skipinitialspace=True))
