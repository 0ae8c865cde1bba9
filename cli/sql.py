"""`mgmi sql`"""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from enum import StrEnum
from typing import Annotated

import typer

from mgmi.cli.options import StoreArgument
from mgmi.cli.output import note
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
    from mgmi.cli.query_output import FORMATS
    from mgmi.features import Store
    from mgmi.features.tag_store import TagStore
    from mgmi.features.views import query_errors

    connection = (TagStore.open(out) if TagStore.is_at(out) else Store.open(out)).connect()

    def answer(text: str) -> None:
        with query_errors():
            for statement in connection.extract_statements(text):
                if (result := connection.sql(statement.query)) is not None:
                    FORMATS[form](result)

    def run(text: str) -> None:
        """In a thread, because within a long step DuckDB does not notice Ctrl-C by itself."""
        with ThreadPoolExecutor(1) as pool:
            answering = pool.submit(answer, text)
            try:
                answering.result()
            finally:
                while wait([answering], timeout=0.05).not_done:
                    connection.interrupt()

    if query is None and sys.stdin.isatty():
        tables = ", ".join(name for (name,) in connection.execute("SHOW TABLES").fetchall())
        note(f"Tables: {tables}. End a query with ; and leave with Ctrl-D.")
        prompt(run)
    else:
        run(sys.stdin.read() if query is None else query)


def prompt(run: Callable[[str], None]) -> None:
    import readline  # noqa: F401  (Loading it gives `input` history and line editing.)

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
