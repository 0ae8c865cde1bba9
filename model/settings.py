"""What can be set on a model. A class's defaults are its fast recipe."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from mgmi.features.errors import InputError
from mgmi.features.io.frozen import Frozen, first_fault
from mgmi.features.items.encoding import OF_PRICE
from mgmi.features.store.manifest import PAPER_PROTOCOLS

Recipe = Literal["fast", "paper"]

ITEM_IDS_ALONE = {"visitors": False, "event_types": False, "pauses": False}
"""What the papers' models and protocols see of a session."""


class Settings(Frozen):
    """The base of every model's settings."""

    model_config = ConfigDict(use_attribute_docstrings=True, allow_inf_nan=False)

    visitors: bool = True
    """Use a visitor's earlier sessions, where the log has users."""
    event_types: bool = True
    """Use each click's type, where the log has several."""
    pauses: bool = True
    """Use the time before each click, where the log has times."""
    bestsellers: bool = True
    """With no click and no visitor, answer with what sells now. Off: the most clicked items."""

    paper: ClassVar[dict[str, Any]] = ITEM_IDS_ALONE
    """Where the paper's recipe differs from the fast one, besides what its base classes say."""
    for_baskets: ClassVar[dict[str, Any]] = {}
    """Where the fast recipe differs on a store of baskets, whose items have no order."""
    ablations: ClassVar[dict[str, dict[str, Any]]] = {}
    """The model's variants: for each label, the settings that it changes."""
    additions: ClassVar[dict[str, dict[str, Any]]] = {}
    """In the same form: the fast recipe without each thing that it adds to the paper's model."""

    @classmethod
    def recipe(cls, name: Recipe, source: str, protocol: str) -> dict[str, Any]:
        """The values that a recipe sets, for a store of this source and protocol."""
        kinds = reversed(cls.__mro__) if name == "paper" else ()
        values = {
            key: value for kind in kinds for key, value in vars(kind).get("paper", {}).items()
        }
        return values | ITEM_IDS_ALONE if protocol in PAPER_PROTOCOLS else values

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = first_fault(error)
            name = ".".join(fault.path)
            if fault.unknown_key:
                known = ", ".join(cls.model_fields) or "none"
                raise InputError(
                    f'there is no setting "{name}". This model has: {known}.'
                ) from None
            where = f"{name}={fault.given}: " if name else ""
            raise InputError(f"{where}{fault.message}.") from None


class NetworkSettings(Settings):
    """How any network is sized, scored and trained."""

    dim: int = Field(128, ge=1, le=4096)
    """Width of the embeddings."""
    side_features: bool = True
    """Add to an item's embedding those of its price, category, attributes and title's words."""
    price: bool = True
    """Count the price among the side features."""
    category: bool = True
    """Count the categories among the side features."""
    hide_ids: float = Field(0.3, ge=0, lt=1)
    """The chance that a training step shows an item by its side features alone."""
    epochs: int = Field(3, ge=1)
    """Passes over the training targets, at most. Twice this on a small, dense log."""
    patience: int = Field(3, ge=1)
    """Stop after this many epochs with no gain on validation."""
    batch_size: int = Field(4096, ge=1)
    """Targets in a step, at most."""
    min_steps: int = Field(100, ge=1)
    """Batches shrink (to 64 at least) to give an epoch so many steps. 50 on a small, wide log."""
    learning_rate: float = Field(0.01, gt=0)
    """Adam's step size, at its peak."""
    momentum: float = Field(0.5, ge=0, lt=1)
    """Adam's first beta."""
    decay_every: int = Field(0, ge=0)
    """Cut the learning rate to a tenth after this many epochs. 0: warm up, then fall linearly."""
    weight_decay: float = Field(0.0, ge=0)
    """L2 penalty, added to the gradient."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """Share of activations dropped in training."""
    weight_std: float = Field(0.0, ge=0)
    """Deviation of the normal that weights start from. 0: torch's defaults."""
    embedding_std: float = Field(0.05, gt=0)
    """Deviation of the normal that embeddings start from."""
    cosine_scale: float = Field(12.0, ge=0)
    """Scores are cosines times this. 0: dot products. A small log's default is 10."""
    repeat_floor: bool = True
    """Choose on validation a least cosine for the items that are already in the session."""
    negatives: int = Field(4096, ge=0)
    """Items drawn for each step's sampled softmax. 0: the full softmax."""
    early_negatives: int = Field(0, ge=0)
    """The most drawn in any pass but the last. 0: no limit. 1,024 on a small, wide log."""
    whole_sessions: bool = True
    """Keep a session's prefixes together, for one pass over its clicks. Off: shuffle prefixes."""
    recent_last: float = Field(1.0, ge=0)
    """How far an epoch's order leans toward showing recent sessions last. 0: a plain shuffle."""
    catch_up_epochs: int = Field(3, ge=0)
    """Fine-tuning passes over the validation period, after every choice has been made on it."""
    dwell: bool = True
    """Recency fine-tuning: as many passes over training's latest tenth, if validation gains."""
    train_on: Literal["targets", "every_click", "last_click"] = "targets"
    """What training predicts. With last_click, those clicks are also kept out of the graphs."""

    paper: ClassVar[dict[str, Any]] = {
        "side_features": False,
        "epochs": 30,
        "batch_size": 100,
        "min_steps": 1,
        "learning_rate": 0.001,
        "momentum": 0.9,
        "decay_every": 3,
        "weight_decay": 0.0,
        "dropout": 0.0,
        "cosine_scale": 0.0,
        "repeat_floor": False,
        "negatives": 0,
        "whole_sessions": False,
        "recent_last": 0.0,
        "dwell": False,
    }

    @property
    def encodes_features(self) -> bool:
        return self.side_features

    @property
    def unused(self) -> list[str]:
        """The side features that are turned off."""
        return [*OF_PRICE * (not self.price), *["category"] * (not self.category)]

    @classmethod
    def recipe(cls, name: Recipe, source: str, protocol: str) -> dict[str, Any]:
        values = super().recipe(name, source, protocol)
        if protocol == "cohhn":
            values["train_on"] = "last_click" if name == "paper" else "every_click"
        return values


class HeadSettings(NetworkSettings):
    """For a network that splits its width among heads."""

    heads: int = Field(4, ge=1)
    """Attention heads."""

    @model_validator(mode="after")
    def heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide dim ({self.dim})")
        return self
