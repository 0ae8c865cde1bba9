"""Reading a new file of sessions with the settings that a run's log was read with."""

from collections.abc import Mapping
from typing import Any

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, has_all
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.layout import Layout
from mgmi.etl.settings import Settings
from mgmi.etl.sources.names import EVENT, ITEM, SESSION, TIME, USER
from mgmi.features.errors import InputError

FORMS = ("encoding", "time_zone", "decimal", "ties")
"""The settings that hold for any file of a shop."""
FILTERS = ("events", "where", "time_format", "gap")
"""The settings that hold for a file which has their columns."""
USUAL = {"session": SESSION, "user": USER, "item": ITEM, "time": TIME, "event": EVENT}
LISTS = Column(("items", "item_ids"))
PLAIN = {"session_id": Column(SESSION), "item_id": Column((*ITEM, *LISTS.names))}
"""A file with these columns can be read without knowing the source."""


def build_settings(build: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: build[name] for name in names if build.get(name)}


def common_settings(build: Mapping[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A run that learned from users' whole sequences is given those, unless `--gap` cuts them."""
    whole = build.get("protocol") == "leave-one-out" and "gap" not in given
    return build_settings(build, *FORMS, *["protocol"] * whole)


def settings_of_source(build: Mapping[str, Any], given: dict[str, Any]) -> Settings:
    """Return the settings for files in the layout of a source that has its own columns."""
    return Settings.of(
        **common_settings(build, given) | build_settings(build, *FILTERS, "item") | given
    )


def settings_of_file(
    job: Job, file: InputFile, build: Mapping[str, Any], given: dict[str, Any]
) -> Settings:
    """Return the `given` settings, and those of the build that this file has the columns for."""
    values = common_settings(build, given) | given
    named = build_settings(build, *USUAL)
    wanted = {name: Column((name,)) for value in named.values() for name in names_in(value)}
    [layout] = job.layouts([file], wanted | PLAIN, encoding=values.get("encoding", ""))
    header = layout.header
    if build.get("columns") and not has_all(PLAIN, header):
        header = values.setdefault("columns", build["columns"])
    found: dict[str, Any] = {
        role: value
        for role, value in named.items()
        if all(wanted[name].find(header) is not None for name in names_in(value))
    }

    def has(role: str) -> bool:
        return role in found | given or Column(USUAL[role]).find(header) is not None

    if (lists := LISTS.name_in(header)) and not has("item"):
        check_lists(layout, lists)
        values |= {"item": lists, "ties": "file"}
    if is_cut_by_pauses(given) or (is_cut_by_pauses(build) and has("user") and has("time")):
        found.pop("session", None)
    else:
        found.setdefault("session", Column(SESSION).name_in(header) or [])
    fits = {
        "events": has("event"),
        "where": bool(build.get("where")) and has_all(tested(build["where"]), header),
        "time_format": "time" in found or (has("time") and "time" not in named),
        "gap": has("user") and not (found | given).get("session"),
    }
    if not has("time"):
        values.pop("time_zone", None)
    return Settings.of(**found | build_settings(build, *filter(fits.get, FILTERS)) | values)


def is_cut_by_pauses(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("user") or settings.get("gap")) and not settings.get("session")


def check_lists(layout: Layout, name: str) -> None:
    if name not in layout.lists:
        raise InputError(
            f'{layout.file.name} has a column of items that are not lists such as ["a", "b"]. '
            "Give it those, or a row for each click with session_id and item_id."
        )


def names_in(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def tested(condition: str) -> dict[str, Column]:
    from mgmi.etl.reading.conditions import parse_condition  # sqlglot is slow to import.

    return parse_condition(condition)[1]
