"""mgmi export"""

from pathlib import Path
from typing import Annotated

import typer

from mgmi.cli.commands.filters import (
    CategoriesOption,
    CountOption,
    EncodingOption,
    ExcludeOption,
    ItemOption,
    MaxPriceOption,
    MinPriceOption,
    OnlyOption,
    PerCategoryOption,
    category_names,
    read_filters,
)
from mgmi.cli.commands.options import RunArgument, option


def export(
    run: RunArgument,
    output: Annotated[Path | None, option("DIR", "Default: export/ in the run's folder.")] = None,
    format: Annotated[str, option("parquet|csv", "Of all the files.")] = "parquet",
    k: CountOption = 20,
    only: OnlyOption = None,
    exclude: ExcludeOption = None,
    categories: CategoriesOption = None,
    min_price: MinPriceOption = None,
    max_price: MaxPriceOption = None,
    per_category: PerCategoryOption = None,
    item: ItemOption = None,
    encoding: EncodingOption = "utf-8",
    verbatim: Annotated[
        bool,
        typer.Option("--verbatim", help="CSV for a program: no apostrophe before 007 or =A1."),
    ] = False,
) -> None:
    """Write each item's related items, the items bought with it, and the item embeddings."""
    import mgmi.model
    from mgmi.features.io.guard import reading
    from mgmi.model.serving.recommender import Recommender

    recommender = Recommender.load(run)
    filters = read_filters(recommender.numbers, only, exclude, item, encoding)
    filters |= {"min_price": min_price, "max_price": max_price, "per_category": per_category}
    filters["categories"] = category_names(categories, recommender.catalog.categories)
    with reading(only, exclude):
        paths = mgmi.model.export(
            recommender, output, format=format, k=k, verbatim=verbatim, **filters
        )
    print(*paths, sep="\n")
