"""Where higher layers say what they keep in a store, since imports only run down.

The package `mgmi` fills these lists when it is imported. So features/ offers the view `runs`, and
guards a run's files, without knowing a run's format.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mgmi.features.io.folder import Listing

views: list[Callable[[Path], str]] = []
"""Each takes a store's folder, and returns a CREATE VIEW statement."""

listings: list[Callable[[], list[type[Listing]]]] = []
"""Each returns some kinds of folder whose files no output may replace."""
