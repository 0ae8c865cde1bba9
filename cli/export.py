"""mgmi export"""

from pathlib import Path
from typing import Annotated

from mgmi.cli.etl import option
from mgmi.cli.options import RunArgument
from mgmi.cli.recommend import (
    CountOption,
    EncodingOption,
    ExcludeOption,
    ItemOption,
    OnlyOption,
    read_filters,
)


def export(
    run: RunArgument,
    output: Annotated[Path | None, option("DIR", "Default: export/ in the run's folder.")] = None,
    format: Annotated[str, option("parquet|csv", "Of both files.")] = "parquet",
    k: CountOption = 20,
    only: OnlyOption = None,
    exclude: ExcludeOption = None,
    item: ItemOption = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Write each item's related items, and the item embeddings."""
    from mgmi.model import exporting
    from mgmi.model.recommender import Recommender

    recommender = Recommender.load(run)
    filters = read_filters(recommender, only, exclude, item, encoding)
    for path in exporting.export(recommender, output, format=format, k=k, **filters):
        print(path)
