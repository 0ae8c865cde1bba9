"""What the layers tell each other against the order of imports. Each part loads when it is used."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from mgmi.features.errors import make_printable
from mgmi.features.io import hooks

if TYPE_CHECKING:
    from mgmi.features.io.folder import Listing


def runs_view(store: Path) -> str:
    from mgmi.model.runs.view import runs_view

    return runs_view(store)


def daily_view(store: Path) -> str:
    from mgmi.model.runs.daily import daily_view

    return daily_view(store)


def listings() -> list[type[Listing]]:
    from mgmi.features.store.manifest import Manifest
    from mgmi.features.tag_store import TagManifest
    from mgmi.model.runs.record import Record

    return [Manifest, TagManifest, Record]


def connect_layers() -> None:
    logging.getLogger("mgmi").addFilter(make_printable)
    hooks.views.extend([runs_view, daily_view])
    hooks.listings.append(listings)
