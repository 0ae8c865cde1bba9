"""Signals from the types of a session's events, and from the pauses between them."""

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import UNKNOWN
from mgmi.features.ranking.groups.base import Query

FOR_EACH_TYPE = ("session_{}", "session_latest_{}", "rate_{}", "last_{}", "length_{}", "asked_{}")


class EventSignals:
    def __init__(self, history: History) -> None:
        assert history.log.events is not None
        types = [f"event_{name}" for name in history.event_types]
        self.names = (
            *(form.format(name) for form in FOR_EACH_TYPE for name in types),
            "rate_asked",
        )
        self.one_hot = np.eye(len(types) + 1, dtype=np.float32)[:, 1:]
        cells = history.sessions.indices.astype(np.int64) * len(self.one_hot) + history.log.events
        counts = np.bincount(cells, minlength=history.item_count * len(self.one_hot))
        counts = counts.reshape(-1, len(self.one_hot))[:, 1:]
        usual = (counts.sum(0) + 1) / (counts.sum() + 1)
        # How much more often than other items an item has each type of event, smoothed.
        rates = (counts / usual + 20) / (counts.sum(1, keepdims=True) + 20)
        self.rates = rates.astype(np.float32)

    def fill(self, query: Query, out: NDArray[np.float32]) -> None:
        events, asked = query.targets.log.events, self.one_hot[query.targets.asked]
        clicks, latest, rate, last, length, ask = np.split(out[..., :-1], len(FOR_EACH_TYPE), 2)
        rate[:], ask[:] = self.rates[query.candidates], asked[:, None]
        out[..., -1] = np.einsum("tce,te->tc", rate, asked)
        if events is not None:
            types = self.one_hot[events[query.clicks]]
            query.sum_by_item(types, clicks)
            query.sum_by_item(types * query.latest_of_item()[:, None], latest)
            last[:] = types[query.lasts, None]
            length[:] = np.add.reduceat(types, query.prefixes.offsets[:-1])[:, None]


class PauseSignals:
    """Each is 1 more than its seconds, so that 0 can mean unknown."""

    names: tuple[str, ...] = ("time_on_item", "time_since_item", "last_pause", "session_time")

    def fill(self, query: Query, out: NDArray[np.float32]) -> None:
        if query.targets.log.pauses is None:
            return
        before, firsts = query.targets.log.pauses[query.clicks], query.prefixes.offsets[:-1]
        out[..., 2] = 1 + before[query.lasts, None]
        before[firsts] = UNKNOWN
        after, owners = np.roll(before, -1), query.prefixes.owners()
        elapsed = np.cumsum(before.clip(0), dtype=np.float64)
        since = (1 + elapsed[query.lasts][owners] - elapsed) * (after != UNKNOWN)
        query.sum_by_item(np.stack([1 + after, since * query.latest_of_item()], 1), out[..., :2])
        out[..., 3] = since[firsts, None]
