"""The table of test scores that fit and evaluate print."""

from typing import TYPE_CHECKING

from mgmi.cli.render.output import print_table

if TYPE_CHECKING:
    from mgmi.model.evaluation.evaluate import Evaluation
    from mgmi.model.runs.record import Record
    from mgmi.model.runs.scores import Accuracy, Scores, TargetKind

MEASURES = ("P@10", "MRR@10", "P@20", "MRR@20")
KINDS: dict[TargetKind, str] = {
    "repeat": "already in the session",
    "new": "new to the session",
    "new_items": "never clicked before",
}
ALL_KINDS: dict[TargetKind, str] = {
    "repeat": KINDS["repeat"],
    "repeat_of_last": "  the very last click",
    "repeat_of_earlier": "  an earlier one",
    **KINDS,
    "returning_visitors": "returning visitors",
    "new_to_visitor": "  items new to them",
    "new_visitors": "new and anonymous visitors",
}
LIST_MEASURES = ("precision@10", "recall@10", "NDCG@10")
TASKS = {
    "rest_of_basket": "The rest of a basket, from three of its items: {sessions:,} baskets",
    "next_session": "A returning visitor's next session, with no click: {sessions:,} sessions",
}


def stages(result: Record | Evaluation) -> dict[str, Scores]:
    """The test scores by label: with the re-ranker first, if there is one."""
    model, test = result.model, result.test
    assert test
    if result.test_without_rerank:
        return {f"{model}, re-ranked": test, model: result.test_without_rerank}
    return {model: test}


def by_kind(test: Scores, labels: dict[TargetKind, str]) -> dict[str, Accuracy]:
    """Return the scores of each kind of target that occurs, by its label."""
    found = {label: test[kind] for kind, label in labels.items() if kind in test}
    return {label: scores for label, scores in found.items() if scores["targets"]}


def print_scores(result: Record | Evaluation) -> None:
    rows = stages(result)
    test = next(iter(rows.values()))
    measures = (*MEASURES, "NDCG@10") if result.protocol == "leave-one-out" else MEASURES
    print_table(
        ["model", *measures],
        ([name, *map(scores.get, measures)] for name, scores in (rows | result.baselines).items()),
        f"Test, {result.protocol} protocol, {test['targets']:,} targets, in percent",
    )
    ranges = [
        f"{name} {test[name]:.2f} ({interval['low']:.1f} to {interval['high']:.1f})"
        for name, interval in test["intervals"].items()
        if name in ("P@20", "MRR@20")
    ]
    print(f"\n{next(iter(rows))}, with 95% intervals: {', '.join(ranges)}")
    kinds = by_kind(test, ALL_KINDS)
    print_table(
        ["kind of target", "targets", *MEASURES],
        ([label, *map(scores.get, ("targets", *MEASURES))] for label, scores in kinds.items()),
        f"\n{next(iter(rows))}, by kind of target",
    )
    for task, scores in result.tasks.items():
        print_table(
            ["list", *LIST_MEASURES],
            ([name, *map(each.get, LIST_MEASURES)] for name, each in scores["lists"].items()),
            "\n" + TASKS[task].format(**scores),
        )
