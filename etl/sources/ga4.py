"""Google Analytics 4, as BigQuery exports it: Parquet or JSON Lines, with a row for each event."""

from mgmi.etl.engines.engine import step
from mgmi.etl.job import Job
from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.missing import NO_ITEM, known
from mgmi.etl.sources.log import Log, among, define_log, logged_titles, times
from mgmi.features.dataset.sessions import GA4_EVENTS
from mgmi.features.errors import InputError

SHARED_IDS = 0.5
"""The least share of the carted or bought items that should also have been viewed."""
NAMES = "items.item_name"


def read(job: Job, files: list[InputFile]) -> Log:
    settings = job.settings
    columns = {
        "user_id": Column(("user_pseudo_id",)),
        "session_id": Column(("event_params.ga_session_id",), is_id=True),
        "time_text": Column(("event_timestamp",)),
        "event": Column(("event_name",)),
        "item_id": Column((settings.item or "items.item_id",), "--item", is_id=True),
        "title": Column((NAMES,), required=False),
        "quantity": Column(("items.quantity",), required=False),
        "price": Column(("items.price",), required=False),
        "category": Column(("items.item_category",), required=False),
        "attribute_0": Column(("items.item_brand",), required=False),
    }
    # From here on, events go by their short names, whichever the user gave.
    short_names = {
        key: [GA4_EVENTS.get(name, name) for name in getattr(settings, key)]
        for key in ("events", "target_events")
    }
    job.settings = settings.model_copy(update=short_names)
    ours = {short: name for name, short in GA4_EVENTS.items()}
    chosen = [ours.get(name.lower(), name) for name in settings.events] or list(GA4_EVENTS)
    loaded = job.load(job.layouts(files, columns), columns, among("event", chosen))
    job.engine.table("products", step("ga4_products"))
    renamed = " ".join(f"WHEN '{name}' THEN '{short}'" for name, short in GA4_EVENTS.items())
    define_log(
        job,
        times(job, "products", "time_text"),
        "products",
        excluded="excluded",
        session_id=f"{known('user_id')} || '|' || {known('session_id')}",
        event=f"CASE lower(event) {renamed} ELSE event END",
        item_id=known("item_id", NO_ITEM),
        time_text="time_text",
        **{name: known(name) for name in ["user_id", "title", "price", "category", "attribute_0"]},
    )
    if not job.engine.fetch("SELECT 1 FROM log LIMIT 1"):
        raise InputError(f"the export has no event named {' or '.join(chosen)}. Check --events.")
    note_unshared_ids(job)
    return Log(loaded, attributes=["brand"], catalog=logged_titles(job))


def note_unshared_ids(job: Job) -> None:
    """A shop's tags may send one id for a view of a product, and another for its purchase."""
    counts = job.engine.fetch(step("ga4_shared_ids"))
    has_views = any(event == "view" for event, *_ in counts)
    for event, items, viewed in counts:
        if has_views and viewed < SHARED_IDS * items:
            cure = (
                "" if job.settings.item == NAMES else f" If their ids differ, add --item {NAMES}."
            )
            job.note(f"Of {items:,} items in {event} events, only {viewed:,} were viewed.{cure}")
