"""The store on disk, and what is derived from it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mgmi.features.store.store import Store

__all__ = ["Store"]


def __getattr__(name: str) -> "type[Store]":
    """Import the store on first use, so that the command line starts at once."""
    if name != "Store":
        raise AttributeError(name)
    from mgmi.features.store.store import Store

    return Store
