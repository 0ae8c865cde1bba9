"""SQL over a store: the views that it sees, and running a user's statements."""

import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import duckdb

from mgmi.features.errors import InputError, interruptible
from mgmi.features.io import hooks
from mgmi.features.io.database import connect, literal
from mgmi.features.io.guard import check_output, reading
from mgmi.features.io.permissions import same_mode

CLICKS = """
SELECT session_id, user_id, split, position, item_id, time, event, is_target,
       events.price, events.price_level, category_id, title, session_num, item_num
FROM events JOIN sessions USING (session_num) JOIN items USING (item_num)
"""


def open_tables(tables: dict[str, str]) -> duckdb.DuckDBPyConnection:
    """Return a connection with a view for each Parquet file, and a folder to spill to."""
    connection = connect(temp_directory=f"{tempfile.gettempdir()}/mgmi-{uuid.uuid4().hex}")
    for name, path in tables.items():
        connection.execute(f"CREATE VIEW {name} AS FROM read_parquet({literal(path)})")
    return connection


def open_views(tables: dict[str, str], store: Path) -> duckdb.DuckDBPyConnection:
    """Return a connection with the tables, `clicks`, and the views that higher layers add."""
    connection = open_tables(tables)
    connection.execute(f"CREATE VIEW clicks AS {CLICKS}")
    for view in hooks.views:
        connection.execute(view(store))
    return connection


def execute(
    connection: duckdb.DuckDBPyConnection, text: str, folder: Path
) -> Iterator[duckdb.DuckDBPyRelation | None]:
    """Run a user's statements over a store or a tag folder, and yield the result of each.

    `COPY ... TO` is held to the rules of any other output: see `guard`.
    """
    for statement in connection.extract_statements(text):
        with reading(folder), ExitStack() as outputs:
            if path := copy_target(connection, statement):
                check_output(path)
                outputs.enter_context(same_mode(path))
            result = connection.sql(statement.query)
        yield result


def copy_target(connection: duckdb.DuckDBPyConnection, statement: duckdb.Statement) -> Path | None:
    """Return the path that a COPY or an EXPORT writes. DuckDB's API has no direct way to it."""
    if statement.type.name not in ("COPY", "EXPORT"):
        return None
    text = statement.query.encode()
    starts = [start for start, _ in duckdb.tokenize(statement.query)]
    terms: list[str] = []  # The tokens, with each bracket and its content as one.
    depth = 0
    for start, end in pairwise([*starts, len(text)]):
        token = text[start:end].decode()
        terms.append(terms.pop() + token if depth else token)
        depth += token.startswith("(") - token.startswith(")")
    words = [term.split()[0].upper() for term in terms]
    keyword = "TO" if "TO" in words else "DATABASE"
    if keyword not in words or words[1] == "FROM":
        return None
    target, *rest = terms[words.index(keyword) + 1 :]
    while rest and rest[0].startswith("."):  # A name with no quotes, such as log.csv.
        target += rest.pop(0) + rest.pop(0)
    if re.match(r"[('$]|[eE]'", target):
        [(target,)] = connection.execute(f"SELECT {target}").fetchall()
    else:
        target = target.strip().rstrip(";").strip('"')
    return Path(target).expanduser()


@contextmanager
def query_errors() -> Iterator[None]:
    """Turn DuckDB's errors in a user's query into InputError, keeping their message."""
    try:
        with interruptible():
            yield
    except duckdb.Error as error:
        raise InputError(str(error)) from None
