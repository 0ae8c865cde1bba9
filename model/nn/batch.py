"""Prefixes as a network reads them: flat, with no padding."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.profiles import profiles_of
from mgmi.model.nn.hardware import tensor_on
from mgmi.model.nn.layout import distinct_items, lay_out

PAUSE_BANDS = 28
"""Unknown, then none, then each doubling of the seconds, up to about a year."""
PAST_ITEMS = 48


@dataclass(frozen=True)
class Pairs:
    """One entry for each click of each prefix, prefix by prefix, in click order."""

    prefix: Tensor
    """Which prefix."""
    click: Tensor
    """Which of the batch's clicks."""
    age: Tensor
    """How many clicks came after it in that prefix: the reversed position, from 0."""
    lengths: Tensor
    """(prefixes,) the clicks in each."""

    def of_clicks(self, values: Tensor) -> Tensor:
        """(clicks, ...) -> (pairs, ...)"""
        return values.index_select(0, self.click)

    def of_prefixes(self, values: Tensor) -> Tensor:
        """(prefixes, ...) -> (pairs, ...)"""
        return values.index_select(0, self.prefix)

    def sum(self, values: Tensor) -> Tensor:
        """(pairs, ...) -> (prefixes, ...)"""
        total = values.new_zeros(len(self.lengths), *values.shape[1:])
        return total.index_add_(0, self.prefix, values)


class Batch:
    """Prefixes, none empty. Consecutive ones with the same start share a *window* of clicks, so a
    causal network reads a session once for all of its prefixes."""

    def __init__(self, targets: Targets, device: torch.device) -> None:
        self.targets, self.device = targets, device
        self.layout = layout = lay_out(targets.starts, targets.stops)
        self.places = layout.places
        self.windows = Csr(layout.window_offsets, targets.clicks[self.places])
        self._past: Past | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def tensor(self, values: NDArray[Any]) -> Tensor:
        return tensor_on(values, self.device)

    @cached_property
    def items(self) -> Tensor:
        """(clicks,) the item of each click, window by window."""
        return self.tensor(self.windows.indices.astype(np.int64))

    @cached_property
    def events(self) -> Tensor:
        """(clicks,) the type of each."""
        events = self.targets.log.events
        return (
            torch.zeros_like(self.items)
            if events is None
            else self.tensor(events[self.places]).long()
        )

    @cached_property
    def pauses(self) -> Tensor:
        """(clicks,) the band of the time before each."""
        if (pauses := self.targets.log.pauses) is None:
            return torch.zeros_like(self.items)
        seconds = pauses[self.places]
        bands = 1 + (seconds > 0) + np.log2(1 + seconds.clip(0)).astype(np.int64)
        return self.tensor(bands.clip(max=PAUSE_BANDS - 1) * (seconds >= 0))

    @cached_property
    def asked(self) -> Tensor:
        """(prefixes,) the type of event that each is asked for."""
        return self.tensor(self.targets.asked).long()

    def past(self, item_count: int, event_types: int) -> Past:
        """Return the latest items of the visitors. They are found once."""
        if self._past is None:
            assert self.targets.pasts
            profiles = profiles_of(self.targets.pasts, item_count, event_types)
            offsets, entries = profiles.leading(PAST_ITEMS)
            bags = Csr(offsets, np.arange(len(entries), dtype=np.int32))
            items, signals = profiles.items.indices[entries], profiles.of_item[entries]
            self._past = Past(bags, items, signals, profiles.rows)
        return self._past

    @cached_property
    def positions(self) -> Tensor:
        """(clicks,) each click's place in its window, from 0."""
        return self.tensor(self.layout.positions)

    @cached_property
    def last(self) -> Tensor:
        """(prefixes,) which click is the last of each."""
        return self.tensor(self.layout.last)

    @cached_property
    def prefixes(self) -> Csr:
        """Each prefix's items. Its entries line up with `pairs`."""
        return Csr(self.layout.pair_offsets, self.windows.indices[self.layout.click])

    @cached_property
    def pairs(self) -> Pairs:
        parts = self.layout.prefix, self.layout.click, self.layout.age, self.targets.lengths
        return Pairs(*map(self.tensor, parts))

    @cached_property
    def own(self) -> tuple[NDArray[np.int64], ...]:
        """The arrays of `seen`, on the host."""
        return distinct_items(*self.prefixes)

    @cached_property
    def seen(self) -> Seen:
        return Seen(*map(self.tensor, self.own))

    def at_last(self, values: Tensor) -> Tensor:
        """(clicks, ...) -> (prefixes, ...)"""
        return values.index_select(0, self.last)


@dataclass(frozen=True)
class Seen:
    """One entry for each distinct item of each prefix, sorted by prefix and item."""

    prefix: Tensor
    item: Tensor
    of_pair: Tensor
    """(pairs,) the entry that each pair belongs to."""

    def sum(self, values: Tensor) -> Tensor:
        """(pairs, ...) -> (entries, ...)"""
        total = values.new_zeros(len(self.item), *values.shape[1:])
        return total.index_add_(0, self.of_pair, values)


@dataclass(frozen=True)
class Past:
    """One entry for each of the latest items of each distinct visitor."""

    bags: Csr
    """Each visitor's entries."""
    items: NDArray[np.int32]
    signals: NDArray[np.float32]
    rows: NDArray[np.int64]
    """(prefixes,) the bag of each."""
