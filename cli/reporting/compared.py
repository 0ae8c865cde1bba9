"""The charts of saved comparisons: models, ablations and sweeps."""

from mgmi.cli.render.comparison_tables import name, remarks, tables_of
from mgmi.cli.reporting.charts import intervals, measures
from mgmi.cli.reporting.page import Card, Section
from mgmi.features.store.store import Store
from mgmi.model.experiments.comparison import Comparison, saved_comparisons

ORDER = ("models", "ablation", "additions", "sweep")


def comparisons_section(store: Store) -> Section:
    saved = saved_comparisons(store.path)
    current = [each for each in saved if each.fingerprint == store.manifest.fingerprint]
    current.sort(key=lambda each: ORDER.index(each.kind))
    text = "From mgmi compare." if current else "None yet. Run mgmi compare, and report again."
    if earlier := len(saved) - len(current):
        text += f" Left out, as they are of an earlier build of the store: {earlier}."
    return Section("Comparisons", text, [card(each) for each in current])


def card(comparison: Comparison) -> Card:
    results = comparison.results
    if swept := comparison.swept:
        ordered = sorted(results, key=lambda result: result.changes[swept])
        scores = {str(result.changes[swept]): result.valid for result in ordered}
        chart, caption = measures(scores, swept, 940), "Validation"
    else:
        rows = [(name(comparison, result), result.test, result.margins) for result in results]
        chart = intervals(rows)
        caption = "Test, with 95% intervals" if results[0].margins else "Test"
    caption += f"; {comparison.protocol} protocol."
    tables = tables_of(comparison)
    return Card(comparison.title, caption, chart, tables, remarks(comparison), wide=True)
