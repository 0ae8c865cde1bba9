"""A fitted model with all that it needs, and its files in a run's folder."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import Sessions
from mgmi.features.io.atomic import parquet_bytes
from mgmi.features.ranking.signals import SIGNALS, Signals
from mgmi.features.store.store import Store
from mgmi.model.base import Model
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.ranking.reranker import Reranker
from mgmi.model.ranking.screening import Screen
from mgmi.model.registry import model_class
from mgmi.model.runs.index_file import index_files, saved_index
from mgmi.model.runs.record import RECORD, Record, Run

ITEM_COLUMNS = ("item_id", "title", "category_id", "price", "price_level")
RERANKERS = ("reranker", "visitor_reranker")
BESIDE_CLICKS = ("events", "times", "visitors")


@dataclass(frozen=True)
class Artifacts:
    ranker: Ranker
    items: pl.DataFrame
    """ITEM_COLUMNS and, from format 2, the list `categories`. Row `n` is the model's item `n`."""
    user_ids: pl.Series
    """The id of each of the model's visitors. A number that is no one's has null."""

    @classmethod
    def of(cls, ranker: Ranker, store: Store) -> Artifacts:
        """Take from the store the ids of the items and visitors that the model knows."""
        history = ranker.model.history
        known = history.timelines.sessions.visitors if history.has_visitors else None
        known = np.unique([] if known is None else known).astype(np.int64)
        ids = store.user_ids.clear(int(known.max(initial=-1)) + 1).alias("user_id")
        ids = ids.scatter(known, store.user_ids.gather(known))
        return cls(ranker, items_of(store).head(history.item_count), ids)

    @property
    def model(self) -> Model:
        return self.ranker.model

    @property
    def rerankers(self) -> dict[str, Reranker]:
        return {name: each for name in RERANKERS if (each := getattr(self.ranker, name))}

    def description(self) -> dict[str, Any]:
        """Return the fields of a record that `load` needs."""
        history = self.model.history
        names = next((each.signals.names for each in self.rerankers.values()), SIGNALS)
        return {
            "reranked": bool(self.rerankers),
            "event_types": history.event_types,
            "baskets": history.baskets,
            "signals": names[len(SIGNALS) :],
        }

    def files(self) -> dict[str, bytes]:
        modules = {"weights": self.model, **self.rerankers}
        files = {f"{name}.safetensors": weight_bytes(module) for name, module in modules.items()}
        files["history.safetensors"] = history_bytes(self.model.history)
        if self.model.history.has_visitors:
            files["users.parquet"] = parquet_bytes(self.user_ids.to_frame())
        return files | {"items.parquet": parquet_bytes(self.items)} | index_files(self.model)

    def indexed(self, run: Run) -> Artifacts:
        """Return these artifacts with the run's index if it has one, or else with a screen."""
        index = saved_index(run, self.model) or Screen.of(self.model)
        return replace(self, ranker=replace(self.ranker, index=index))

    @classmethod
    def load(cls, run: Run, device: torch.device) -> Artifacts:
        def fill(module: nn.Module, name: str) -> None:
            weights = safetensors.torch.load(run.read(f"{name}.safetensors"))
            try:
                module.load_state_dict(weights)
            except RuntimeError:  # The weights are whole, so the settings are not theirs.
                raise Record.damaged(run.path, RECORD, "does not match the weights") from None

        record, kind = run.record, model_class(run.record.model)
        settings = kind.settings_class.checked(record.settings)
        history = history_from(run.read("history.safetensors"))
        history = replace(
            history,
            event_types=tuple(record.event_types),
            baskets=record.baskets,
            has_pauses=settings.pauses and history.log.times is not None and not record.baskets,
        )
        saved = [name for name in RERANKERS if f"{name}.safetensors" in record.checksums]
        with torch.random.fork_rng([]):
            fill(model := kind(settings, history), "weights")
            model.to(device).freeze()
            signals = Signals(history, record.signals, model.item_vectors()) if saved else None
            rerankers = {
                name: Reranker(signals, model.places_unclicked) for name in saved if signals
            }
        for name, reranker in rerankers.items():
            fill(reranker, name)
        users = pl.Series("user_id", dtype=pl.String)
        if history.has_visitors:
            users = pl.read_parquet(run.read("users.parquet"))["user_id"]
        ranker = Ranker(model, rerankers.get("reranker"), rerankers.get("visitor_reranker"))
        return cls(ranker, pl.read_parquet(run.read("items.parquet")), users)


def items_of(store: Store) -> pl.DataFrame:
    further = store.attributes.filter(name="category").group_by("item_num").agg("value")
    items = store.items.join(further, on="item_num", how="left", maintain_order="left")
    names = pl.concat_list("category_id", pl.col("value").fill_null([])).list.drop_nulls()
    items = items.with_columns(categories=names)
    if "later_price" in items.columns:  # An older store has neither column.
        later = pl.when(pl.col("category_id").is_null()).then("later_categories")
        items = items.with_columns(
            price=pl.coalesce("price", "later_price"),
            category_id=pl.coalesce("category_id", later.list.first()),
            categories=pl.coalesce(later, "categories"),
        )
    return items.select(*ITEM_COLUMNS, "categories")


def weight_bytes(module: nn.Module) -> bytes:
    tensors = {name: value.contiguous() for name, value in module.state_dict().items()}
    return safetensors.torch.save(tensors)


def history_bytes(history: History) -> bytes:
    """Serialise a history. The incidences are left out, and derived again on loading."""
    arrays = {"is_target": history.is_target, "started_at": history.started_at}
    rows = {f"feature.{name}": values for name, values in history.item_features.items()}
    for name, sessions in {"sessions": history.log, "visits": history.visits}.items():
        if sessions is not None:
            rows[name] = sessions.clicks
            arrays |= {f"{part}.{name}": getattr(sessions, part) for part in BESIDE_CLICKS}
    saved: dict[str, NDArray[Any]] = {k: v for k, v in arrays.items() if v is not None}
    for name, values in rows.items():
        saved[f"offsets.{name}"], saved[f"indices.{name}"] = values
    return safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in saved.items()})


def history_from(content: bytes) -> History:
    arrays = safetensors.numpy.load(content)
    names = [key.removeprefix("offsets.") for key in sorted(arrays) if key.startswith("offsets.")]
    rows = {name: Csr(arrays[f"offsets.{name}"], arrays[f"indices.{name}"]) for name in names}

    def sessions(name: str) -> Sessions:
        return Sessions(rows.pop(name), *(arrays.get(f"{part}.{name}") for part in BESIDE_CLICKS))

    log, visits = sessions("sessions"), sessions("visits") if "visits" in rows else None
    features = {name.removeprefix("feature."): values for name, values in rows.items()}
    history = History.of(log, features, arrays["is_target"], arrays.get("started_at"))
    return replace(history, visits=visits)
