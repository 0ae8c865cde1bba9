"""The epochs of a fit, with early stopping and checkpoints."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter

import safetensors.torch
import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from torch import Tensor

from mgmi.features.dataset.targets import Targets
from mgmi.features.errors import InputError
from mgmi.features.io.atomic import new_file
from mgmi.model.base import Network
from mgmi.model.evaluation.listed import listed_ranks
from mgmi.model.evaluation.metrics import accuracy, selection_metric
from mgmi.model.progress import progress_bar
from mgmi.model.runs.record import Epoch
from mgmi.model.training.distributed import is_first
from mgmi.model.training.trainer import Trainer, training_targets

log = logging.getLogger("mgmi")

CURVE = TypeAdapter(list[Epoch])


@dataclass
class TrainingState:
    """The epochs so far."""

    targets: int
    """In each epoch."""
    epochs: list[Epoch] = field(default_factory=list)
    moments: dict[str, Tensor] = field(default_factory=dict)
    """The optimiser's state after the last of them."""
    seconds_before: float = 0.0
    """Spent on them before an interruption."""

    @property
    def best(self) -> int:
        """The best epoch on validation, from 1. Of equals, the latest."""
        metrics = [
            (selection_metric(epoch.valid), number) for number, epoch in enumerate(self.epochs, 1)
        ]
        return max(metrics, default=(0, 0))[1]

    @property
    def seconds(self) -> float:
        return sum(epoch.seconds for epoch in self.epochs)

    @property
    def targets_per_second(self) -> float:
        return self.targets * len(self.epochs) / self.seconds


def train(network: Network, valid: Targets, seed: int, checkpoint: Path | None) -> TrainingState:
    """Leave the network frozen at its best epoch. An existing checkpoint is taken up."""
    settings = network.settings
    trainer = Trainer(network, training_targets(network.history, settings), seed)
    state = TrainingState(len(trainer.targets), moments=trainer.optimiser.state)
    if not state.targets:
        raise InputError("the training period has no click to predict. Build a larger store.")
    best = {name: value.clone() for name, value in network.state_dict().items()}
    parts = {"now": network.state_dict(), "adam": trainer.optimiser.state, "best": best}
    tensors = {f"{part}.{name}": value for part in parts for name, value in parts[part].items()}
    if checkpoint and checkpoint.exists():
        state.epochs = restore(checkpoint, tensors)
        state.seconds_before = state.seconds
    while (done := len(state.epochs)) < settings.epochs and done - state.best < settings.patience:
        total, title = settings.epochs * state.targets, f"Epoch {done + 1}/{settings.epochs}"
        with progress_bar(title, total, done * state.targets) as advance:
            start = perf_counter()
            loss = trainer.epoch(done, advance)
            seconds = perf_counter() - start
        network.freeze()
        scores = accuracy(listed_ranks(network, valid))
        state.epochs.append(Epoch(loss=loss, seconds=seconds, valid=scores))
        if state.best == done + 1:
            copy_leading(network.state_dict(), best)
        if checkpoint and is_first():
            curve = {"epochs": CURVE.dump_json(state.epochs).decode()}
            flat = {name: value.contiguous() for name, value in tensors.items()}
            with new_file(checkpoint) as draft:
                draft.write_bytes(safetensors.torch.save(flat, curve))
        found = (
            f", validation P@20 {scores['P@20']:.2f} MRR@20 {scores['MRR@20']:.2f}"
            if len(valid)
            else ""
        )
        left = seconds * (settings.epochs - done - 1)
        log.info(f"{title}: loss {loss:.3f}{found}; {seconds:.0f} s, at most {left:.0f} s left")
    network.load_state_dict(best)
    network.freeze()
    return state


def restore(checkpoint: Path, tensors: dict[str, Tensor]) -> list[Epoch]:
    try:
        with safe_open(checkpoint, "pt") as file:
            saved = {name: file.get_tensor(name) for name in tensors}
            epochs = CURVE.validate_json(file.metadata()["epochs"])
    except SafetensorError, ValueError:
        log.info(f"{checkpoint} is damaged. Starting from the first epoch.")
        return []
    copy_leading(saved, tensors)
    log.info(f"Resuming after epoch {len(epochs)}.")
    return epochs


@torch.no_grad()
def copy_leading(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    """Copy by name. A table that has grown keeps its further rows."""
    for name, value in source.items():
        target[name][tuple(map(slice, value.shape))] = value
