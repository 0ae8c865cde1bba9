"""The table of test scores that fit and evaluate print."""

from typing import TYPE_CHECKING

from mgmi.cli.render.output import print_table

if TYPE_CHECKING:
    from mgmi.model.evaluation.evaluate import Evaluation
    from mgmi.model.runs.record import Record, Scores

MEASURES = ("P@10", "MRR@10", "P@20", "MRR@20")
KINDS = {
    "repeat": "already in the session",
    "new": "new to the session",
    "new_items": "never clicked before",
}


def stages(result: "Record | Evaluation") -> "dict[str, Scores]":
    """The test scores by label: with the re-ranker first, if there is one."""
    model, test = result.model, result.test or {}
    if result.test_without_rerank:
        return {f"{model}, re-ranked": test, model: result.test_without_rerank}
    return {model: test}


def print_scores(result: "Record | Evaluation") -> None:
    test, rows = result.test or {}, stages(result)
    print_table(
        ["model", *MEASURES],
        ([name, *map(scores.get, MEASURES)] for name, scores in (rows | result.baselines).items()),
        f"Test, {result.protocol} protocol, {test['targets']:,} targets, in percent",
    )
    print_table(
        ["target item", "targets", *MEASURES],
        ([label, *map(test[kind].get, ("targets", *MEASURES))] for kind, label in KINDS.items()),
        f"\n{next(iter(rows))}, by kind of target",
    )
