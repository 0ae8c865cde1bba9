"""DuckDB as we want it everywhere: offline, in UTC, and with users' text quoted."""

import duckdb


def connect(**config: str) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
    connection = duckdb.connect(config={**offline, **config})
    connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
    connection.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
    return connection


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
