"""From finished runs to results: means over seeds, intervals, and paired differences."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import hypot
from statistics import fmean, stdev
from typing import Any, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.store.manifest import Manifest
from mgmi.model.evaluation.bootstrap import FEWEST_SESSIONS, margin, resampling_errors, seed_margin
from mgmi.model.evaluation.metrics import accuracy, per_target, selection_metric
from mgmi.model.experiments.comparison import Difference, Kind, Result, Verdict
from mgmi.model.experiments.published import published
from mgmi.model.experiments.variants import FULL, Variant
from mgmi.model.runs.record import TEST_RANKS, Run
from mgmi.model.runs.scores import Measure, Scores

LENGTHS = {"1": (1, 1), "2": (2, 2), "3-5": (3, 5), "6-10": (6, 10), "11+": (11, np.inf)}
"""Bands of the number of clicks before a target."""


@dataclass(frozen=True)
class RunResult:
    """This holds one run's test scores, with or without its re-ranker."""

    scores: Scores
    counts: NDArray[np.int64]
    """Each test session's number of targets."""
    sums: Mapping[Measure, NDArray[np.number]]
    """For each measure, its sum over each test session's targets."""

    @classmethod
    def read(cls, run: Run, rerank: bool) -> RunResult:
        record = run.record
        scores = (None if rerank else record.test_without_rerank) or record.test
        assert scores
        columns = ["session_num", "position", "rank" if rerank else "rank_without_rerank"]
        table = pl.read_parquet(run.read(TEST_RANKS), columns=columns).fill_null(0)
        sessions, lengths, ranks = (table[name].to_numpy() for name in columns)
        by_length = {
            name: accuracy(ranks[(least <= lengths) & (lengths <= most)])
            for name, (least, most) in LENGTHS.items()
        }
        _, owners, counts = np.unique(sessions, return_inverse=True, return_counts=True)
        sums = {name: np.bincount(owners, values) for name, values in per_target(ranks).items()}
        return cls(scores | {"by_length": by_length}, counts, sums)


def summarise(
    kind: Kind, manifest: Manifest, sides: list[tuple[Variant, list[Run]]], rerank: bool
) -> tuple[list[Result], int]:
    """Return the results, best first, and the number of test sessions behind them."""
    results, sums = [], {}
    for variant, runs in sides:
        tests, model = [RunResult.read(run, rerank) for run in runs], runs[0].record.model
        counts, measures = tests[0].counts, list(tests[0].sums)
        for name in measures:
            sums[variant.label, name] = np.mean([test.sums[name] for test in tests], 0)
        by_seed = {name: [test.scores[name] for test in tests] for name in measures}
        results.append(
            Result(
                label=variant.label,
                model=model,
                changes=variant.changes,
                runs=[run.path.name for run in runs],
                reranked_runs=sum(rerank and run.record.reranked for run in runs),
                seconds=fmean(run.record.seconds for run in runs),
                valid=mean_scores([run.record.valid for run in runs]),
                test=mean_scores([test.scores for test in tests]),
                margins={},
                seed_deviations={k: stdev(each) for k, each in by_seed.items() if len(each) > 1},
                differences={},
                published=published(manifest, model, variant.label),
            )
        )
    results.sort(
        key=lambda result: -selection_metric(result.test if kind == "models" else result.valid)
    )
    if len(counts) >= FEWEST_SESSIONS:
        columns = resampling_errors(np.stack(list(sums.values()), 1), counts).T
        add_intervals(kind, results, dict(zip(sums, columns, strict=True)))
    return results, len(counts)


def mean_scores[T: Mapping[str, Any]](each: list[T]) -> T:
    means: dict[str, Any] = {}
    for name, first in each[0].items():
        values = [scores[name] for scores in each]
        if isinstance(first, dict):
            means[name] = mean_scores(values)
        else:
            means[name] = first if name == "targets" else fmean(values)
    return cast(T, means)


def add_intervals(
    kind: Kind, results: list[Result], errors: dict[tuple[str, Measure], NDArray[np.float64]]
) -> None:
    """Fill in margins and differences, from the bootstrap errors of each label and measure."""
    by_label = {result.label: result for result in results}
    for (label, measure), own in errors.items():
        result = by_label[label]
        result.margins[measure] = margin(own)
        if other := reference(kind, [each for each in results if each is not result], measure):
            paired = margin(own - errors[other.label, measure])
            result.differences[measure] = difference(result, other, measure, paired)


def reference(kind: Kind, others: list[Result], measure: Measure) -> Result | None:
    """Return the result to take a difference from. `others` are best first."""
    if kind == "models":
        return max(others, key=lambda other: other.test[measure], default=None)
    if kind == "sweep":
        return others[0]
    return next((other for other in others if other.label == FULL), None)


def difference(
    result: Result, other: Result, measure: Measure, session_margin: float
) -> Difference:
    """Return the paired difference. Its interval covers the variance of sessions and of seeds."""
    points = result.test[measure] - other.test[measure]
    sides = [(each.seed_deviations.get(measure, 0), len(each.runs)) for each in (result, other)]
    both = hypot(session_margin, seed_margin(sides))
    verdict: Verdict = "clear gain" if points > 0 else "clear loss"
    # An interval that ends at 0 holds it, whatever the last digits say.
    if abs(points) <= both + 1e-9:
        verdict = "no clear gain"
    return Difference(against=other.label, points=points, margin=both, verdict=verdict)
