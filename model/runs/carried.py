"""What a run keeps only so that a later one can be made from it. Serving reads none of it."""

from dataclasses import dataclass

import polars as pl
import safetensors.torch
import torch
from torch import Tensor

from mgmi.features.dataset.history import History
from mgmi.features.io.atomic import parquet_bytes
from mgmi.features.store.store import Store
from mgmi.model.runs.record import Run

VALUES, MOMENTS = "feature_values.parquet", "moments.safetensors"


@dataclass(frozen=True)
class Carried:
    feature_values: pl.DataFrame | None
    """The `name` and text `value` of each row of the features' tables, in their order. A run of
    format 1 has none."""
    moments: dict[str, Tensor]
    """The optimiser's state. It is empty if the run has none."""

    @classmethod
    def of(cls, store: Store, history: History, moments: dict[str, Tensor]) -> Carried:
        """Take from the store the values that the history's items have. They are its first."""
        sizes = {
            name: rows.indices.max(initial=-1) + 1 for name, rows in history.item_features.items()
        }
        size = pl.col("name").replace_strict({name: int(n) for name, n in sizes.items()}, default=0)
        return cls(store.feature_values.filter(pl.int_range(pl.len()).over("name") < size), moments)

    def files(self) -> dict[str, bytes]:
        """Adam's means fade within a few steps, and its squares need no precision."""
        files = {} if self.feature_values is None else {VALUES: parquet_bytes(self.feature_values)}
        kept = {
            name: value.to(torch.bfloat16) if name.startswith("square.") else value
            for name, value in self.moments.items()
            if not name.startswith("mean.")
        }
        return files | ({MOMENTS: safetensors.torch.save(kept)} if kept else {})

    @classmethod
    def load(cls, run: Run) -> Carried:
        saved = run.record.checksums
        return cls(
            pl.read_parquet(run.read(VALUES)) if VALUES in saved else None,
            safetensors.torch.load(run.read(MOMENTS)) if MOMENTS in saved else {},
        )
