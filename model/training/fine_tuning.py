"""Extra passes over the latest sessions: the end of training, and later the validation period."""

import logging

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from mgmi.features.dataset.targets import Targets
from mgmi.model.base import Network
from mgmi.model.evaluation.listed import listed_ranks
from mgmi.model.evaluation.metrics import accuracy, selection_metric
from mgmi.model.progress import progress_bar
from mgmi.model.training.epochs import TrainingState, copy_leading
from mgmi.model.training.trainer import Trainer, training_targets

log = logging.getLogger("mgmi")

LATEST = 0.1
"""The share of the training sessions that recency fine-tuning shows again."""

FIRM, GENTLE = (1.0, 0.5), (0.3, 1.0)
"""Two schedules: the share of the learning rate, and the older targets for each recent one."""


def fine_tune_on_recent(
    network: Network, trained: Network, state: TrainingState, valid: Targets, seed: int
) -> bool:
    """Make `network` a copy of `trained` that is fine-tuned on the latest training sessions, and
    return whether that gains on validation. It does where tastes drift.

    `fine_tune_on_later` then uses the same schedule, so that a re-ranker is fitted on the kind of
    network that it will serve.
    """
    first = int(trained.history.sessions.rows * (1 - LATEST))
    fine_tune(first, network, trained, state, FIRM, seed + 1)
    before = selection_metric(state.epochs[state.best - 1].valid)
    gain = selection_metric(accuracy(listed_ranks(network, valid))) - before
    verdict = "kept" if gain > 0 else "undone"
    log.info(
        f"Recency fine-tuning is {verdict}: it changes validation P@20 + MRR@20 by {gain:+.2f}."
    )
    return gain > 0


def fine_tune_on_later(
    network: Network, trained: Network, state: TrainingState, firmly: bool, seed: int
) -> None:
    """Make `network` a copy of `trained` that has also learned the sessions since its history."""
    manner = FIRM if firmly else GENTLE
    fine_tune(trained.history.sessions.rows, network, trained, state, manner, seed + 2)


def fine_tune(
    first: int,
    network: Network,
    trained: Network,
    state: TrainingState,
    manner: tuple[float, float],
    seed: int,
) -> None:
    """Show the sessions from `first` on, `catch_up_epochs` times, among older ones that are drawn
    afresh each time. Leaves the network frozen."""
    settings, (rate, older) = network.settings, manner
    ours, theirs = network.item_embedding, trained.item_embedding
    is_new = ours.rows_in(theirs) == len(theirs.weight)
    drawn = ours.weight.data[is_new]
    copy_leading(by_item(trained.state_dict(), trained, network), network.state_dict())
    # An item that is new to the network starts from its features, and next to nothing of its own.
    ours.weight.data[is_new] = drawn
    ours.weight.data[ours.were_unclicked(theirs)] *= 0.1
    targets = training_targets(network.history, settings)
    recent, random = targets.sessions >= first, np.random.default_rng([seed, 1 << 20])
    share = older * recent.sum() / state.targets
    rounds = [
        targets[recent | (random.random(network.history.sessions.rows) < share)[targets.sessions]]
        for _ in range(settings.catch_up_epochs if recent.any() else 0)
    ]
    schedule = {"epochs": len(rounds), "learning_rate": settings.learning_rate * rate}
    trainer = Trainer(
        network, targets, seed, settings.model_copy(update=schedule | {"decay_every": 0})
    )
    # A fresh Adam would take full steps on the faintest gradients, and undo much of the training.
    copy_leading(by_item(state.moments, trained, network), trainer.optimiser.state)
    with progress_bar("Learning from the latest sessions", sum(map(len, rounds))) as advance:
        for number, shown in enumerate(rounds):
            trainer.targets = shown
            trainer.epoch(number, advance)
    network.freeze()


def by_item(tensors: dict[str, Tensor], earlier: Network, later: Network) -> dict[str, Tensor]:
    """Return the earlier network's weights or moments with the items' own rows in the later's
    order. A row that is new has zeros."""
    rows = later.item_embedding.rows_in(earlier.item_embedding)
    return tensors | {
        name: F.pad(value, (0, 0, 0, 1))[rows]
        for name, value in tensors.items()
        if name.endswith("item_embedding.weight") and value.dim()
    }
