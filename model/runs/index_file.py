"""Which runs have an index. It is built once, as the run is saved, and only read afterwards."""

import logging
from typing import TYPE_CHECKING

from mgmi.features.errors import InputError, extra
from mgmi.model.base import Model, Network
from mgmi.model.runs.record import Run

if TYPE_CHECKING:
    from mgmi.model.ranking.index import ItemIndex

log = logging.getLogger("mgmi")

INDEX = "index.safetensors"
INDEXED_FROM = 100_000
"""With fewer items, an index saves too little to be worth its misses."""


def index_files(model: Model) -> dict[str, bytes]:
    """Return the file of a new index, for a network with a large catalogue."""
    count = model.history.item_count
    if not isinstance(model, Network) or count < INDEXED_FROM:
        return {}
    kind = index_class(f"An index would answer faster from these {count:,} items")
    return {INDEX: kind.build(model).to_bytes()} if kind else {}


def saved_index(run: Run, model: Model) -> ItemIndex | None:
    """Return the run's index, if it has one. A GPU scores every item."""
    if INDEX not in run.record.checksums or model.device.type != "cpu":
        return None
    assert isinstance(model, Network)
    kind = index_class("Every item is scored. This run's index would be faster")
    return kind.from_bytes(model, run.read(INDEX)) if kind else None


def index_class(otherwise: str) -> type[ItemIndex] | None:
    """Import the index, or say what is lost without its extra."""
    try:
        with extra("index"):
            from mgmi.model.ranking.index import ItemIndex
    except InputError as error:
        log.warning(f"{otherwise}, but {error}")
        return None
    return ItemIndex
