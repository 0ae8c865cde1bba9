"""SASRec (Kang and McAuley, ICDM 2018).

The loss is cross-entropy, not a binary one against a single negative. Positions count from the
start of the context, not from its end, so that one pass gives every prefix what it gets alone.
"""

from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.features.dataset.targets import CONTEXT
from mgmi.model.base import Encoded, Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.layers import Dropout, causal_attention
from mgmi.model.settings import HeadSettings


class SasRecSettings(HeadSettings):
    layers: int = Field(2, ge=0, le=8)
    """Self-attention blocks."""

    paper: ClassVar[dict[str, Any]] = {
        "dim": 50,
        "heads": 1,
        "epochs": 200,
        "batch_size": 512,
        "decay_every": 200,
        "dropout": 0.5,
        "whole_sessions": True,
    }


class Block(nn.Module):
    """Causal self-attention, then a feed-forward layer, each as x + dropout(f(norm(x)))."""

    def __init__(self, settings: SasRecSettings) -> None:
        super().__init__()
        dim, self.heads = settings.dim, settings.heads
        self.query_key_value = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim, bias=False))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(dim), nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, dim)
        )
        self.dropout = Dropout(settings.dropout)

    def forward(self, clicks: Tensor, batch: Batch) -> Tensor:
        """(clicks, dim) -> (clicks, dim)"""
        query, key, value = self.query_key_value(clicks).chunk(3, 1)
        clicks = clicks + self.dropout(causal_attention(query, key, value, self.heads, batch))
        return clicks + self.dropout(self.feed_forward(clicks))


class SasRec(Network):
    """SASRec: a causal transformer, read at the last click."""

    settings_class = SasRecSettings
    settings: SasRecSettings

    def __init__(self, settings: SasRecSettings, history: History) -> None:
        super().__init__(settings, history)
        self.position = nn.Embedding(CONTEXT, settings.dim)
        self.dropout = Dropout(settings.dropout)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.layers))
        self.norm = nn.LayerNorm(settings.dim)

    def encode(self, clicks: Tensor, batch: Batch, table: Tensor) -> Encoded:
        clicks = self.dropout(clicks * self.settings.dim**0.5 + self.position(batch.positions))
        for block in self.blocks:
            clicks = block(clicks, batch)
        return Encoded(self.norm(batch.at_last(clicks)))
