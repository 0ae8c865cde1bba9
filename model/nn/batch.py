"""Prefixes as a network reads them: flat, with no padding."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mgmi.features.dataset.csr import Csr, ranges, slices
from mgmi.features.dataset.targets import Targets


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
        opens = np.diff(targets.starts, prepend=-1) != 0
        first = np.flatnonzero(opens)
        stops = np.maximum.reduceat(targets.stops, first)
        self.windows = slices(targets.clicks, targets.starts[first], stops)
        self.starts = self.windows.offsets[np.cumsum(opens) - 1]

    def __len__(self) -> int:
        return len(self.targets)

    def tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    @cached_property
    def items(self) -> Tensor:
        """(clicks,) the item of each click, window by window."""
        return self.tensor(self.windows.indices).long()

    @cached_property
    def positions(self) -> Tensor:
        """(clicks,) each click's place in its window, from 0."""
        lengths = self.windows.lengths
        return self.tensor(ranges(np.zeros_like(lengths), lengths))

    @cached_property
    def last(self) -> Tensor:
        """(prefixes,) which click is the last of each."""
        return self.tensor(self.starts + self.targets.lengths - 1)

    @cached_property
    def prefixes(self) -> Csr:
        """Each prefix's items. Its entries line up with `pairs`."""
        return self.targets.prefixes()

    @cached_property
    def pairs(self) -> Pairs:
        lengths, prefix = self.targets.lengths, self.prefixes.owners()
        click = ranges(self.starts, lengths)
        age = (self.starts + lengths - 1)[prefix] - click
        return Pairs(*map(self.tensor, (prefix, click, age, lengths)))

    @cached_property
    def seen(self) -> "Seen":
        keys = self.prefixes.owners() << 32 | self.prefixes.indices
        distinct, of_pair = np.unique(keys, return_inverse=True)
        return Seen(*map(self.tensor, (distinct >> 32, distinct & 0xFFFFFFFF, of_pair)))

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
