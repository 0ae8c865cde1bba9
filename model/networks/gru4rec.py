"""GRU4Rec (Hidasi, Karatzoglou, Baltrunas and Tikk, ICLR 2016).

Input and output share one embedding, as in its authors' later work. The loss is cross-entropy and
the optimiser Adam, where the paper prefers TOP1 and Adagrad.
"""

from typing import Any, ClassVar

from torch import Tensor

from mgmi.features.dataset.history import History
from mgmi.model.base import Encoded, Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.layers import Dropout, Gru
from mgmi.model.settings import NetworkSettings


class Gru4RecSettings(NetworkSettings):
    paper: ClassVar[dict[str, Any]] = {
        "dim": 100,
        "batch_size": 500,
        "decay_every": 30,
        "whole_sessions": True,
    }


class Gru4Rec(Network):
    """GRU4Rec: the state of a recurrent network after the last click."""

    settings_class = Gru4RecSettings

    def __init__(self, settings: Gru4RecSettings, history: History) -> None:
        super().__init__(settings, history)
        self.dropout = Dropout(settings.dropout)
        self.gru = Gru(settings.dim, settings.dim)

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        return Encoded(batch.at_last(self.gru(self.dropout(clicks), batch, batch.windows.lengths)))
