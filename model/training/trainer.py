"""The one training loop."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mgmi.features.dataset.csr import ranges
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import NO_EVENT
from mgmi.features.dataset.targets import CONTEXT, Targets, without_robots
from mgmi.features.errors import InputError
from mgmi.model.base import Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hardware import (
    mixed_precision,
    repeatable,
    return_freed_memory,
    reuse_freed_memory,
)
from mgmi.model.settings import NetworkSettings
from mgmi.model.training.distributed import place, shared
from mgmi.model.training.losses import SoftmaxLoss
from mgmi.model.training.optimiser import LazyAdam

PARTS = 16
"""An epoch has this many parts. Before each, caches of the graph are refreshed."""

SMALLEST_BATCH = 64
WARM_UP = 0.03
HIDDEN = 0.1
"""The chance that a session is shown without its event types, its times or its visitor."""
ASKED = 0.07
"""Each type of event adds at most this share to the targets."""


def training_targets(
    history: History, settings: NetworkSettings, chosen: NDArray[np.int64] | None = None
) -> Targets:
    """Return the targets of all the history's sessions, or of the chosen ones."""
    log, wanted, numbers = history.log, history.is_target, np.arange(history.sessions.rows)
    if chosen is not None:
        log, wanted, numbers = log.take(chosen), wanted[log.clicks.entries(chosen)], chosen
    sessions = log.clicks
    if settings.train_on != "targets":
        wanted = np.full(len(wanted), settings.train_on == "every_click")
        wanted[sessions.offsets[1:] - 1] = True
    stride = CONTEXT // 2 if settings.whole_sessions else 1
    pasts = history.pasts(numbers)
    targets = Targets.to_learn(log, without_robots(sessions, wanted), stride, pasts)
    if chosen is not None:
        targets = replace(targets, sessions=chosen[targets.rows])
    if log.events is None:
        return targets
    types = log.events[targets.stops]
    twice = to_ask(types, np.random.default_rng(0))
    rows = np.repeat(np.arange(len(targets)), 1 + twice)
    return targets[rows].asking(types[rows] * (np.diff(rows, prepend=-1) == 0))


def to_ask(types: NDArray[np.int8], random: np.random.Generator) -> NDArray[np.bool_]:
    """Choose the targets that are learned a second time, with their type asked for."""
    chances = ASKED * len(types) / np.bincount(types)[types]
    return (types != NO_EVENT) & (random.random(len(types)) < chances)


class Trainer:
    """This trains a network, an epoch at a time. An epoch's order and noise depend on the
    seed and its number alone, so a resumed fit ends where an unbroken one does."""

    def __init__(
        self, network: Network, targets: Targets, seed: int, schedule: NetworkSettings | None = None
    ) -> None:
        self.network, self.targets, self.seed = network, targets, seed
        self.settings = settings = schedule or network.settings
        self.optimiser = LazyAdam(network, settings.weight_decay, settings.momentum)
        self.softmax = SoftmaxLoss(network)
        self.loss = shared(self.softmax)
        shrunk = max(len(targets) // settings.min_steps, SMALLEST_BATCH)
        self.batch_size = min(settings.batch_size, shrunk)
        self.parts = PARTS
        reuse_freed_memory()

    def learning_rate(self, epochs_done: float) -> float:
        settings = self.settings
        if settings.decay_every:
            return settings.learning_rate * 0.1 ** (epochs_done // settings.decay_every)
        done = epochs_done / settings.epochs
        return settings.learning_rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))

    def negatives(self, epoch: int) -> int:
        """Return how many an epoch draws. Fewer will do while the learning rate is high."""
        settings = self.settings
        if settings.early_negatives and epoch < settings.epochs - 1:
            return min(settings.early_negatives, settings.negatives)
        return settings.negatives

    def order(self, random: np.random.Generator) -> NDArray[np.int64]:
        """The targets, shuffled, with a window's kept together if the settings ask."""
        targets = self.targets
        opens = (np.diff(targets.starts, prepend=-1) != 0) | (not self.settings.whole_sessions)
        first = np.flatnonzero(opens)
        keys = random.random(len(first)) + self.settings.recent_last * first / len(targets)
        groups = np.argsort(keys)
        return ranges(first[groups], np.diff(first, append=len(targets))[groups])

    def step(self, targets: Targets, learning_rate: float) -> Tensor:
        """Learn from a batch. Its loss stays a tensor, as reading it would wait for a GPU."""
        rank, ranks = place()
        start, stop = len(targets) * rank // ranks, len(targets) * (rank + 1) // ranks
        # A rank with no share of a tiny batch still has to join the others, with weight 0.
        with mixed_precision(self.network.device):
            loss = self.loss(Batch(targets[start : max(stop, start + 1)], self.network.device))
        (loss * ((stop - start) * ranks / len(targets))).backward()
        self.network.item_embedding.keep_read_rows()
        self.optimiser.step(learning_rate)
        return loss.detach().double()

    def epoch(self, number: int, advance: Callable[[int], None] = lambda targets: None) -> float:
        """Run the epoch with this number, from 0, and return its mean loss."""
        network, random = self.network.train(), np.random.default_rng([self.seed, number])
        order = self.order(random)
        self.softmax.set_draws(self.negatives(number))
        shown = self.targets.shuffled(random) if network.history.baskets else self.targets
        shown = shown.hiding(HIDDEN, np.random.default_rng([self.seed, number, 1]))
        part_size = -(-len(order) // (self.parts * self.batch_size)) * self.batch_size
        losses, done = [], 0
        with repeatable(int(random.integers(1 << 62)), network.device):
            for start in range(0, len(order), part_size):
                part = shown[order[start : start + part_size]]
                with torch.no_grad(), mixed_precision(network.device):
                    network.refresh(np.unique(part.sessions))
                for targets in part.chunks(self.batch_size):
                    rate = self.learning_rate(number + (done + len(targets) / 2) / len(order))
                    losses.append(self.step(targets, rate) * len(targets))
                    done += len(targets)
                    advance(len(targets))
        if not math.isfinite(total := torch.stack(losses).sum().item()):
            raise InputError("training diverged. Fit anew, with a lower --set learning_rate=...")
        return_freed_memory()
        return total / done
