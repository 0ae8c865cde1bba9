"""NARM (Li, Ren, Chen, Ren, Lian and Ma, CIKM 2017).

The global and the local encoder share one GRU, and attention weights are not normalised.
"""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.model.base import Encoded, Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.layers import AdditiveAttention, Dropout, Gru, bag_sum, prefix_bags
from mgmi.model.settings import NetworkSettings


class NarmSettings(NetworkSettings):
    hidden: int = Field(128, ge=1, le=4096)
    """Width of the GRU's state."""
    output_dropout: float = Field(0.0, ge=0, lt=1)
    """Share of the session's vector dropped before the decoder."""

    paper: ClassVar[dict[str, Any]] = {
        "dim": 50,
        "hidden": 100,
        "batch_size": 512,
        "decay_every": 30,
        "dropout": 0.25,
        "output_dropout": 0.5,
    }


class Narm(Network):
    """NARM: a recurrent network's last state, and attention over its earlier ones."""

    settings_class = NarmSettings

    def __init__(self, settings: NarmSettings, history: History) -> None:
        super().__init__(settings, history)
        hidden = settings.hidden
        self.dropout = Dropout(settings.dropout)
        self.gru = Gru(settings.dim, hidden)
        self.attention = AdditiveAttention(hidden, hidden, hidden)
        self.output_dropout = Dropout(settings.output_dropout)
        self.decoder = nn.Linear(2 * hidden, settings.dim, bias=False)

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        states = self.gru(self.dropout(clicks), batch, batch.windows.lengths)
        behaviour, bags = batch.at_last(states), prefix_bags(batch)
        purpose = bag_sum(states, bags, self.attention(states, behaviour, bags))
        return Encoded(self.decoder(self.output_dropout(torch.cat([behaviour, purpose], 1))))
