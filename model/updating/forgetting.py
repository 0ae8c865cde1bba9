"""Taking users out of a run: their ids, and their sessions in its history. Its weights stay."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import UNKNOWN
from mgmi.features.errors import InputError
from mgmi.features.io.atomic import new_version, parquet_bytes
from mgmi.features.store.inputs import numbers_in
from mgmi.features.store.manifest import Manifest
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.carried import Carried
from mgmi.model.runs.index_file import INDEX
from mgmi.model.runs.record import RECORD, TEST_RANKS, Record, Run, write_files
from mgmi.model.updating.learning import carried_over
from mgmi.model.updating.numbering import without_sessions


def forget_in_run(
    folder: Path, user_ids: list[str], sessions: pl.DataFrame, before: Manifest, after: Manifest
) -> bool:
    """Rewrite a run without these users, and say whether it held anything of them.

    `sessions` are their rows of the store's table. `before` and `after` are the store's manifests
    with and without them.
    """
    with new_version(folder, RECORD) as draft:
        run = Run.at(folder)
        record, levels = run.record, {"price_levels": run.record.price_levels}
        old, new = (each.model_copy(update=levels).fingerprint for each in (before, after))
        if old != new == record.fingerprint:  # An interrupted attempt got this far.
            return False
        files = files_without(run, user_ids, sessions)
        held, is_of_build = bool(files), record.fingerprint == old
        if TEST_RANKS in record.checksums and len(sessions):
            files[TEST_RANKS] = parquet_bytes(other_ranks(run, sessions, is_of_build))
        if files or (is_of_build and old != new):
            # An index is of the history that was saved with it.
            kept = {
                name: crc for name, crc in record.checksums.items() if name != INDEX or not held
            }
            changes = {
                "format": Record.model_fields["format"].default,
                "fingerprint": new if is_of_build else record.fingerprint,
                "checksums": kept | write_files(draft, files),
            }
            text = record.model_copy(update=changes).model_dump_json(indent=2)
            (draft / RECORD).write_bytes(text.encode())
    return held


def files_without(run: Run, user_ids: list[str], sessions: pl.DataFrame) -> dict[str, bytes]:
    """Return the files of the run's model without the users, or none if it has nothing of them."""
    artifacts = Artifacts.load(run, torch.device("cpu"))
    history, ids = artifacts.model.history, artifacts.user_ids
    visitors = ids.is_in(user_ids).fill_null(False).arg_true().to_numpy()
    gone = np.zeros(history.sessions.rows, np.bool_)
    if history.log.visitors is not None:
        gone = np.isin(history.log.visitors, visitors)
    gone[list(matching(artifacts, sessions, gone))] = True
    if gone.all():
        raise InputError(f"no session of the run {run.path} would be left. Delete it.")
    if not gone.any() and not len(visitors):
        return {}
    carried, rest = Carried.load(run), without_visits(without_sessions(history, gone), visitors)
    # A table may have a row for each band of popularity, and so fewer rows than before.
    model, moments = carried_over(run.record.plan, artifacts.model, carried.moments, rest)
    model.freeze()
    ranker = replace(artifacts.ranker, model=model)
    files = replace(artifacts, ranker=ranker, user_ids=ids.scatter(visitors, None)).files()
    return files | replace(carried, moments=moments).files()


def matching(
    artifacts: Artifacts, sessions: pl.DataFrame, gone: NDArray[np.bool_]
) -> Iterator[int]:
    """Yield the run's number for each of the store's sessions that is not marked as `gone`.

    A run keeps no session ids, and may keep no visitors. So a session is known by its start and its
    items, of which one of the two may have fewer, as a split cuts sessions.
    """
    history, starts = artifacts.model.history, sessions["started_at"].dt.epoch("us")
    lists = sessions["items"]
    numbers = numbers_in(artifacts.items["item_id"], lists.explode())
    matched: set[int] = set()
    for items, start in zip(
        np.split(numbers, list(lists.list.len().cum_sum())), starts, strict=False
    ):
        theirs, timed = set(items) - {UNKNOWN}, history.started_at is not None and start is not None
        holders = np.unique(history.item_sessions.take(np.array([*theirs], np.int64)).indices)
        if history.started_at is not None and timed:
            holders = holders[history.started_at[holders] == start]
        else:
            holders = holders[history.sessions.lengths[holders] == len(items)]
        alike = []
        for number in set(holders) - matched:
            ours = set(history.sessions.row(number))
            if ours == theirs or (timed and (ours < theirs or ours > theirs)):
                alike.append((not gone[number], len(ours ^ theirs), number))
        if alike:
            matched.add(number := min(alike)[2])
            yield number


def without_visits(history: History, visitors: NDArray[np.integer]) -> History:
    if history.visits is None or history.visits.visitors is None:
        return history
    others = np.flatnonzero(~np.isin(history.visits.visitors, visitors))
    return replace(history, visits=history.visits.take(others))


def other_ranks(run: Run, sessions: pl.DataFrame, is_of_build: bool) -> pl.DataFrame:
    """Return the ranks of the other test sessions, in the store's new numbers. An earlier build's
    numbers tell no session from another, and nothing reads them, so none of those stays."""
    ranks, gone = pl.read_parquet(run.read(TEST_RANKS)), sessions["session_num"].sort()
    ranks = ranks.filter(~pl.col("session_num").is_in(gone.implode()) & is_of_build)
    return ranks.with_columns(ranks["session_num"] - gone.search_sorted(ranks["session_num"]))
