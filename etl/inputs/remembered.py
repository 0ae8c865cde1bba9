"""Reading a new file of sessions with the settings that a run's log was read with."""

from collections.abc import Mapping
from typing import Any

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, has_all
from mgmi.etl.reading.files import InputFile
from mgmi.etl.settings import Settings
from mgmi.etl.sources import SOURCES
from mgmi.etl.sources.names import EVENT, ITEM, SESSION, TIME, USER

FORMS = ("encoding", "time_zone", "decimal")
"""The settings that hold for any file of a shop."""
COLUMNS = ("session", "user", "item", "time", "event")
PLAIN = {
    "session_id": Column(SESSION),
    "item_id": Column((*ITEM, "items", "item_ids")),
}
"""A file with these columns can be read without knowing the source."""


def remember(job: Job, file: InputFile, build: Mapping[str, Any], given: dict[str, Any]) -> None:
    """Give the job the `given` settings, and those of the build that this file has columns for."""
    values = {name: build[name] for name in FORMS if name in build} | given
    job.settings = Settings.of(**values)
    if job.source != "events":
        named = {name: build[name] for name in ("item", "where", "time_format") if build.get(name)}
        kept = build.get("events") or list(SOURCES[job.source].events)
        job.settings = Settings.of(**{"events": kept} | named | values)
        return
    named = {name: build[name] for name in COLUMNS if build.get(name) and name not in given}
    wanted = {name: Column((name,)) for value in named.values() for name in names_in(value)}
    header = job.layouts([file], wanted | PLAIN)[0].header
    if (columns := build.get("columns")) and not has_all(PLAIN, header):
        header, values = columns, {"columns": columns} | values

    def has(*names: str) -> bool:
        return Column(names).find(header) is not None

    values |= {name: value for name, value in named.items() if all(map(has, names_in(value)))}
    by_user = bool(build.get("user") or build.get("gap")) and not build.get("session")
    if has(*SESSION) and not by_user and not {"session", "user", "gap"} & set(given):
        values.setdefault("session", [Column(SESSION).name_in(header)])
    if {"user", "gap"} & set(
        given
    ) and "session" not in given:  # As in a build: pauses then end sessions.
        values.pop("session", None)
    usable = {
        "gap": not values.get("session") and ("user" in values or has(*USER)),
        "time_format": "time" in values or (has(*TIME) and not build.get("time")),
        "events": "event" in values or has(*EVENT),
        "where": bool(build.get("where")) and has_all(tested(build["where"]), header),
    }
    values = {
        name: build[name] for name, fits in usable.items() if fits and build.get(name)
    } | values
    if "time" not in values and not has(*TIME):
        values.pop("time_zone", None)
    job.settings = Settings.of(**values)


def names_in(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def tested(condition: str) -> dict[str, Column]:
    from mgmi.etl.reading.conditions import parse_condition  # sqlglot is slow to import.

    return parse_condition(condition)[1]
