"""CoHHN (Zhang, Xu, Yang, Li, Ma, Liu and Lin, SIGIR 2022).

An item has its main price level and category; an unknown one is a node of its own. avg(N) and the
soft attention are those of MGMI-CEHCN. With a sampled softmax, avg(N) comes from a cache and passes
no gradient.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from mgmi.features.dataset.csr import Csr, distinct_pairs
from mgmi.features.dataset.history import History
from mgmi.model.base import Encoded, Network, unit
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hypergraph import Hypergraph
from mgmi.model.nn.interests import SoftAttention
from mgmi.model.nn.layers import (
    Dropout,
    bag_mean,
    bag_softmax,
    bag_sum,
    causal_attention,
    prefix_bags,
    rows_at,
    tanh,
)
from mgmi.model.settings import HeadSettings, Recipe


class CoHhnSettings(HeadSettings):
    layers: int = Field(1, ge=1, le=8)
    """Depth of the heterogeneous hypergraph network."""
    gate_dropout: float = Field(0.0, ge=0, lt=1)
    """Share dropped after a gate between kinds of node."""
    attention_dropout: float = Field(0.0, ge=0, lt=1)
    """Share dropped after attention over a node's neighbours."""

    paper: ClassVar[dict[str, Any]] = {
        "layers": 3,
        "decay_every": 30,
        "gate_dropout": 0.5,
        "attention_dropout": 0.7,
    }

    @classmethod
    def recipe(cls, name: Recipe, source: str, protocol: str) -> dict[str, Any]:
        values = super().recipe(name, source, protocol)
        return values | {"layers": 2} if name == "paper" and source == "amazon" else values


class Gate(nn.Module):
    """Blend what the two other kinds of node say into a node. All are (nodes, dim)."""

    def __init__(self, settings: CoHhnSettings) -> None:
        super().__init__()
        self.gate = nn.Linear(3 * settings.dim, settings.dim)
        self.dropout = Dropout(settings.gate_dropout)

    def forward(self, own: Tensor, first: Tensor, second: Tensor) -> Tensor:
        weight = torch.sigmoid(self.gate(torch.cat([own, first, second], 1)))
        return self.dropout(own + torch.lerp(second, first, weight.float()))


class Pool(nn.Module):
    """Attention over each node's neighbours of one kind: (that kind, dim) -> (nodes, dim)."""

    def __init__(self, settings: CoHhnSettings, neighbours: Csr) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.importance = nn.Parameter(torch.zeros(settings.dim))
        self.dropout = Dropout(settings.attention_dropout)

    def forward(self, table: Tensor) -> Tensor:
        logits = rows_at(table @ self.importance, self.neighbours.indices)
        return self.dropout(bag_sum(table, self.neighbours, bag_softmax(logits, self.neighbours)))


class CoGuide(nn.Module):
    """Price preference and interest reshape each other. All are (prefixes, dim)."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.from_product, self.from_sum = nn.Linear(dim, dim), nn.Linear(dim, dim)
        self.gates = nn.Linear(2 * dim, 2 * dim)
        self.for_price, self.for_interest = nn.Linear(2 * dim, dim), nn.Linear(2 * dim, dim)

    def forward(self, price: Tensor, interest: Tensor) -> tuple[Tensor, Tensor]:
        joint = [self.from_product(price * interest), self.from_sum(price + interest)]
        price_gate, interest_gate = self.gates(tanh(torch.cat(joint, 1))).sigmoid().chunk(2, 1)

        def merged(layer: nn.Linear, gate: Tensor, own: Tensor, other: Tensor) -> Tensor:
            return tanh(layer(torch.cat([gate * own, (1 - gate) * other], 1)))

        price_view = merged(self.for_price, price_gate, price, interest)
        interest_view = merged(self.for_interest, interest_gate, interest, price)
        return (price + interest_view) * price_view, (interest + price_view) * interest_view


class CoHhn(Network):
    """CoHHN: a graph of items, price levels and categories; price and interest guide each other."""

    settings_class = CoHhnSettings
    settings: CoHhnSettings

    def __init__(self, settings: CoHhnSettings, history: History) -> None:
        super().__init__(settings, history)
        dim, item = settings.dim, np.arange(history.item_count)
        # Node 0 is "unknown".
        self.level = level = history.item_features["price_level"].firsts(-1) + 1
        self.category = category = history.item_features["category"].firsts(-1) + 1
        self.level_embedding = nn.Embedding(int(level.max()) + 1, dim)
        self.category_embedding = nn.Embedding(int(category.max()) + 1, dim)

        def pool(nodes: NDArray[np.integer], neighbours: NDArray[np.integer]) -> Pool:
            return Pool(settings, distinct_pairs(nodes, neighbours, int(nodes.max()) + 1))

        self.level_items, self.level_categories = pool(level, item), pool(level, category)
        self.category_items, self.category_levels = pool(category, item), pool(category, level)
        self.item_gate, self.level_gate, self.category_gate = (Gate(settings) for _ in range(3))
        self.hypergraph = Hypergraph(self.graph_history)
        self.dropout = Dropout(settings.dropout)
        self.query_key_value = nn.Linear(dim, 3 * dim)
        self.attention = SoftAttention(dim)
        self.co_guide = CoGuide(dim)
        self.cached_around: list[Tensor] = []

    def refresh(self, hidden: NDArray[np.int64] | None) -> None:
        if self.settings.negatives:
            self.hypergraph.hide(hidden)
            self.cached_around = []
            self.embed(None)

    def around(self, items: Tensor, depth: int) -> Tensor:
        """avg(N) of every item at this depth. The first pass after `refresh` fills the cache."""
        if not self.settings.negatives:
            return self.hypergraph.propagate(items)
        if depth == len(self.cached_around):
            self.cached_around.append(self.hypergraph.propagate(items))
        return self.cached_around[depth]

    def embed(self, items: Tensor | None) -> Tensor:
        """(items, 2 dim): the item, then its price level."""
        vectors = self.item_embedding.rows(None)
        levels: Tensor = self.level_embedding.weight
        categories: Tensor = self.category_embedding.weight
        every = np.arange(len(vectors))
        wanted = every if items is None else items.cpu().numpy()
        # Levels and categories read every item of the layer below, so only the top one is cut.
        for depth, rows in enumerate([every] * (self.settings.layers - 1) + [wanted]):
            views = rows_at(levels, self.level[rows]), rows_at(categories, self.category[rows])
            around = rows_at(self.around(vectors, depth), rows)
            vectors, levels, categories = (
                self.item_gate(rows_at(vectors, rows), *views) + around,
                self.level_gate(
                    levels, self.level_items(vectors), self.level_categories(categories)
                ),
                self.category_gate(
                    categories, self.category_levels(levels), self.category_items(vectors)
                ),
            )
        if self.settings.cosine_scale:
            vectors, levels = unit(vectors), unit(levels)
        return torch.cat([vectors, rows_at(levels, self.level[wanted])], 1)

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        items, levels = self.dropout(clicks).chunk(2, 1)
        query, key, value = self.query_key_value(levels).chunk(3, 1)
        price = batch.at_last(causal_attention(query, key, value, self.settings.heads, batch))
        interest, _ = self.attention(items, bag_mean(items, prefix_bags(batch)), batch)
        price, interest = self.co_guide(price, interest)
        return Encoded(torch.cat([interest, price], 1))
