"""Anyone's own log, with an optional catalogue file."""

import re
from dataclasses import replace

from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column, has_all, plain
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.layout import Layout
from mgmi.etl.reading.missing import NO_ITEM, known
from mgmi.etl.settings import Settings
from mgmi.etl.sources.catalog import attribute, read_catalog
from mgmi.etl.sources.clock import Clock, find_clock, other_clocks
from mgmi.etl.sources.log import GIVEN_SPLITS, NO_TEXT, Log, among, define_log, without_guests
from mgmi.etl.sources.names import CATEGORY, EVENT, ITEM, SESSION, TIME, USER, column
from mgmi.features.errors import InputError

NO_TIMES = "No column of times was found, so row order is time. Name one with --time."


def read(job: Job, files: list[InputFile]) -> Log:
    settings = job.settings
    # RecBole keeps the catalogue in NAME.item, beside the log in NAME.inter.
    listings = [file for file in files if file.within.suffix == ".item"]
    files = [file for file in files if file not in listings] or files
    layouts = with_named_splits(job, log_layouts(job, files))
    columns = log_columns(settings, by_user=has_only_users(settings, layouts))
    columns |= {} if settings.time else other_clocks(layouts, columns)
    loaded = job.load(layouts, columns, among("event", settings.events))
    parts = [name for name in columns if name.startswith("session_")]
    user = without_guests(job, "user_id") if "user_id" in loaded.found else NO_TEXT
    session = session_key(job, parts, loaded.found) if parts else user
    clock = find_clock(job, loaded)
    if not clock.has_times and needs_times(settings, by_user=not parts):
        raise no_times(loaded.found["time_0"])
    names = settings.attributes or ["brand"]
    found = {name: f"extra_{n}" for n, name in enumerate(names) if f"extra_{n}" in loaded.found}
    define_log(
        job,
        clock.time,
        ranked(job, clock, session) if clock.is_position else "raw",
        time_text=clock.text,
        session_id=session,
        user_id=user,
        item_id=known("item_id", NO_ITEM),
        category=known("category"),
        **{name: name for name in ["event", "price", "split"]},
        **{f"attribute_{n}": known(column) for n, column in enumerate(found.values())},
    )
    log = Log(loaded, clock.has_times, not parts, "split" in loaded.found)
    log.attributes, log.may_share_ids = list(map(attribute, found)), "user_id" in loaded.found
    if listings := job.catalog or listings:
        log.catalog = read_catalog(job, listings, loaded.found)
    described = {*log.attributes, *log.catalog["name"].unique()}
    missing = [name for name in settings.attributes if attribute(name) not in described]
    if missing and not job.is_update:
        raise InputError(f'no file has values in a column "{missing[0]}". Check --attributes.')
    return log


def log_columns(settings: Settings, by_user: bool = False) -> dict[str, Column]:
    by_user = by_user or (bool(settings.user or settings.gap) and not settings.session)
    typed = bool(settings.events or settings.target_events)
    # With a catalogue, a named price or category column may be in either file.
    in_log = not settings.catalog
    columns = {
        "item_id": column(settings.item, ITEM, "--item", required=True, is_id=True),
        "user_id": column(settings.user, USER, "--user", required=by_user, is_id=True),
        "event": column(settings.event, EVENT, "--event", required=typed),
        "price": column(settings.price, ("price",), "--price", insist=in_log),
        "category": column(settings.category, CATEGORY, "--category", insist=in_log, is_id=True),
        "split": Column(("split",), required=False),
    }
    for n, name in enumerate([] if by_user else settings.session or [""]):
        flag = "--session (or --user and --gap)"
        columns[f"session_{n}"] = column(name, SESSION, flag, required=True, is_id=True)
    timed = needs_times(settings, by_user) or settings.changed("time_format", "time_zone")
    for n, name in enumerate(settings.time or [""]):
        columns[f"time_{n}"] = column(name, TIME, "--time", required=bool(timed))
    for n, name in enumerate(settings.attributes or ["brand"]):
        columns[f"extra_{n}"] = Column((name,), required=False)
    return columns


def needs_times(settings: Settings, by_user: bool) -> bool:
    has_pauses = by_user and not settings.by_sequence
    return has_pauses or bool(settings.changed("test_days", "since", "until"))


def log_layouts(job: Job, files: list[InputFile]) -> list[Layout]:
    """Return the files' layouts, under the names of `--columns` if it is given."""
    columns, names = log_columns(job.settings), job.settings.columns
    if not names:
        return job.without_other_sheets(job.layouts(files, columns), {"item": columns["item_id"]})
    layouts = job.layouts(files, {name: Column((name,)) for name in names}, names)
    for layout in layouts:
        if layout.kind != "delimited" or (layout.skip and len(layout.fields) != len(names)):
            raise InputError(f"{layout.file.name} names its own columns. Leave out --columns.")
        if len(layout.fields) < len(names):
            raise InputError(
                f"{layout.file.name} has {len(layout.fields)} columns, and --columns names "
                f"{len(names)}. Give a name for each, in order."
            )
    return layouts


def has_only_users(settings: Settings, layouts: list[Layout]) -> bool:
    """Whether sessions come from users' events: no file has a column of them, or none is wanted."""
    by_user = log_columns(settings, by_user=True)
    return (
        not settings.session
        and (
            settings.by_sequence or all(Column(SESSION).find(one.header) is None for one in layouts)
        )
        and any(has_all(by_user, layout.header) for layout in layouts)
    )


def with_named_splits(job: Job, layouts: list[Layout]) -> list[Layout]:
    """Give a column `split` to files such as train.csv and test/1.csv."""
    splits = [split_of(layout.file) for layout in layouts]
    if job.settings.changed("split", "test_days") or not {"train"} < set(filter(None, splits)):
        return layouts
    named = []
    for layout, split in zip(layouts, splits, strict=True):
        if not split and "split" not in map(plain, layout.header):
            raise InputError(
                f"{layout.file.name} is not named train, valid or test, as other files are. Rename "
                "it or move it away; or split all the files by time, as with --split 70/15/15."
            )
        constants = dict(layout.file.constants)
        file = replace(layout.file, constants=tuple(({"split": split} | constants).items()))
        named.append(replace(layout, file=file))
    return named


def split_of(file: InputFile) -> str:
    """Return the split that the innermost part of its path names, or an empty text."""
    for part in reversed(file.within.parts):
        words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", part).lower())
        if len(splits := {GIVEN_SPLITS[word] for word in words if word in GIVEN_SPLITS}) == 1:
            return splits.pop()
    return ""


def session_key(job: Job, parts: list[str], found: dict[str, str]) -> str:
    """Return SQL for the parts joined by `|`, so that `a|b`, `c` and `a`, `b|c` stay apart."""
    users = {
        found.get("user_id"),
        *(name for name in found.values() if plain(name) in map(plain, USER)),
    }
    texts = [without_guests(job, part, of_users=found[part] in users) for part in parts]
    if len(parts) == 1:
        return texts[0]
    escaped = [f"replace(replace({text}, '%', '%25'), '|', '%7C')" for text in texts]
    return " || '|' || ".join(escaped)


def ranked(job: Job, clock: Clock, session: str) -> str:
    """Make a table of the rows with a `place`: sessions in file order, and events by position."""
    job.engine.table(
        "ranked",
        f"""SELECT *, min(row_num) OVER (PARTITION BY {session}) * 1048576 + dense_rank() OVER (
            PARTITION BY {session} ORDER BY TRY_CAST(replace({clock.text}, ',', '.') AS DOUBLE)
        ) AS place FROM raw""",
    )
    return "ranked"


def no_times(name: str) -> InputError:
    return InputError(
        f'the column "{name}" holds small numbers, and this build needs times. If they count '
        "seconds, add --time-format s; or name another column with --time."
    )
