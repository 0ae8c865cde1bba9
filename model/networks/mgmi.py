"""MGMI-CEHCN. Equation numbers are its paper's."""

import os
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, model_validator
from torch import Tensor, nn

from mgmi.features.granularities import granularity
from mgmi.features.history import History
from mgmi.features.targets import CONTEXT
from mgmi.model.base import Encoded, Network, unit
from mgmi.model.batch import Batch
from mgmi.model.networks.granularity import GranularityEncoder
from mgmi.model.networks.hypergraph import Hypergraph
from mgmi.model.networks.interests import InterestEncoder, SoftAttention
from mgmi.model.networks.layers import Dropout, bag_mean, bag_sum, prefix_bags
from mgmi.model.networks.line_graph import LineGraph, contrastive_loss
from mgmi.model.settings import HeadSettings, NetworkSettings, Recipe


def E(name, default):
    return float(os.environ.get(name, default))


class MgmiSettings(HeadSettings):
    price: bool = True
    """Give the M-G encoder an item's price levels."""
    category: bool = True
    """Give the M-G encoder an item's categories."""
    views: str = ""
    """Further views for the M-G encoder, joined by +: frequency, time_of_day, or an attribute of
    the catalogue such as brand."""
    granularity: bool = True
    """Use the M-G encoder. Off: an item is its own embedding, with no views and no avg(N)."""
    interests: bool = True
    """Use the M-I encoder. Off: the mean of the clicks guides the attention."""
    heads: int = Field(4, ge=1)
    """Interest channels, the paper's k."""
    layers: int = Field(1, ge=0, le=8)
    """Depth of the hypergraph convolution."""
    line_layers: int = Field(1, ge=0, le=8)
    """Depth of the line graph convolution."""
    neighbours: int = Field(10, ge=1, le=1000)
    """Sessions that the line graph joins to a prefix."""
    kappa: float = Field(0.001, ge=0)
    """Weight of the contrastive loss."""
    cached_graph: bool = True
    """Read graph terms from a cache that hides the sessions being learned. Off: propagate, with
    gradients, in every step, which needs negatives=0."""
    learned_mix: bool = True
    """Learn how much the graph terms count for rare and common items, and how much each session
    embedding counts."""
    last_click: bool = True
    """Let the last click guide the attention too."""
    shortcut: bool = True
    """Add the clicks' own vectors to the session's, each with a learned weight."""
    repeat_boost: bool = True
    """Learn a bonus for the items that are already in the session."""

    paper: ClassVar[dict[str, Any]] = NetworkSettings.paper | {
        "weight_std": 0.1,
        "embedding_std": 0.1,
        "heads": 8,
        "layers": 3,
        "line_layers": 3,
        "cached_graph": False,
        "learned_mix": False,
        "last_click": False,
        "shortcut": False,
        "repeat_boost": False,
    }

    ablations: ClassVar[dict[str, dict[str, Any]]] = {
        "no category": {"category": False},
        "no price": {"price": False},
        "no M-G encoder": {"granularity": False},
        "no M-I encoder": {"interests": False},
        "no contrast": {"kappa": 0.0},
    }
    additions: ClassVar[dict[str, dict[str, Any]]] = {
        "no cached graph": {"cached_graph": False, "negatives": 0},
        "no learned mix": {"learned_mix": False},
        "no last click": {"last_click": False},
        "no shortcut": {"shortcut": False},
        "no repeat boost": {"repeat_boost": False},
        "no cosine scores": {"cosine_scale": 0.0},
        "no dropout": {"dropout": 0.0},
        "no sampled softmax": {"negatives": 0},
        "no recent sessions last": {"recent_last": 0.0},
        "no frequency view": {"views": ""},
    }

    @classmethod
    def recipe(cls, name: Recipe, source: str, protocol: str) -> dict[str, Any]:
        values = super().recipe(name, source, protocol)
        if name == "paper" and source == "amazon":
            values |= {"heads": 4, "kappa": 0.01, "layers": 2, "line_layers": 2}
        return values

    @model_validator(mode="after")
    def consistent(self) -> Self:
        if self.negatives and not self.cached_graph:
            raise ValueError("cached_graph=false reads every item in each step: set negatives=0")
        return self


class Mgmi(Network):
    """MGMI-CEHCN: multi-granularity, multi-interest, contrast-enhanced hypergraph convolution."""

    settings_class = MgmiSettings
    settings: MgmiSettings

    def __init__(self, settings: MgmiSettings, history: History) -> None:
        super().__init__(settings, history)
        dim = settings.dim
        names = ["price_level"] * settings.price + ["category"] * settings.category
        names += [name.strip() for name in settings.views.split("+") if name.strip()]
        views = [granularity(history, name) for name in names]
        views = [view for view in views if len(view.indices) and settings.granularity]
        self.granularity = GranularityEncoder(views, dim)
        self.hypergraph = Hypergraph(self.graph_history)
        self.line_graph = LineGraph(self.graph_history, settings.line_layers, settings.neighbours)
        self.interests = InterestEncoder(dim, settings.heads)
        self.attention = SoftAttention(dim)
        self.dropout = Dropout(settings.dropout)
        self.graph_mix = nn.Parameter(torch.tensor([[E("M0", 1), E("M1", 1)], [0.0, 0.0]]))
        self.session_mix = nn.Parameter(torch.tensor([E("WH", 0.1), E("LO", 1)]).log())
        self.from_last = nn.Linear(dim, dim, bias=False)
        self.click_terms = nn.Linear(dim, 2)
        self.by_age = nn.Parameter(torch.zeros(CONTEXT, 2))
        self.own_drop = Dropout(E("OD", 0))

    def mix(self, items: Tensor | None, term: int) -> Tensor | float:
        if not self.settings.learned_mix:
            return 1.0
        degree = self.hypergraph.degree if items is None else self.hypergraph.degree[items]
        return (self.graph_mix[0, term] + self.graph_mix[1, term] * (degree.log1p() - 2.5))[:, None]

    def gamma(self, items: Tensor | None, around: Tensor) -> Tensor:
        own = self.item_embedding.rows(items)
        if items is not None:
            own = self.own_drop(own)
        if items is not None and E("IDD", 0):
            own = own * (torch.rand(len(own), 1) > E("IDD", 0))
        return self.granularity(own, items) + self.mix(items, 0) * around

    def graph_terms(self) -> tuple[Tensor, Tensor, Tensor]:
        own = self.item_embedding.rows(None)
        around = self.hypergraph.propagate(own) if self.settings.granularity else own * 0
        gamma = self.gamma(None, around)
        return around, gamma, self.hypergraph.convolve(gamma, self.settings.layers)

    def convolved(self, items: Tensor | None, gamma: Tensor, deeper: Tensor) -> Tensor:
        total = gamma + self.mix(items, 1) * deeper
        return unit(total) if self.settings.cosine_scale else total / (self.settings.layers + 1)

    def refresh(self, hidden: NDArray[np.int64] | None) -> None:
        cached = self.settings.cached_graph
        self.hypergraph.hide(hidden if cached else None)
        self.around, gamma, self.deeper = self.graph_terms()
        self.origins = self.convolved(None, gamma, self.deeper) if cached else gamma
        self.line_graph.refresh(self.origins)

    def embed(self, items: Tensor | None) -> Tensor:
        if not self.settings.cached_graph:
            _, gamma, deeper = self.graph_terms()
            return torch.cat([self.convolved(None, gamma, deeper), gamma], 1)
        rows = slice(None) if items is None else items
        return self.convolved(items, self.gamma(items, self.around[rows]), self.deeper[rows])

    def keys(self, table: Tensor) -> Tensor:
        return table[:, : self.settings.dim]

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        settings, dim, bags = self.settings, self.settings.dim, prefix_bags(batch)
        clicks = self.dropout(clicks)
        convolved, mean = self.keys(clicks), bag_mean(clicks, bags)
        # Unit vectors have entries too small for the layers to start from.
        inputs = convolved * E("SC", 4) if settings.cosine_scale else convolved

        guide = self.interests(inputs, batch) if settings.interests else self.keys(mean)
        if settings.last_click:
            guide = guide + self.from_last(batch.at_last(inputs))
        whole, gates = self.attention(inputs, guide, batch)
        origins = self.origins if settings.cached_graph else table[:, -dim:]
        local = self.line_graph(mean[:, -dim:], origins, batch)

        shares = self.session_mix.exp() if settings.learned_mix else (1, 1)
        encoded = Encoded(shares[0] * whole + shares[1] * local)  # Eq. 23
        if settings.shortcut or settings.repeat_boost:
            terms = self.click_terms(gates).float() + self.by_age.index_select(0, batch.pairs.age)
            if settings.shortcut:
                encoded.queries = encoded.queries + bag_sum(convolved, bags, terms[:, 0].exp())
            if settings.repeat_boost:
                encoded.boosts = batch.seen.sum(terms[:, 1])
        if self.training and settings.kappa:
            encoded.loss = settings.kappa * contrastive_loss(whole.float(), local)
        return encoded
