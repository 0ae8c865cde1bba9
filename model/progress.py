"""A progress bar on stderr, shown on a terminal whenever notes are."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields the function that reports work done. The bar shows the time left."""
    console = Console(stderr=True)
    shown = console.is_terminal and logging.getLogger("mgmi").isEnabledFor(logging.INFO)
    with Progress(console=console, transient=True, disable=not shown, refresh_per_second=2) as bar:
        task = bar.add_task(title, total=total, completed=done)
        yield lambda amount: bar.advance(task, amount)
