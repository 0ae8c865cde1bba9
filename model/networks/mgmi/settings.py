"""What can be set on MGMI-CEHCN, and its two recipes."""

from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from mgmi.model.settings import HeadSettings, Recipe


class MgmiSettings(HeadSettings):
    views: str = "frequency"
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
    line_layers: int = Field(0, ge=0, le=8)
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
    direct_interest: bool = True
    """Add what guides the attention to the session's embedding too."""
    shortcut: bool = True
    """Add the clicks' own vectors to the session's, each with a learned weight."""
    repeat_boost: bool = True
    """Learn a bonus for the items that are already in the session."""
    attention_width: int = Field(32, ge=0, le=4096)
    """Width of the gates that weigh the clicks. 0: Eq. 21-22, at the embeddings' width."""

    paper: ClassVar[dict[str, Any]] = {
        "weight_std": 0.1,
        "embedding_std": 0.1,
        "views": "",
        "heads": 8,
        "layers": 3,
        "line_layers": 3,
        "cached_graph": False,
        "learned_mix": False,
        "last_click": False,
        "direct_interest": False,
        "shortcut": False,
        "repeat_boost": False,
        "attention_width": 0,
    }

    for_baskets: ClassVar[dict[str, Any]] = {
        "interests": False,
        "last_click": False,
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
        "no hypergraph layer": {"layers": 0},
        "with the line graph": {"line_layers": 1},
        "no item encoder": {"side_features": False},
        "no hiding of ids": {"hide_ids": 0.0},
        "no narrow attention": {"attention_width": 0},
        "no repeat floor": {"repeat_floor": False},
        "no cached graph": {"cached_graph": False, "negatives": 0},
        "no learned mix": {"learned_mix": False},
        "no last click": {"last_click": False},
        "no direct interest": {"direct_interest": False},
        "no shortcut": {"shortcut": False},
        "no repeat boost": {"repeat_boost": False},
        "no cosine scores": {"cosine_scale": 0.0},
        "no low momentum": {"momentum": 0.9},
        "no dropout": {"dropout": 0.0},
        "no sampled softmax": {"negatives": 0},
        "no recent sessions last": {"recent_last": 0.0},
        "no recency fine-tuning": {"dwell": False},
        "no frequency view": {"views": ""},
    }

    @property
    def encodes_features(self) -> bool:
        return self.side_features and self.granularity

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
