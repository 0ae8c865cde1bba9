"""The charts of saved comparisons: models, ablations and sweeps."""

from collections.abc import Sequence

from mgmi.cli.render.comparison_tables import MEASURES as ALL_MEASURES
from mgmi.cli.render.comparison_tables import name, remarks, tables_of, with_margin
from mgmi.cli.render.output import Table
from mgmi.cli.reporting.charts import MEASURES, MUTED, Estimate, intervals, measures
from mgmi.cli.reporting.page import Card, Section
from mgmi.model.evaluation.metrics import selection_metric
from mgmi.model.experiments.comparison import Comparison, Result
from mgmi.model.runs.scores import Measure

ORDER = ("models", "ablation", "additions", "sweep")


def comparisons_section(
    comparisons: Sequence[Comparison], outdated: int, fitted: Result | None = None
) -> Section:
    """Make a card for each comparison. `fitted`, the report's own run, joins those of models."""
    text = "From mgmi compare." if comparisons else "None yet. Run mgmi compare, and report again."
    if outdated:
        text += f" Left out, as they are of an earlier build of the store: {outdated}."
    cards = [
        sweep_card(each, each.swept)
        if each.swept
        else ranking_card(each, fitted if each.kind == "models" else None)
        for each in sorted(comparisons, key=lambda each: ORDER.index(each.kind))
    ]
    return Section("Comparisons", text, cards)


def sweep_card(comparison: Comparison, swept: str) -> Card:
    ordered = sorted(comparison.results, key=lambda result: result.changes[swept])
    chart = measures({str(result.changes[swept]): result.valid for result in ordered}, swept)
    caption = f"Validation; {comparison.protocol} protocol."
    tables, notes = tables_of(comparison), remarks(comparison)
    return Card(comparison.title, caption, [chart], tables, notes, wide=True)


def ranking_card(comparison: Comparison, fitted: Result | None) -> Card:
    rows = [(name(comparison, result), result) for result in comparison.results]
    tables, notes = tables_of(comparison), remarks(comparison)
    if fitted:
        # The comparison may have reused the run, which then has one row, not two.
        rows = [(label, each) for label, each in rows if runs_of(each) != runs_of(fitted)]
        rows.append((fitted.label, fitted))
        rows.sort(key=lambda row: -selection_metric(row[1].test))
        cells = [fitted.label, *(with_margin(fitted, measure) for measure in ALL_MEASURES)]
        title = f"This report's run: test, in percent ({comparison.protocol} protocol)"
        tables.insert(0, Table(["model", *ALL_MEASURES], [cells], title))
        notes[0] = f"The compared models: {notes[0]}"
        notes.insert(0, f"In colour is this report's run, {fitted.runs[0]}, on the same targets.")

    def estimates(measure: Measure, colour: str) -> list[Estimate]:
        return [
            Estimate(
                label,
                result.test[measure],
                result.margins.get(measure, 0),
                MUTED if fitted and result is not fitted else colour,
            )
            for label, result in rows
        ]

    charts = [intervals(f"{k} on all targets", estimates(k, v)) for k, v in MEASURES.items()]
    caption = "Test, with 95% intervals" if comparison.results[0].margins else "Test"
    caption += f"; {comparison.protocol} protocol."
    return Card(comparison.title, caption, charts, tables, notes, wide=True)


def runs_of(result: Result) -> tuple[list[str], int]:
    return result.runs, result.reranked_runs
