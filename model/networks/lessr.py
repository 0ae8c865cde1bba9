"""LESSR (Chen and Wong, KDD 2020).

Layer normalisation stands in for batch normalisation, through which a prefix would learn of the
later clicks in its batch. Embeddings are not clipped to length 1.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.model.base import Encoded, Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.layers import (
    AdditiveAttention,
    Dropout,
    Gru,
    bag_softmax,
    bag_sum,
    rows_at,
)
from mgmi.model.nn.session_graph import SessionGraphs
from mgmi.model.settings import NetworkSettings


class LessrSettings(NetworkSettings):
    dim: int = Field(64, ge=1, le=4096)
    """Width of the embeddings, and of what each layer adds to them."""
    layers: int = Field(2, ge=0, le=8)
    """Graph layers: edge-order and shortcut layers take turns."""

    paper: ClassVar[dict[str, Any]] = {
        "dim": 32,
        "layers": 3,
        "batch_size": 512,
        "decay_every": 30,
        "dropout": 0.2,
    }


class EdgeOrderLayer(nn.Module):
    """EOPA: a GRU reads a node's predecessors, in the order of their edges."""

    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        self.gru = Gru(width, width)
        self.from_self = nn.Linear(width, dim, bias=False)
        self.from_predecessors = nn.Linear(width, dim, bias=False)

    def forward(self, nodes: Tensor, graphs: SessionGraphs, batch: Batch) -> Tensor:
        """(nodes, width) -> (nodes, dim)"""
        edges, own = graphs.incoming(), self.from_self(nodes)
        reached = np.flatnonzero(edges.lengths)
        if not len(reached):
            return own
        states = self.gru(rows_at(nodes, edges.indices), batch, edges.lengths)
        read = self.from_predecessors(rows_at(states, edges.offsets[reached + 1] - 1))
        return own.index_add(0, batch.tensor(reached), read)


class ShortcutLayer(nn.Module):
    """SGAT: a node attends to all that came before it."""

    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        self.attention = AdditiveAttention(width, width, dim)
        self.value = nn.Linear(width, dim, bias=False)

    def forward(self, nodes: Tensor, graphs: SessionGraphs, batch: Batch) -> Tensor:
        """(nodes, width) -> (nodes, dim)"""
        edges = graphs.shortcuts()
        weights = bag_softmax(self.attention(nodes, nodes, edges), edges)
        return bag_sum(self.value(nodes), edges, weights)


class Lessr(Network):
    """LESSR: graph layers that keep the order of edges, and shortcuts between distant clicks."""

    settings_class = LessrSettings

    def __init__(self, settings: LessrSettings, history: History) -> None:
        super().__init__(settings, history)
        dim, kinds = settings.dim, (EdgeOrderLayer, ShortcutLayer)
        *widths, width = (dim * (depth + 1) for depth in range(settings.layers + 1))
        self.dropout = Dropout(settings.dropout)
        self.layers = nn.ModuleList(kinds[n % 2](each, dim) for n, each in enumerate(widths))
        self.activations = nn.ModuleList(nn.PReLU(dim) for _ in widths)
        self.norms = nn.ModuleList(nn.LayerNorm(each) for each in (*widths, width, width + dim))
        self.attention = AdditiveAttention(width, width, dim)
        self.from_whole = nn.Linear(width, dim, bias=False)
        self.hybrid = nn.Linear(width + dim, dim, bias=False)

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        graphs = SessionGraphs(batch)
        nodes = rows_at(clicks, graphs.clicks)
        *norms, readout_norm, output_norm = self.norms
        for norm, layer, activation in zip(norms, self.layers, self.activations, strict=True):
            added = activation(layer(self.dropout(norm(nodes)), graphs, batch))
            nodes = torch.cat([added, nodes], 1)  # A layer reads all the layers below it.
        read = self.dropout(readout_norm(nodes))
        weights = self.attention(read, rows_at(read, graphs.last), graphs.nodes)
        whole = self.from_whole(bag_sum(read, graphs.nodes, bag_softmax(weights, graphs.nodes)))
        session = torch.cat([rows_at(nodes, graphs.last), whole], 1)
        return Encoded(self.hybrid(self.dropout(output_norm(session))))
