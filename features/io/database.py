"""DuckDB connections that are offline, in UTC and within the machine's limits; and quoting."""

import duckdb

from mgmi.features.io.machine import usable_cpus, usable_memory


def connect(**config: str) -> duckdb.DuckDBPyConnection:
    offline = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
    limits = {"threads": str(usable_cpus()), "memory_limit": f"{usable_memory() * 4 // 5}B"}
    connection = duckdb.connect(config={**offline, **limits, **config})
    connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
    connection.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
    return connection


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
