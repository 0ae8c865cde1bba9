"""`mgmi etl`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from mgmi.cli.commands.info import print_overview
from mgmi.cli.commands.options import JsonFlag, option
from mgmi.cli.render.output import print_json
from mgmi.features.errors import InputError


def etl(
    context: typer.Context,
    places: Annotated[list[str], typer.Argument(metavar="SOURCE RAW OUT")],
    protocol: Annotated[str | None, option("NAME", "time (default), cohhn or srgnn.")] = None,
    price_levels: Annotated[int | None, option("N", "Default: the paper's, or 10.")] = None,
    split: Annotated[str | None, option("A/B/C", "Shares of sessions. Default: 80/10/10.")] = None,
    test_days: Annotated[float | None, option("N", "Test, and validate, on N days each.")] = None,
    min_item_count: Annotated[int | None, option("N", "Drop items rarer in training.")] = None,
    fraction: Annotated[str | None, option("1/N", "srgnn: the latest share of training.")] = None,
    ties: Annotated[str | None, option("file|hash|basket", "The order of ties.")] = None,
    events: Annotated[list[str] | None, option("A,B", "The event types to keep.")] = None,
    target_events: Annotated[list[str] | None, option("A,B", "The types to predict.")] = None,
    session: Annotated[list[str] | None, option("COL,...", "What names a session.")] = None,
    user: Annotated[str | None, option("COL", "User ids. Pauses then end sessions.")] = None,
    gap: Annotated[str | None, option("30m", "The longest pause within a session.")] = None,
    item: Annotated[str | None, option("COL", "Item ids.")] = None,
    time: Annotated[list[str] | None, option("COL,...", "Or DATE,TIME or YEAR,MONTH,DAY.")] = None,
    price: Annotated[str | None, option("COL", "Prices.")] = None,
    category: Annotated[str | None, option("COL", "Categories.")] = None,
    event: Annotated[str | None, option("COL", "Event types.")] = None,
    catalog: Annotated[Path | None, option("FILE", "Titles, prices and more, by item.")] = None,
    title: Annotated[str | None, option("COL", "The catalogue's titles.")] = None,
    attributes: Annotated[list[str] | None, option("COL,...", "Such as brand,tags.")] = None,
    time_format: Annotated[
        str | None, option("FORM", "dmy, mdy, s, ms, us, ns, excel, %d.%m.%Y")
    ] = None,
    time_zone: Annotated[
        str | None, option("ZONE", "Of times that name none. Default: UTC.")
    ] = None,
    decimal: Annotated[str | None, option(".|,", "The decimal mark of prices.")] = None,
    encoding: Annotated[str | None, option("NAME", "Of text files. Default: utf-8.")] = None,
    config: Annotated[Path | None, option("MANIFEST", "Repeat a build; omit SOURCE.")] = None,
    memory: Annotated[str | None, option("2GB", "Past this, work spills to disk.")] = None,
    engine: Annotated[str | None, option("NAME", "duckdb (default) or spark.")] = None,
    master: Annotated[str | None, option("URL", "Spark's master.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a store; keep its runs.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Build a store from a raw log.

    SOURCE is cosmetics, diginetica, amazon, yoochoose, or events for your own log.
    RAW is a file or a folder. OUT is the store's folder.
    """
    from mgmi.etl import build
    from mgmi.features.store.summary import overview

    if len(places) != 3 and not (config and len(places) == 2):
        raise InputError(
            "give SOURCE RAW OUT, or --config MANIFEST RAW OUT. See `mgmi etl --help`."
        )
    given: dict[str, Any] = {
        name: ",".join(value) if isinstance(value, list | tuple) else value
        for name, value in context.params.items()
        if name not in ("places", "json") and value not in (None, (), [])
    }
    store = build(places[0] if len(places) == 3 else None, *places[-2:], **given)
    if json:
        print_json(overview(store))
    else:
        print_overview(overview(store))
