"""What a run keeps only so that a later one can be made from it. Serving reads none of it."""

from dataclasses import dataclass

import polars as pl
import safetensors.torch
import torch
from torch import Tensor

from mgmi.features.io.atomic import parquet_bytes
from mgmi.model.runs.record import Run

VALUES, MOMENTS = "feature_values.parquet", "moments.safetensors"


@dataclass(frozen=True)
class Carried:
    feature_values: pl.DataFrame | None
    """The `name` and text `value` of each row of the features' tables, in their order. A run of
    format 1 has none."""
    moments: dict[str, Tensor]
    """The optimiser's state. It is empty if the run has none."""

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
    def load(cls, run: Run) -> "Carried":
        saved = run.record.checksums
        return cls(
            pl.read_parquet(run.read(VALUES)) if VALUES in saved else None,
            safetensors.torch.load(run.read(MOMENTS)) if MOMENTS in saved else {},
        )
