"""Networks, baselines, training, evaluation and recommending."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mgmi.model.comparing import compare as compare
    from mgmi.model.evaluation import evaluate as evaluate
    from mgmi.model.exporting import export as export
    from mgmi.model.fitting import fit as fit
    from mgmi.model.recommender import Recommender as Recommender
    from mgmi.model.records import Run as Run
    from mgmi.model.tag_fitting import compare_tags as compare_tags
    from mgmi.model.tag_fitting import fit_tags as fit_tags
    from mgmi.model.tag_recommender import TagRecommender as TagRecommender
    from mgmi.model.tuning import tune as tune

HOMES = {
    "Recommender": "recommender",
    "Run": "records",
    "compare": "comparing",
    "evaluate": "evaluation",
    "export": "exporting",
    "fit": "fitting",
    "tune": "tuning",
    "TagRecommender": "tag_recommender",
    "compare_tags": "tag_fitting",
    "fit_tags": "tag_fitting",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that what needs no torch does not wait for it."""
    if name not in HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{HOMES[name]}"), name)
