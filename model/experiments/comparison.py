"""How a comparison came out, as it is saved under OUT/comparisons/. Reading it needs no torch."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from mgmi.features.io.frozen import Frozen
from mgmi.model.runs.scores import Accuracy, AsSaved, Scores

log = logging.getLogger("mgmi")

FOLDER = "comparisons"

Kind = Literal["models", "ablation", "additions", "sweep"]
Verdict = Literal["clear gain", "no clear gain", "clear loss"]


class Difference(Frozen):
    """A difference is one result less another, in points, with its paired 95% interval."""

    against: str
    """The other result's label."""
    points: float
    margin: float
    verdict: Verdict


class Result(Frozen):
    """A result is that of one model or variant. Figures are in percent, and means over its runs."""

    label: str
    model: str
    changes: dict[str, Any]
    """What sets a variant apart. In a sweep, the one swept setting."""
    runs: list[str]
    """Folders under OUT/runs, one for each seed."""
    reranked_runs: int
    """How many of those count with their re-ranker."""
    seconds: float
    valid: AsSaved[Accuracy]
    test: AsSaved[Scores]
    """As in a run's record, and under `by_length` the same by the clicks before the target."""
    margins: dict[str, float]
    """The 95% interval of a test measure is its mean, plus or minus this."""
    seed_deviations: dict[str, float]
    """The sample deviation of each test measure between seeds. Empty for one run."""
    differences: dict[str, Difference]
    published: dict[str, float]
    """The MGMI-CEHCN paper's figures, where source and protocol are that paper's."""


class Comparison(Frozen):
    """A comparison holds the results of its models or variants, and how they were made."""

    format: Literal[1] = 1
    kind: Kind
    title: str
    swept: str | None
    """The setting that a sweep varies."""
    source: str
    protocol: str
    fingerprint: str
    """The store's."""
    recipe: str
    settings: dict[str, Any]
    """What the user changed in the recipe."""
    seeds: int
    rerank: bool
    test_sessions: int
    results: list[Result]
    """Best first: models by test, variants by validation."""
    skipped: dict[str, str]
    """The variants that were not fitted, each with the reason."""
    notes: list[str]
    """What a reader must know beside the figures."""
    finished_at: datetime


def saved_comparisons(store: Path) -> list[Comparison]:
    """Return a store's comparisons, oldest first, those of its earlier builds included."""
    found = []
    for file in (store / FOLDER).glob("[!.]*.json"):
        try:
            found.append(Comparison.model_validate_json(file.read_bytes()))
        except ValidationError, OSError:
            log.warning(f"Left out {file}: it is damaged, or from a newer mgmi.")
    return sorted(found, key=lambda comparison: comparison.finished_at)
