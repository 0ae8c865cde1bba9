"""A store's second day: adding files and making the next run, and forgetting users."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from mgmi.etl.updating.adding import Added, add_files
from mgmi.etl.updating.forgetting import remove_users
from mgmi.features.errors import InputError
from mgmi.features.ids import id_text
from mgmi.features.io.atomic import DRAFT, empty, flush, new_version, workspace
from mgmi.features.io.guard import keep_raw_files
from mgmi.features.io.locks import locked
from mgmi.features.store.forgotten import Forgotten
from mgmi.features.store.manifest import MANIFEST
from mgmi.features.store.store import Store
from mgmi.model.runs.daily import Day, read_days, write_days
from mgmi.model.runs.live import write_promoted
from mgmi.model.runs.promotion import promoting, succession
from mgmi.model.runs.record import PLAN, RECORD, Run, fits, promoted_run

log = logging.getLogger("mgmi")


@dataclass(frozen=True)
class Update:
    """What an update did."""

    changed: bool = False
    """Whether the files brought anything new."""
    events: int = 0
    """The usable events that the store did not have."""
    sessions: int = 0
    """The sessions of which it had no event."""
    run: Path | None = None
    """The new run. There is none if the store had no live run."""
    promoted: bool = False
    """Whether that run went live."""
    daily: Day | None = None
    """How the run that was live did on the new sessions, and how the new one compared."""
    drift: str | None = None
    """Why a whole fit is now worthwhile, if it is."""


@dataclass(frozen=True)
class Forgetting:
    """What was removed."""

    users: int
    """How many of the users the store knew."""
    sessions: int
    runs: list[Path]
    """The runs that held something of them."""


def update(
    out: str | PathLike[str],
    raw: object = None,
    *,
    catalog: object = None,
    force: bool = False,
    memory: str | None = None,
    device: str = "auto",
) -> Update:
    """Add new files to a store, score its live run on them, and make the next run from that one.

    The next run goes live unless it is worse, beyond noise, on new sessions held back from it.
    The store and the live run change in one step, or not at all.

    Args:
        out: The store's folder.
        raw: A file, a folder, or a table of new events, in the form of the store's own log.
        catalog: A file or a table of items. Given alone, it leads to no training.
        force: Go on even if the files look like a broken export.
        memory: What DuckDB may use before it spills to disk, such as "2GB".
        device: "auto", "cpu" or "cuda".

    Returns:
        What was added, the daily figure, and the new run.

    Raises:
        InputError: The files cannot be used or look broken, or the live run cannot be updated.
            Nothing is changed.
    """
    if raw is None and catalog is None:
        raise InputError("there is nothing to add. Name the new files, or give --catalog FILE.")
    with next_version(out) as (store, draft):
        added = add_files(store, draft, raw, catalog, memory, force)
        if added is None:
            empty(draft)
            return Update()
        keep_raw_files(added.store.manifest.inputs[len(store.manifest.inputs) :], draft, store.path)
        if not (live := promoted_run(store.path)) and not succession(store.path):
            return Update(True, added.events, len(added.sessions))
        return follow(live or fits(store.path)[-1], store, added, device)


def follow(live: Run, store: Store, added: Added, device: str) -> Update:
    """Put the next run in the store, and into the store's draft whether it is live."""
    from mgmi.model.nn.hardware import choose_device  # Only now is torch needed.
    from mgmi.model.updating.judging import drift
    from mgmi.model.updating.successor import write_successor

    out, draft, days = store.path, added.store.path, read_days(store.path)
    sessions = added.sessions if added.events else None
    with workspace(out / "runs" / DRAFT, out) as hidden:
        (folder := hidden / "draft").mkdir()
        new = write_successor(live, store, added.store, sessions, folder, choose_device(device))
        record, days = new.record, [*days, new.day] if new.day else days
        write_days(draft, days)
        if new.is_no_worse:
            write_promoted(draft, promoting(out, record.name))
        flush(folder)
        run = folder.rename(out / "runs" / record.name)
    assert record.origin
    due = drift(record.origin, days, added.store.manifest.counts.sessions)
    return Update(True, added.events, len(added.sessions), run, new.is_no_worse, new.day, due)


def forget(out: str | PathLike[str], user_ids: str | int | Iterable[str | int]) -> Forgetting:
    """Remove users' ids and sessions from a store and its runs, and keep them out from now on.

    What weights have learned from those sessions goes only with the next whole fit.

    Args:
        out: The store's folder.
        user_ids: One id or several, as the log has them.

    Returns:
        How many of the users were known, their sessions, and the runs that were rewritten.

    Raises:
        InputError: A fit is running, or a run is damaged. Nothing is lost, and it may be run again.
    """
    from mgmi.model.updating.forgetting import forget_in_run

    given = [user_ids] if isinstance(user_ids, str | int) else list(user_ids)
    ids = [id_text(user_id, name="user_id") for user_id in given]
    if not ids or not all(ids):
        raise InputError("a user id is missing or empty. Name each user to forget.")
    with next_version(out) as (store, draft), no_fit_running(store.path):
        # Release 0.1.0 kept ids such as 101.0 as they stood.
        ids += [user_id for user_id in given if isinstance(user_id, str)]
        if store.manifest.source == "shopify":  # Its users are addresses, in any case.
            ids = [user_id.lower() for user_id in ids]
        ids = list(dict.fromkeys(ids))
        removed, rewritten = remove_users(store, draft, ids), []
        # The runs go first: only the store can say which of their sessions are meant.
        for file in sorted((store.path / "runs").glob(f"[!.]*/{RECORD}")):
            if forget_in_run(file.parent, ids, removed.sessions, store.manifest, removed.manifest):
                rewritten.append(file.parent)
        Forgotten.of(store.path).adding(ids).write(draft)
        if (report := store.path / "report.html").exists() and len(removed.sessions):
            report.unlink()
            log.info(f"Deleted {report}, whose examples may show those sessions.")
    return Forgetting(len(removed.users), len(removed.sessions), rewritten)


@contextmanager
def next_version(out: str | PathLike[str]) -> Iterator[tuple[Store, Path]]:
    """Be the store's only writer. Yield it, and the draft of what is to change in it."""
    path = Store.open(out).path  # It must be one already.
    with new_version(path, MANIFEST) as draft:
        yield Store.open(path), draft


@contextmanager
def no_fit_running(store: Path) -> Iterator[None]:
    """A running fit would go on to save the sessions that it has read. What a killed update or
    prune has left is cleared."""
    with ExitStack() as held:
        for plan in (store / "runs").glob(f"[!.]*/{PLAN}"):
            if not plan.with_name(RECORD).exists():
                held.enter_context(locked(plan.parent))
                for name in ("history.safetensors", "users.parquet", "test_ranks.parquet"):
                    plan.with_name(name).unlink(missing_ok=True)
        if (store / "runs").is_dir():
            held.enter_context(workspace(store / "runs" / DRAFT, store))
        yield
