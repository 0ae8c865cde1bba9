"""A small reader for each source. To add one, write its `read` and list it here."""

from collections.abc import Callable
from typing import NamedTuple

from mgmi.etl.job import Job
from mgmi.etl.reading.files import InputFile
from mgmi.etl.sources import amazon, cosmetics, diginetica, events, ga4, shopify, yoochoose
from mgmi.etl.sources.log import Log


class Source(NamedTuple):
    read: Callable[[Job, list[InputFile]], Log]
    price_levels: int = 10
    events: tuple[str, ...] = ()
    """The types of event that are kept by default, if not all."""


SOURCES = {
    "cosmetics": Source(cosmetics.read, events=("cart", "purchase")),
    "diginetica": Source(diginetica.read, price_levels=100),
    "amazon": Source(amazon.read, price_levels=50),
    "yoochoose": Source(yoochoose.read),
    "shopify": Source(shopify.read),
    "ga4": Source(ga4.read),
    "events": Source(events.read),
}
