"""Choosing what a report shows, and writing it."""

from os import PathLike
from pathlib import Path

from mgmi.cli.reporting.baselines import baseline_scores, lead_sentence
from mgmi.cli.reporting.charts import MEASURES
from mgmi.cli.reporting.compared import comparisons_section
from mgmi.cli.reporting.daily import daily_section
from mgmi.cli.reporting.data import data_section
from mgmi.cli.reporting.page import Page, Section
from mgmi.cli.reporting.tags import tag_page
from mgmi.cli.reporting.tasks import task_sentence, tasks_section
from mgmi.features.errors import InputError
from mgmi.features.io.guard import new_output, reading
from mgmi.features.store.store import Store
from mgmi.features.tag_store import TagStore
from mgmi.model.evaluation.metrics import selection_metric
from mgmi.model.experiments.comparison import saved_comparisons
from mgmi.model.runs.daily import shown_days
from mgmi.model.runs.record import Run, finished_runs


def write_report(
    out: str | PathLike[str],
    output: str | PathLike[str] | None = None,
    *,
    run: str | None = None,
    category: str | None = None,
) -> Path:
    """Write the report of a store or a tag folder as one HTML file.

    Args:
        out: The store, or the tag folder.
        output: The file to write or replace, ending in `.html`. By default `out`/report.html.
        run: The name of the run under `out`/runs to show. By default the latest fit that has a
            test score, or else the latest fit or update, or else the compared run that is best on
                validation.
        category: The id of the category whose prices are drawn. By default the two largest.

    Returns:
        The path of the file written.

    Raises:
        InputError: `output` does not end in `.html`, or `out` has no such run or category.
    """
    output = Path(output) if output else Path(out, "report.html")
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output} would hold a web page. End its name in .html.")
    if not TagStore.is_at(out):
        page = store_page(Store.open(out), run, category)
        if days := shown_days(Path(out)):
            page.sections.insert(0, daily_section(days))
    elif run or category:
        raise InputError(f"{out} is a tag folder, which has no runs and no categories to choose.")
    else:
        page = tag_page(TagStore.open(out))
    html = page.html()
    with reading(out), new_output(output) as draft:
        draft.write_text(html, encoding="utf-8")
    return output


def store_page(store: Store, run_name: str | None, category: str | None) -> Page:
    manifest, counts, run = store.manifest, store.manifest.counts, run_to_show(store, run_name)
    page = Page(
        store.path.resolve().name,
        f"Source: {manifest.source}. Protocol: {manifest.protocol}.",
        {
            "events": counts.events,
            "orders" if manifest.baskets else "sessions": counts.sessions,
            "items": counts.items,
        },
    )
    data, saved = data_section(store, category), saved_comparisons(store.path)
    compared = [each for each in saved if each.fingerprint == manifest.fingerprint]
    outdated = len(saved) - len(compared)
    if run is None:
        text = "No run has been fitted on this build of the store. Run mgmi fit, and report again."
        page.sections = [data, Section("The fit", text), comparisons_section(compared, outdated)]
        return page
    from mgmi.cli.reporting.examples import examples_section  # Only these need torch.
    from mgmi.cli.reporting.fit import as_result, fit_section

    baselines, fitted = baseline_scores(run.record, compared), None
    if (test := run.record.test) and test["targets"]:
        page.summary = [task_sentence(run.record, task) for task in run.record.tasks]
        if basket := run.record.tasks.get("rest_of_basket"):
            precision = basket["lists"][run.record.model]["precision@10"]
            page.figures["precision@10, rest of a basket"] = f"{precision:.2f}%"
        else:
            page.summary.insert(0, lead_sentence(run.record.model, test, baselines))
            page.figures |= {f"{k}, all targets": f"{test[k]:.2f}%" for k in MEASURES}
        fitted = as_result(store, run) if compared else None
    page.sections = [
        fit_section(store, run, baselines),
        comparisons_section(compared, outdated, fitted),
        examples_section(store, run),
        data,
    ]
    if run.record.tasks:
        page.sections.insert(0 if run.record.baskets else 1, tasks_section(run.record))
    return page


def run_to_show(store: Store, name: str | None) -> Run | None:
    """Return the run that `write_report` describes, or None if this build has no run."""
    runs = [
        run
        for run in finished_runs(store.path)
        if store.has_data_of(run.record.fingerprint, run.record.price_levels)
    ]
    if name is not None:
        if named := [run for run in runs if run.path.name == Path(name).name]:
            return named[0]
        others = ", ".join(run.path.name for run in runs[-20:]) or "none"
        raise InputError(
            f'no run "{name}" was fitted on this build of {store.path}. Runs: {others}.'
        )
    fits = [run for run in runs if run.record.made_by != "compare"]
    if fits:
        return ([run for run in fits if run.record.test] or fits)[-1]
    return max(runs, key=lambda run: selection_metric(run.record.valid), default=None)
