"""Networks, baselines, training, evaluation and recommending."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mgmi.model.evaluation.evaluate import evaluate as evaluate
    from mgmi.model.experiments.compare import compare as compare
    from mgmi.model.experiments.tune import tune as tune
    from mgmi.model.runs.record import Run as Run
    from mgmi.model.serving.export import export as export
    from mgmi.model.serving.recommender import Recommender as Recommender
    from mgmi.model.tags.fit import compare_tags as compare_tags
    from mgmi.model.tags.fit import fit_tags as fit_tags
    from mgmi.model.tags.recommender import TagRecommender as TagRecommender
    from mgmi.model.training.fit import fit as fit

HOMES = {
    "Recommender": "serving.recommender",
    "Run": "runs.record",
    "compare": "experiments.compare",
    "evaluate": "evaluation.evaluate",
    "export": "serving.export",
    "fit": "training.fit",
    "tune": "experiments.tune",
    "TagRecommender": "tags.recommender",
    "compare_tags": "tags.fit",
    "fit_tags": "tags.fit",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that what needs no torch does not wait for it."""
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{HOMES[name]}"), name)
