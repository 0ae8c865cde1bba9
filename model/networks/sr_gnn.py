"""SR-GNN (Wu, Tang, Zhu, Wang, Xie and Tan, AAAI 2019).

An edge counts as often as it occurs, as in the paper; its authors' code counts it once. As in that
code, messages pass through a layer for each direction, and attention reads every click.
"""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.model.base import Encoded, Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.layers import AdditiveAttention, Dropout, Gru, bag_mean, bag_sum, rows_at
from mgmi.model.nn.session_graph import SessionGraphs
from mgmi.model.settings import NetworkSettings


class SrGnnSettings(NetworkSettings):
    layers: int = Field(1, ge=0, le=8)
    """Steps of the gated graph network."""

    paper: ClassVar[dict[str, Any]] = {
        "dim": 100,
        "weight_decay": 1e-5,
        "weight_std": 0.1,
        "embedding_std": 0.1,
    }


class SrGnn(Network):
    """SR-GNN: a gated graph network over the session's steps, then attention."""

    settings_class = SrGnnSettings
    settings: SrGnnSettings

    def __init__(self, settings: SrGnnSettings, history: History) -> None:
        super().__init__(settings, history)
        dim = settings.dim
        self.dropout = Dropout(settings.dropout)
        self.along, self.against = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.gru = Gru(2 * dim, dim)
        self.attention = AdditiveAttention(dim, dim, dim)
        self.hybrid = nn.Linear(2 * dim, dim, bias=False)

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        graphs = SessionGraphs(batch)
        incoming, outgoing = graphs.incoming(), graphs.outgoing()
        nodes = rows_at(self.dropout(clicks), graphs.clicks)
        for _ in range(self.settings.layers):  # Eq. 1-5
            messages = (
                bag_mean(self.along(nodes), incoming),
                bag_mean(self.against(nodes), outgoing),
            )
            nodes = self.gru.step(self.gru.from_input(torch.cat(messages, 1)), nodes)
        last = rows_at(nodes, graphs.last)
        whole = bag_sum(nodes, graphs.paths, self.attention(nodes, last, graphs.paths))  # Eq. 6
        return Encoded(self.hybrid(torch.cat([last, whole], 1)))  # Eq. 7
