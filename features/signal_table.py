"""The ranking signals of a split as a table, for a ranker of your own."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl

from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.errors import InputError
from mgmi.features.io.guard import reading
from mgmi.features.io.table_writer import table_writer
from mgmi.features.ranking.signals import Signals
from mgmi.features.ranking.top_k import NONE, top_items
from mgmi.features.store.manifest import Split
from mgmi.features.store.store import Store

POPULAR = 10
TARGETS_IN_PART = 2048


def signal_table(store: Store, split: str = "valid") -> pl.DataFrame:
    """Return the ranking signals of a split, frozen at its start.

    Candidates are the most clicked items, the session's own and its neighbours'. The target is
    never added to them: where it is missing, no row of its group has `is_next`. A target with no
    known click before it has no rows.

    Args:
        store: An open store.
        split: `valid` or `test`.

    Returns:
        A row for each candidate of each target, with `session_num`, `position`, `item_num`,
        `item_id`, `is_next` and a column for each signal.
    """
    return pl.concat(signal_parts(store, split))


def write_signals(store: Store, split: str, output: str | PathLike[str]) -> None:
    """Write `signal_table` to a .parquet or .csv file, in bounded memory.

    Args:
        store: An open store.
        split: `valid` or `test`.
        output: The file to write.
    """
    with reading(store), table_writer(Path(output)) as write:
        for part in signal_parts(store, split):
            write(part)


def signal_parts(store: Store, split: str) -> Iterator[pl.DataFrame]:
    """`signal_table`, a part at a time. There is always at least one."""
    periods: dict[str, tuple[Split, Split]] = {
        "valid": ("train", "valid"),
        "test": (store.manifest.known_at_test, "test"),
    }
    if split not in periods:
        raise InputError(f'signals are for the split valid or test, not "{split}".')
    known, later = map(store.history, periods[split])
    held_out = HeldOut.of(known, later, np.array(store.split_range(periods[split][1]), np.int64))
    targets, positions = held_out.targets, held_out.positions
    signals, ids = Signals(known), store.items["item_id"]
    popular = top_items(known.clicks_per_item[None].astype(np.float32), POPULAR)
    informed = np.flatnonzero(targets.lengths > 0)
    for part in np.array_split(informed, len(informed) // TARGETS_IN_PART + 1):
        candidates, values = signals(
            targets[part].unordered() if known.baskets else targets[part], popular
        )
        row, place = np.nonzero(candidates != NONE)
        target, items = part[row], candidates[row, place]
        yield pl.DataFrame({
            "session_num": held_out.numbers[targets.rows[target]],
            "position": positions[target],
            "item_num": items,
            "item_id": ids.gather(items),
            "is_next": items == targets.items[target],
            **dict(zip(signals.names, values[row, place].T, strict=True)),
        })  # fmt: skip
