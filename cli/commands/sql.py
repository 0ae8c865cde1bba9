"""`mgmi sql`"""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated

import typer

from mgmi.cli.commands.options import StoreArgument
from mgmi.cli.render.output import note
from mgmi.features.errors import InputError


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def sql(
    out: StoreArgument,
    query: Annotated[str | None, typer.Argument(help="With none: a prompt, or stdin.")] = None,
    form: Annotated[Format, typer.Option("--format")] = Format.table,
) -> None:
    """Query a store with DuckDB's SQL. `show tables` lists what there is."""
    from mgmi.cli.render.query_output import FORMATS
    from mgmi.features import Store
    from mgmi.features.store.views import execute, query_errors
    from mgmi.features.tag_store import TagStore

    connection = (TagStore.open(out) if TagStore.is_at(out) else Store.open(out)).connect()

    def run(text: str) -> None:
        with query_errors(), stopped_by_ctrl_c(connection.interrupt):
            for result in execute(connection, text, out):
                if result is not None:
                    FORMATS[form](result)

    if query is None and sys.stdin.isatty():
        tables = ", ".join(name for (name,) in connection.execute("SHOW TABLES").fetchall())
        note(f"Tables: {tables}. End a query with ; and leave with Ctrl-D.")
        prompt(run)
    else:
        run(sys.stdin.read() if query is None else query)


@contextmanager
def stopped_by_ctrl_c(interrupt: Callable[[], None]) -> Iterator[None]:
    """Call `interrupt` on Ctrl-C, from a thread: DuckDB checks for no signal within a long step."""

    def watch() -> None:
        while os.read(reader, 1):
            interrupt()

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch).add_done_callback(lambda _: os.close(reader))
        previous = signal.set_wakeup_fd(writer)
        try:
            yield
        finally:
            signal.set_wakeup_fd(previous)
            os.close(writer)


def prompt(run: Callable[[str], None]) -> None:
    import readline  # noqa: F401  (Loading it gives `input` history and line editing.)

    # DuckDB would turn these into Ctrl-C, which only ends a query.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    text = ""
    while True:
        try:
            text += input("   ... " if text.strip() else "mgmi> ") + "\n"
            if text.strip("\n ;.\\").lower() in ("quit", "exit", "q"):
                return
            if text.rstrip().endswith(";"):
                query, text = text, ""
                run(query)
        except InputError as error:
            note(f"error: {error}")
        except KeyboardInterrupt:
            text = ""
            note("")
        except EOFError:
            note("")
            return
