"""The part of a fit that knows only training and validation."""

import math
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import torch
from torch import Tensor

from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.dataset.history import History
from mgmi.features.dataset.targets import Targets
from mgmi.features.store.store import Store
from mgmi.model.base import Model, Network
from mgmi.model.evaluation.listed import listed_ranks
from mgmi.model.evaluation.metrics import accuracy, selection_metric
from mgmi.model.nn.hardware import repeatable
from mgmi.model.registry import model_class
from mgmi.model.runs.record import Plan
from mgmi.model.runs.scores import Accuracy
from mgmi.model.training.epochs import TrainingState, train
from mgmi.model.training.fine_tuning import by_item, fine_tune_on_later, fine_tune_on_recent

VALID_TARGETS, VALID_TARGETS_EACH_EPOCH = 60_000, 15_000
"""A larger validation period is scored on a fixed sample of its sessions, with about this many."""
REPEAT_FLOORS = (-1.0, 0.5, 0.65, 0.8)


@dataclass(frozen=True)
class Selection:
    """The model that was selected on validation, with what fine-tuning it later needs."""

    plan: Plan
    model: Model
    """Frozen. It has learned from the training period alone."""
    state: TrainingState | None = None
    before_fine_tuning: Network | None = None
    """The network before recency fine-tuning, if that was kept."""

    def fine_tuned(self, history: History) -> Model:
        """The model, frozen, having also learned from the rest of a longer history."""
        # No weight has been fitted, or made, for a feature that first appears after training.
        history = history.with_features_of(self.model.history)
        model = new_model(self.plan, history, self.model.device)
        trained = self.before_fine_tuning or self.model
        if isinstance(model, Network) and isinstance(trained, Network) and self.state:
            fine_tune_on_later(
                model, trained, self.state, trained is not self.model, self.plan.seed
            )
        else:
            model.freeze()
        return model

    def moments_for(self, model: Model) -> dict[str, torch.Tensor]:
        """Return the optimiser's state after the epochs, in the rows of a fine-tuned model."""
        if self.state and isinstance(self.model, Network) and isinstance(model, Network):
            return by_item(self.state.moments, self.model, model)
        return {}


def select_model(
    store: Store,
    plan: Plan,
    device: torch.device,
    checkpoint: Path | None,
    deadline: float = math.inf,
) -> Selection:
    """A network still training when `perf_counter()` passes the deadline raises TimeoutError."""

    def watch_the_time(*_: object) -> None:
        if perf_counter() > deadline:
            raise TimeoutError

    model = new_model(plan, store.history("train"), device)
    if not isinstance(model, Network):
        model.freeze()
        return Selection(plan, model)
    model.register_forward_pre_hook(watch_the_time)
    valid = validation(store, model, VALID_TARGETS_EACH_EPOCH).targets
    state = train(model, valid, plan.seed, checkpoint)
    chosen = model
    if model.settings.dwell and model.settings.catch_up_epochs and len(valid):
        other = new_model(plan, model.history, device)
        assert isinstance(other, Network)
        chosen = other if fine_tune_on_recent(other, model, state, valid, plan.seed) else model
    if chosen.repeat_floor is not None:
        model.repeat_floor = choose_repeat_floor(chosen, valid)
    return Selection(plan, chosen, state, None if chosen is model else model)


def choose_repeat_floor(network: Network, valid: Targets) -> Tensor:
    """Give the network the first floor past which validation gains nothing, and return it.

    Training draws the items of each stored session together. On a sparse log those of a new
    session lie much further apart, and so the network would rank a repeat too low.
    """
    assert network.repeat_floor is not None
    best, highest = REPEAT_FLOORS[0], -math.inf
    for floor in REPEAT_FLOORS:
        network.repeat_floor.fill_(floor)
        if (metric := selection_metric(accuracy(listed_ranks(network, valid)))) < highest:
            break
        best, highest = floor if metric > highest else best, metric
    return network.repeat_floor.fill_(best)


def validate(
    store: Store, plan: Plan, device: torch.device, deadline: float = math.inf
) -> Accuracy:
    """The planned model's accuracy on validation. Nothing is written, and test is not read."""
    model = select_model(store, plan, device, None, deadline).model
    return accuracy(listed_ranks(model, validation(store, model).targets))


def validation(store: Store, model: Model, at_most: int = VALID_TARGETS) -> HeldOut:
    """Return the validation sessions, as a model that has learned from training sees them."""
    return HeldOut.sample(model.history, store.history("valid"), at_most)


def new_model(plan: Plan, history: History, device: torch.device) -> Model:
    kind = model_class(plan.model)
    settings = kind.settings_class.checked(plan.settings)
    history = history.keeping(settings.visitors, settings.event_types, settings.pauses)
    with repeatable(plan.seed, device):
        model = kind(settings, history)
        if isinstance(model, Network):
            model.initialise()
    return model.to(device)
