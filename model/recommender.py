"""Recommendations from a saved run, in the user's own ids."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

import numpy as np

from mgmi.features.csr import Csr
from mgmi.features.errors import InputError
from mgmi.features.selection import NONE, top_items
from mgmi.features.targets import Targets
from mgmi.model.fitted import Fitted
from mgmi.model.hardware import choose_device
from mgmi.model.records import Run
from mgmi.model.scoring import scores_of


class Recommendation(TypedDict):
    rank: int
    item_id: str
    score: float


class Recommendations(list[Recommendation]):
    """Best first."""

    unknown: list[str]
    """The given items that the run does not know. They were skipped."""
    popular: bool
    """No given item was known, so these are the most clicked items."""


class Recommender:
    def __init__(self, run: Run, fitted: Fitted) -> None:
        self.run, self.fitted = run, fitted
        self.ids: list[str] = fitted.items["item_id"].to_list()
        self.numbers = {item: number for number, item in enumerate(self.ids)}

    @classmethod
    def load(cls, run: str | Path, device: str = "cpu") -> "Recommender":
        """`run` is a run's folder, or a store, which means the run of its latest fit."""
        opened = Run.open(run)
        return cls(opened, Fitted.load(opened, choose_device(device)))

    def recommend(self, items: Iterable[str | int], k: int = 20) -> Recommendations:
        """What comes next after these clicks, oldest first."""
        if k < 1:
            raise InputError(f"k is {k}. Ask for at least 1.")
        given = [str(item) for item in items]
        known = np.array([self.numbers[item] for item in given if item in self.numbers], np.int32)
        targets = Targets.after(Csr(np.array([0, len(known)]), known))
        scores = scores_of(self.fitted.model, targets)
        if self.fitted.reranker:
            self.fitted.reranker.rerank(targets, scores)
        best = [item for item in top_items(scores, min(k, len(self.ids)))[0] if item != NONE]
        result = Recommendations(
            Recommendation(rank=rank, item_id=self.ids[item], score=float(scores[0, item]))
            for rank, item in enumerate(best, 1)
        )
        result.unknown = list(dict.fromkeys(item for item in given if item not in self.numbers))
        result.popular = not len(known)
        return result
