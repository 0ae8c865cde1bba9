"""A small reader for each source. To add one, write its `read` and list it here."""

from collections.abc import Callable
from typing import NamedTuple

from mgmi.etl.job import Job
from mgmi.etl.reading.files import InputFile
from mgmi.etl.sources import cosmetics, events
from mgmi.etl.sources.log import Log


class Source(NamedTuple):
    read: Callable[[Job, list[InputFile]], Log]
    price_levels: int = 10


SOURCES = {
    "cosmetics": Source(cosmetics.read),
    "events": Source(events.read),
}
