"""How a run stands against the simple baselines: the sentence that opens the report."""

from collections.abc import Sequence
from math import sqrt

from mgmi.model.experiments.comparison import Comparison
from mgmi.model.runs.record import Record
from mgmi.model.runs.scores import Scores

BASELINES = {
    "pop": "Recommends the most clicked items to everyone.",
    "s-pop": "Recommends the session's own items, then the most clicked.",
    "sknn": "Recommends the items of the most similar past sessions.",
    "stan": "Like sknn, but favours recent clicks and recent sessions.",
}
"""The models that only count and match clicks, each with what it does."""
BY_CHANCE = " On so few such {} ({:,}), the difference may be chance."


def baseline_scores(record: Record, comparisons: Sequence[Comparison]) -> dict[str, Scores]:
    """Return the test scores of the run's own baselines, and of those compared on its store.

    Where a baseline was compared more than once, the latest comparison counts.
    """
    compared = {
        result.model: result.test
        for comparison in comparisons
        if comparison.kind == "models"
        for result in comparison.results
        if result.model in BASELINES and not result.reranked_runs
    }
    found = compared | record.baselines
    return {name: found[name] for name in BASELINES if name in found and name != record.model}


def lead_sentence(model: str, test: Scores, baselines: dict[str, Scores]) -> str:
    """Say how far the model is ahead of the best baseline, or behind, on items new to a session."""
    new = test["new"]
    if not new["targets"]:
        return "Every test target was already in its session, so there is no score for new items."
    best = max(baselines, key=lambda name: baselines[name]["new"]["P@20"])
    # Rounded first, so that the reader's own subtraction gives the same lead.
    ours, theirs = round(new["P@20"], 1), round(baselines[best]["new"]["P@20"], 1)
    rivals = f"the best of {listed([*baselines])}" if len(baselines) > 1 else best
    sentence = (
        f"On items new to the session, {model} is {standing(ours, theirs)} {rivals}: its 20 "
        f"recommendations held the next item {ours:.1f}% of the time, against {theirs:.1f}% "
        f"for {best}."
    )
    if abs(ours - theirs) < rough_margin((ours + theirs) / 2, new["targets"]):
        sentence += BY_CHANCE.format("targets", new["targets"])
    if not baselines.keys() & {"sknn", "stan"}:
        sentence += ' Popularity is easy to beat: run "mgmi compare" for stronger baselines.'
    return sentence


def standing(ours: float, theirs: float) -> str:
    side = "ahead of" if ours > theirs else "behind"
    return "level with" if ours == theirs else f"{abs(ours - theirs):.1f} points {side}"


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}"


def rough_margin(percent: float, targets: int) -> float:
    """Return the 95% margin of the difference of two independent shares near `percent`.

    A paired interval would need the baselines' ranks, which a run does not keep.
    """
    return 1.96 * sqrt(2 * percent * (100 - percent) / targets)
