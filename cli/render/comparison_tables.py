"""A comparison laid out as tables for people, and as one wide CSV for programs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mgmi.cli.render.output import Table
from mgmi.cli.render.scores import KINDS
from mgmi.model.experiments.comparison import Comparison, Result
from mgmi.model.runs.scores import Measure

MEASURES: tuple[Measure, ...] = ("P@10", "MRR@10", "NDCG@10", "P@20", "MRR@20", "NDCG@20")
MAIN = ("P@20", "MRR@20")
RIVALS = {"models": "the best other model", "sweep": "the best other value on validation"}


def tables_of(comparison: Comparison) -> list[Table]:
    """Return the tables. Each names its split and protocol, so that it can be quoted alone."""
    results, first = comparison.results, comparison.results[0]
    of_models, tables = comparison.kind == "models", []

    def add(title: str, header: Sequence[str], cells: Callable[[Result], Sequence[object]]) -> None:
        rows = [[name(comparison, result), *row] for result in results if (row := cells(result))]
        if rows:
            title = f"{title} ({comparison.protocol} protocol)"
            tables.append(Table(["model" if of_models else "variant", *header], rows, title))

    add(
        f"{comparison.title}: test, {first.test['targets']:,} targets, in percent",
        MEASURES,
        lambda result: [with_margin(result, measure) for measure in MEASURES],
    )
    if not of_models:
        add(
            f"Validation, which gives the order, {first.valid['targets']:,} targets",
            MEASURES,
            lambda result: [result.valid[measure] for measure in MEASURES],
        )
    add(
        f"Test, paired against {RIVALS.get(comparison.kind, 'the full model')}, in points",
        MAIN,
        lambda result: differences(result, named=comparison.kind in RIVALS),
    )
    stated = [measure for measure in MEASURES if any(measure in each.published for each in results)]
    add(
        "Test, ours / the MGMI-CEHCN paper's",
        stated,
        lambda result: [beside_paper(result, measure) for measure in stated if result.published],
    )
    add(
        "Test P@20 / MRR@20 by kind of target, with their number",
        counted(by_kind(first)),
        lambda result: pairs(by_kind(result)),
    )
    add(
        "Test P@20 / MRR@20 by the clicks before the target, with the number of targets",
        counted(first.test["by_length"]),
        lambda result: pairs(result.test["by_length"]),
    )
    spread = MAIN if comparison.seeds > 1 else ()
    add(
        "Catalogue coverage on test, and fit time",
        [
            "coverage@10",
            "coverage@20",
            "fit seconds",
            *(f"{measure} seed sd" for measure in spread),
        ],
        lambda result: [
            *map(result.test.get, ("coverage@10", "coverage@20")),
            result.seconds,
            *map(result.seed_deviations.get, spread),
        ],
    )
    return tables


def remarks(comparison: Comparison) -> list[str]:
    """Return the comparison's setup, what it left out, and its notes."""
    terms = [f"{comparison.recipe.capitalize()} recipe"]
    terms += [f"{key}={value}" for key, value in comparison.settings.items()]
    terms.append("with re-rankers" if comparison.rerank else "without re-rankers")
    terms.append(f"mean of {comparison.seeds} seeds" if comparison.seeds > 1 else "one seed")
    lines = [", ".join(terms) + "."]
    if comparison.results[0].margins:
        sessions = comparison.test_sessions
        lines.append(f"± gives the 95% interval, from a bootstrap over {sessions:,} test sessions.")
        if comparison.seeds > 1:
            lines.append("The interval of a difference also holds the spread between seeds.")
    lines += [f"Not fitted: {label}, as {why}." for label, why in comparison.skipped.items()]
    return lines + comparison.notes


def name(comparison: Comparison, result: Result) -> str:
    if not comparison.rerank:
        return result.label
    states = {0: "not re-ranked", len(result.runs): "re-ranked"}
    return f"{result.label}, {states.get(result.reranked_runs, 'partly re-ranked')}"


def with_margin(result: Result, measure: Measure) -> str:
    margin = f" ±{result.margins[measure]:.2f}" if result.margins else ""
    return f"{result.test[measure]:5.2f}{margin}"


def differences(result: Result, named: bool) -> list[str]:
    return [
        f"{each.points:+.2f} ±{each.margin:.2f}{f' vs {each.against}' * named}: {each.verdict}"
        for measure, each in result.differences.items()
        if measure in MAIN
    ]


def beside_paper(result: Result, measure: Measure) -> str:
    theirs = result.published.get(measure)
    return f"{result.test[measure]:5.2f} / {'-' if theirs is None else f'{theirs:.2f}'}"


def by_kind(result: Result) -> dict[str, Any]:
    return {label: result.test[kind] for kind, label in KINDS.items()}


def counted(parts: Mapping[str, Any]) -> list[str]:
    return [f"{label} ({part['targets']:,})" for label, part in parts.items() if part["targets"]]


def pairs(parts: Mapping[str, Any]) -> list[str]:
    return [f"{p['P@20']:6.2f} / {p['MRR@20']:5.2f}" for p in parts.values() if p["targets"]]


def as_csv(comparison: Comparison) -> str:
    """Return a row for each result, with every figure unrounded."""
    import polars as pl

    from mgmi.features.io.table_writer import csv_text

    terms = comparison.model_dump(include={"source", "protocol", "recipe"})
    rows = []
    for result in comparison.results:
        values = result.model_dump(exclude={"test"}) | {"runs": " ".join(result.runs)}
        leading = {"label": result.label, "model": result.model, **terms, **result.test}
        rows.append(dict(flattened(leading | values)))
    return csv_text(pl.DataFrame(rows, infer_schema_length=None), header=True)


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
