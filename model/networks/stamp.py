"""STMO, STMP and STAMP (Liu, Zeng, Mokhosi and Zhang, KDD 2018).

The paper puts a sigmoid on each score before the softmax. Its authors' code does not, nor does
this. That code also clips input embeddings to length 1.5, which this does not. STAMP here adds
the mean of the clicks to the attention sum, which the paper does not.
"""

from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.model.base import Encoded, Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.layers import (
    AdditiveAttention,
    Dropout,
    bag_mean,
    bag_sum,
    prefix_bags,
    tanh,
)
from mgmi.model.settings import NetworkSettings


class StmoSettings(NetworkSettings):
    paper: ClassVar[dict[str, Any]] = {
        "dim": 100,
        "epochs": 50,
        "batch_size": 512,
        "learning_rate": 0.005,
        "decay_every": 50,
        "weight_std": 0.05,
        "embedding_std": 0.002,
    }


class StmpSettings(StmoSettings):
    last_click: bool = True
    """Multiply the session's vector by the last click's."""

    ablations: ClassVar[dict[str, dict[str, Any]]] = {"no last click": {"last_click": False}}


class StampSettings(StmpSettings):
    attention: Literal["general", "last", "mixed"] = "mixed"
    """What guides the attention: the mean of the clicks, the last click, or both."""

    ablations: ClassVar[dict[str, dict[str, Any]]] = StmpSettings.ablations | {
        "general attention": {"attention": "general"},
        "last attention": {"attention": "last"},
        "mixed attention": {"attention": "mixed"},
    }


class Cell(nn.Linear):
    """The paper's MLP cell: tanh(W x + b), with b starting at 0."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim, dim)
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return tanh(super().forward(input))


class Stmo(Network):
    """STMO: the last click alone, through one layer."""

    settings_class = StmoSettings

    def __init__(self, settings: StmoSettings, history: History) -> None:
        super().__init__(settings, history)
        self.dropout = Dropout(settings.dropout)
        self.current = Cell(settings.dim)

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        return Encoded(self.current(self.dropout(batch.at_last(clicks))))


class Stmp(Stmo):
    """STMP: the mean of the clicks, multiplied by the last click."""

    settings_class = StmpSettings
    settings: StmpSettings

    def __init__(self, settings: StmpSettings, history: History) -> None:
        super().__init__(settings, history)
        self.general = Cell(settings.dim)

    def memory(self, clicks: Tensor, last: Tensor, batch: Batch) -> Tensor:
        """(clicks, dim), (prefixes, dim) -> (prefixes, dim)"""
        return bag_mean(clicks, prefix_bags(batch))

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        clicks = self.dropout(clicks)
        last = batch.at_last(clicks)
        general = self.general(self.memory(clicks, last, batch))
        return Encoded(general * self.current(last) if self.settings.last_click else general)


class Stamp(Stmp):
    """STAMP: attention over the clicks, multiplied by the last click."""

    settings_class = StampSettings
    settings: StampSettings

    def __init__(self, settings: StampSettings, history: History) -> None:
        super().__init__(settings, history)
        dim, guides = settings.dim, 2 if settings.attention == "mixed" else 1
        self.attention = AdditiveAttention(dim, guides * dim, dim)

    def memory(self, clicks: Tensor, last: Tensor, batch: Batch) -> Tensor:
        bags = prefix_bags(batch)
        mean = bag_mean(clicks, bags)
        guides = {"general": [mean], "last": [last], "mixed": [mean, last]}
        weights = self.attention(clicks, torch.cat(guides[self.settings.attention], 1), bags)
        return mean + bag_sum(clicks, bags, weights)
