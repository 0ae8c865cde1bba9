"""S2-DHCN (Xia, Yin, Yu, Wang, Cui and Zhang, AAAI 2021), from the layers of MGMI-CEHCN.

A prefix's line graph joins it to similar earlier sessions, not to the rest of its batch. With a
sampled softmax, layers 1..L of the convolution come from a cache and pass no gradient.
"""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from mgmi.features.dataset.history import History
from mgmi.model.base import Encoded, Network, unit
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hypergraph import Hypergraph
from mgmi.model.nn.interests import SoftAttention
from mgmi.model.nn.layers import Dropout, bag_mean, prefix_bags
from mgmi.model.nn.line_graph import LineGraph, contrastive_loss
from mgmi.model.settings import NetworkSettings


class DhcnSettings(NetworkSettings):
    layers: int = Field(1, ge=0, le=8)
    """Depth of the hypergraph convolution, and of the line graph's."""
    neighbours: int = Field(10, ge=1, le=1000)
    """Sessions that the line graph joins to a prefix."""
    kappa: float = Field(0.01, ge=0)
    """Weight of the contrastive loss, the paper's beta."""

    paper: ClassVar[dict[str, Any]] = {
        "dim": 100,
        "layers": 3,
        "decay_every": 30,
    }


class Dhcn(Network):
    """S2-DHCN: hypergraph convolution, contrasted in training with a graph of sessions."""

    settings_class = DhcnSettings
    settings: DhcnSettings

    def __init__(self, settings: DhcnSettings, history: History) -> None:
        super().__init__(settings, history)
        self.hypergraph = Hypergraph(self.graph_history)
        self.dropout = Dropout(settings.dropout)
        self.attention = SoftAttention(settings.dim)

    @cached_property
    def line_graph(self) -> LineGraph:
        """The graph of sessions, which only training needs."""
        return LineGraph(self.graph_history, self.settings.layers, self.settings.neighbours)

    def refresh(self, hidden: NDArray[np.int64] | None) -> None:
        self.origins = self.item_embedding.rows(None).detach()
        if self.settings.negatives:
            self.hypergraph.hide(hidden)
            self.deeper = self.hypergraph.convolve(self.origins, self.settings.layers)
        if self.training:
            self.line_graph.refresh(self.origins)

    def embed(self, items: Tensor | None) -> Tensor:
        """(items, 2 dim): the convolved embedding, then the item's own."""
        settings, own = self.settings, self.item_embedding.rows(items)
        if settings.negatives:
            total = own + (self.deeper if items is None else self.deeper[items])
        else:
            total = own + self.hypergraph.convolve(own, settings.layers)
        return torch.cat(
            [unit(total) if settings.cosine_scale else total / (settings.layers + 1), own], 1
        )

    def keys(self, table: Tensor) -> Tensor:
        return table[:, : self.settings.dim]

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        convolved, own = self.dropout(clicks).chunk(2, 1)
        bags = prefix_bags(batch)
        session, _ = self.attention(convolved, bag_mean(convolved, bags), batch)
        if not self.training or not self.settings.kappa:
            return Encoded(session)
        linked = self.line_graph(bag_mean(own, bags), self.origins, batch)
        return Encoded(session, loss=self.settings.kappa * contrastive_loss(session, linked))
