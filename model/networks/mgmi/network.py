"""MGMI-CEHCN. Equation numbers are its paper's; docs/models.md gives our additions."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.features.dataset.targets import CONTEXT
from mgmi.features.items.views import granularity
from mgmi.model.base import Encoded, Network, unit
from mgmi.model.networks.mgmi.granularity import GranularityEncoder
from mgmi.model.networks.mgmi.settings import MgmiSettings
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hypergraph import Hypergraph
from mgmi.model.nn.interests import InterestEncoder, NarrowAttention, SoftAttention
from mgmi.model.nn.layers import Dropout, bag_mean, bag_sum, prefix_bags
from mgmi.model.nn.line_graph import LineGraph, contrastive_loss

BLOCK = 4096
"""Unclicked items are embedded this many at a time, within the processor's cache."""
INPUT_SCALE = 4
"""The entries of a unit vector are too small for the layers to start from."""


class GraphWeight(nn.Module):
    """How much a graph term counts for an item: 1, or learned from how many sessions hold it."""

    def __init__(self, learned: bool) -> None:
        super().__init__()
        self.line = nn.Parameter(torch.tensor([1.0, 0.0])) if learned else None

    def forward(self, term: Tensor, degree: Tensor) -> Tensor:
        """(items, dim), (items,) -> (items, dim)"""
        if self.line is None:
            return term
        return term * (self.line[0] + self.line[1] * (degree.log1p() - 2.5))[:, None]


class Mgmi(Network):
    """MGMI-CEHCN: multi-granularity, multi-interest, contrast-enhanced hypergraph convolution."""

    settings_class = MgmiSettings
    settings: MgmiSettings

    def __init__(self, settings: MgmiSettings, history: History) -> None:
        super().__init__(settings, history)
        dim = settings.dim
        gated = [] if settings.side_features else ["price_level", "category"]
        names = [name for name in gated if name not in settings.unused]
        names += [name.strip() for name in settings.views.split("+") if name.strip()]
        views = [granularity(history, name) for name in names if settings.granularity]
        views = [view for view in views if len(view.indices)]
        self.granularity = GranularityEncoder(views, dim, gated=not settings.side_features)
        self.hypergraph = Hypergraph(self.graph_history, self.item_embedding.owners)
        self.line_graph = LineGraph(self.graph_history, settings.line_layers, settings.neighbours)
        self.interests = InterestEncoder(dim, settings.heads)
        width = settings.attention_width
        self.attention = NarrowAttention(dim, width) if width else SoftAttention(dim)
        self.dropout = Dropout(settings.dropout)

        self.weigh_around = GraphWeight(settings.learned_mix)
        self.weigh_deeper = GraphWeight(settings.learned_mix)
        if settings.learned_mix:  # Of the global embedding, the local one and the interest.
            self.log_shares = nn.Parameter(torch.tensor([0.1, 0.5, 0.7]).log())
        if settings.last_click:
            self.from_last = nn.Linear(dim, dim, bias=False)
        if settings.shortcut or settings.repeat_boost:
            self.click_terms = nn.Linear(width or dim, 2)
            self.terms_by_age = nn.Parameter(torch.zeros(CONTEXT, 2))
        if settings.repeat_boost:  # That orders the repeats at the floor.
            self.shortfall = 0.0

    def gamma(self, items: Tensor | None, around: Tensor, degree: Tensor) -> Tensor:
        """The M-G encoder's result: A + avg(N)."""
        around = self.weigh_around(around, degree)
        if self.settings.side_features:
            return self.item_embedding.rows(items, self.granularity(around, items))
        return self.granularity(self.item_embedding.rows(items), items) + around

    def convolved(self, gamma: Tensor, deeper: Tensor, degree: Tensor) -> Tensor:
        """h^g: the mean of the layers of Eq. 11."""
        total = gamma + self.weigh_deeper(deeper, degree)
        return unit(total) if self.settings.cosine_scale else total / (self.settings.layers + 1)

    def propagate(self) -> tuple[Tensor, Tensor, Tensor]:
        """For every node of the hypergraph: avg(N), gamma, and the sum of layers 1..L."""
        graph, nodes = self.hypergraph, self.item_embedding.owners
        own = self.item_embedding.rows(nodes)
        around = graph.propagate(own) if self.settings.granularity else torch.zeros_like(own)
        gamma = self.gamma(nodes, around, graph.degree)
        return around, gamma, graph.convolve(gamma, self.settings.layers)

    def refresh(self, hidden: NDArray[np.int64] | None) -> None:
        cached, graph = self.settings.cached_graph, self.hypergraph
        graph.hide(hidden if cached else None)
        self.around, gamma, self.deeper = self.propagate()
        self.line_items = self.convolved(gamma, self.deeper, graph.degree) if cached else gamma
        if (nodes := self.item_embedding.owners) is not None:
            self.deeper[~self.item_embedding.clicked[nodes]] = 0
            # Training reads only the clicked items' rows, and the others take no memory till then.
            table = self.line_items.new_empty(self.history.item_count, self.settings.dim)
            self.line_items = table.index_copy_(0, nodes, self.line_items)
        self.line_graph.refresh(self.line_items)

    def embed(self, items: Tensor | None) -> Tensor:
        """h^g and, beside it, gamma for the line graph. With the cache, h^g serves for both."""
        degree = self.hypergraph.degree
        if not self.settings.cached_graph:
            _, gamma, deeper = self.propagate()
            return torch.cat([self.convolved(gamma, deeper, degree), gamma], 1)
        if items is None and not torch.is_grad_enabled():
            if self.item_embedding.owners is not None:
                for block in self.unclicked.split(BLOCK):
                    self.line_items.index_copy_(0, block, self.embed(block))
            return self.line_items  # `refresh` has just made the rest.
        nodes = self.item_embedding.rows_of(items)
        around, deeper, degree = (
            each if nodes is None else each.index_select(0, nodes)
            for each in (self.around, self.deeper, degree)
        )
        return self.convolved(self.gamma(items, around, degree), deeper, degree)

    def keys(self, table: Tensor) -> Tensor:
        return table[:, : self.settings.dim]

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        settings, dim, bags = self.settings, self.settings.dim, prefix_bags(batch)
        clicks = self.dropout(clicks)
        convolved, mean = self.keys(clicks), bag_mean(clicks, bags)
        inputs = convolved * INPUT_SCALE if settings.cosine_scale else convolved

        interest = self.interests(inputs, batch) if settings.interests else self.keys(mean)
        if settings.last_click:
            interest = interest + self.from_last(batch.at_last(inputs))
        whole, gates = self.attention(inputs, interest, batch)
        line_items = self.line_items if settings.cached_graph else table[:, -dim:]
        local = self.line_graph(mean[:, -dim:], line_items, batch)

        shares = self.log_shares.exp() if settings.learned_mix else (1, 1, 1)
        encoded = Encoded(shares[0] * whole + shares[1] * local)  # Eq. 23
        if settings.direct_interest:
            encoded.queries = encoded.queries + shares[2] * interest
        if settings.shortcut or settings.repeat_boost:
            terms = self.click_terms(gates) + self.terms_by_age.index_select(0, batch.pairs.age)
            if settings.shortcut:
                encoded.queries = encoded.queries + bag_sum(convolved, bags, terms[:, 0].exp())
            if settings.repeat_boost:
                encoded.boosts = batch.seen.sum(terms[:, 1])
        if self.training and settings.kappa:
            encoded.loss = settings.kappa * contrastive_loss(whole.float(), local)
        return encoded
