"""The options of a build: the flags of `mgmi etl` and the keywords of `build` are made from these.

`settings.py` has their defaults, and checks their values.
"""

from collections.abc import Sequence
from datetime import date
from os import PathLike
from typing import Annotated, Literal, NamedTuple, TypedDict

Names = str | Sequence[str]
"""A list, or one text with commas."""


class Help(NamedTuple):
    metavar: str
    text: str


class Options(TypedDict, total=False):
    """What shapes a store. A store's manifest records these, so that a build can be repeated."""

    protocol: Annotated[
        Literal["time", "cohhn", "srgnn", "leave-one-out"],
        Help("NAME", "time (default), cohhn, srgnn or leave-one-out."),
    ]
    price_levels: Annotated[int | None, Help("N", "Default: the paper's, or 10.")]
    split: Annotated[str | Sequence[float], Help("A/B/C", "Shares of sessions. Default: 80/10/10.")]
    test_days: Annotated[float | None, Help("N", "Test, and validate, on N days each.")]
    min_item_count: Annotated[int, Help("N", "Drop items that are rarer in training.")]
    fraction: Annotated[str, Help("1/N", "srgnn: keep this latest share of training.")]
    ties: Annotated[
        Literal["auto", "file", "hash", "basket"],
        Help("file|hash|basket", "The order of events with the same time."),
    ]
    events: Annotated[Names, Help("A,B", "The event types to keep.")]
    target_events: Annotated[Names, Help("A,B", "The types to predict. Others are context.")]
    where: Annotated[str | None, Help("CONDITION", 'The rows to keep, as in "Quantity > 0".')]
    since: Annotated[str | date | None, Help("DATE", "The first day to keep.")]
    until: Annotated[str | date | None, Help("DATE", "The last day to keep.")]

    columns: Annotated[Names, Help("A,B,C", "The columns of a log that has no header.")]
    session: Annotated[Names, Help("COL,...", "What names a session.")]
    user: Annotated[str | None, Help("COL", "User ids. With no sessions, pauses make them.")]
    gap: Annotated[str | None, Help("30m", "The longest pause within a session.")]
    item: Annotated[str | None, Help("COL", "Item ids. A nested column is named as a.b.c.")]
    time: Annotated[Names, Help("COL,...", "Times; or DATE,TIME; or YEAR,MONTH,DAY.")]
    price: Annotated[str | None, Help("COL", "Prices.")]
    category: Annotated[str | None, Help("COL", "Categories.")]
    event: Annotated[str | None, Help("COL", "Event types.")]
    attributes: Annotated[Names, Help("COL,...", "Further facts of items, such as brand,tags.")]

    catalog: Annotated[
        str | PathLike[str] | object, Help("FILE", "Titles, prices and more, by item.")
    ]
    catalog_item: Annotated[str | None, Help("COL", "The catalogue's item ids.")]
    title: Annotated[str | None, Help("COL", "The catalogue's titles.")]
    catalog_encoding: Annotated[str, Help("NAME", "Of the catalogue. Default: utf-8.")]

    time_format: Annotated[str | None, Help("FORM", "dmy, mdy, s, ms, us, ns, excel, %d.%m.%Y")]
    time_zone: Annotated[str, Help("ZONE", "Of times that name none. Default: UTC.")]
    decimal: Annotated[Literal[".", ","] | None, Help(".|,", "The decimal mark of prices.")]
    encoding: Annotated[str, Help("NAME", "Of the log. Default: utf-8.")]
