"""A fitted model with all that it needs, and its files in a run's folder."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.features.dataset.targets import UNKNOWN
from mgmi.features.io.atomic import parquet_bytes
from mgmi.model.base import Model
from mgmi.model.ranking.reranker import Reranker
from mgmi.model.registry import model_class
from mgmi.model.runs.record import RECORD, Record, Run

ITEM_COLUMNS = ("item_id", "title", "category_id", "price", "price_level")


@dataclass(frozen=True)
class Artifacts:
    model: Model
    """Frozen."""
    reranker: Reranker | None
    items: pl.DataFrame
    """ITEM_COLUMNS. Row `n` is the model's item `n`."""

    def numbers_of(self, ids: pl.Series) -> NDArray[np.int32]:
        """Each id's item, or UNKNOWN."""
        rows = pl.int_range(len(self.items), dtype=pl.Int32, eager=True)
        numbers = ids.replace_strict(self.items["item_id"], rows, default=UNKNOWN)
        return numbers.to_numpy().astype(np.int32)

    def files(self) -> dict[str, bytes]:
        files = {
            "history.safetensors": history_bytes(self.model.history),
            "weights.safetensors": weight_bytes(self.model),
        }
        if self.reranker:
            files["reranker.safetensors"] = weight_bytes(self.reranker)
        return files | {"items.parquet": parquet_bytes(self.items)}

    @classmethod
    def load(cls, run: Run, device: torch.device) -> "Artifacts":
        def fill(module: nn.Module, name: str) -> None:
            weights = safetensors.torch.load(run.read(name))
            try:
                module.load_state_dict(weights)
            except RuntimeError:  # The weights are whole, so the settings are not theirs.
                raise Record.damaged(run.path, RECORD, "does not fit the weights") from None

        history = history_from(run.read("history.safetensors"))
        kind, reranker = model_class(run.record.model), None
        with torch.random.fork_rng([]):
            model = kind(kind.settings_class.checked(run.record.settings), history)
            fill(model, "weights.safetensors")
            if run.record.reranked:
                reranker = Reranker(history)
                fill(reranker, "reranker.safetensors")
        model.to(device).freeze()
        return cls(model, reranker, pl.read_parquet(run.read("items.parquet")))


def weight_bytes(module: nn.Module) -> bytes:
    tensors = {name: value.contiguous() for name, value in module.state_dict().items()}
    return safetensors.torch.save(tensors)


def history_bytes(history: History) -> bytes:
    """Only what cannot be derived: the incidences are made again on loading."""
    arrays: dict[str, np.ndarray] = {"is_target": history.is_target}
    if history.started_at is not None:
        arrays["started_at"] = history.started_at
    features = {f"feature.{name}": values for name, values in history.item_features.items()}
    for name, rows in {"sessions": history.sessions, **features}.items():
        arrays[f"offsets.{name}"], arrays[f"indices.{name}"] = rows
    return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()})


def history_from(content: bytes) -> History:
    arrays = safetensors.numpy.load(content)
    names = [key.removeprefix("offsets.") for key in sorted(arrays) if key.startswith("offsets.")]
    rows = {name: Csr(arrays[f"offsets.{name}"], arrays[f"indices.{name}"]) for name in names}
    sessions = rows.pop("sessions")
    features = {name.removeprefix("feature."): values for name, values in rows.items()}
    return History.of(sessions, features, arrays["is_target"], arrays.get("started_at"))
