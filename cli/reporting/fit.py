"""A run's charts: its scores, its learning curves, and where it is right."""

from collections.abc import Mapping

import altair as alt
import polars as pl

from mgmi.cli.render.output import Table
from mgmi.cli.render.scores import KINDS, MEASURES, by_kind, stages
from mgmi.cli.reporting.baselines import BASELINES
from mgmi.cli.reporting.charts import BLUE, PALE, bars, measures, plot
from mgmi.cli.reporting.page import Card, Section
from mgmi.features.store.store import Store
from mgmi.model.evaluation.metrics import accuracy
from mgmi.model.experiments.comparison import Result
from mgmi.model.experiments.results import RunResult, summarise
from mgmi.model.experiments.variants import Variant
from mgmi.model.runs.record import TEST_RANKS, Record, Run
from mgmi.model.runs.scores import Accuracy, Scores, TargetKind

PRICE_BANDS = 10
TERMS = {
    "target": "A click that the model must predict from the earlier ones of its session.",
    "P@20": "How often the target is among the 20 items recommended.",
    "MRR@20": "Like P@20, but a hit counts 1 at rank 1, 1/2 at rank 2, and so on.",
}
BASKET_TERMS = {
    "target": "One item of a basket, to be predicted from a random part of the others.",
    "pop": "Recommends the most ordered items of all time to everyone.",
    "s-pop": "The same as pop here, as a basket's own items are never recommended.",
}
TARGETS: dict[TargetKind, str] = {
    "repeat": KINDS["repeat"],
    "repeat_of_last": "of those, the very last click",
    "repeat_of_earlier": "of those, an earlier click",
    **KINDS,
}
VISITORS: dict[TargetKind, str] = {
    "returning_visitors": "returning customers",
    "new_to_visitor": "returning, items new to them",
    "new_visitors": "new and anonymous customers",
}
RERANKED = {"re-ranked": "A second model has put the first one's best items in a better order."}


def fit_section(store: Store, run: Run, baselines: dict[str, Scores]) -> Section:
    record = run.record
    text = (
        f"The run {record.name}: {record.model} with the {record.recipe} recipe and seed "
        f"{record.seed}, fitted in {record.seconds:,.0f} s."
    )
    if record.origin:
        text = (
            f"The run {record.name}: {record.model}, which updates have made from the fit "
            f"{record.origin.fit}. It has no test score: each next day is its test."
        )
        return Section("The fit", text, terms=TERMS)
    cards = learning_curves(record)
    if not record.test or not record.test["targets"]:
        reason = "It learned from all the data" if record.all_data else "Test has no targets"
        return Section("The fit", f"{text} {reason}, so it has no test score.", cards, TERMS)
    terms = TERMS | {k: v for k, v in BASELINES.items() if k in baselines or k == record.model}
    if record.baskets:
        terms = {term: BASKET_TERMS.get(term, meaning) for term, meaning in terms.items()}
    return Section(
        "The fit",
        f"{text} It is tested on sessions that it did not learn from.",
        [*test_scores(record, baselines), *where_right(store, run), *cards],
        terms | RERANKED if record.reranked else terms,
    )


def as_result(store: Store, run: Run) -> Result:
    """Return a tested run as a comparison would hold it, with its intervals."""
    variant = Variant(f"{next(iter(stages(run.record)))} (this run)", {}, [run.record.plan])
    results, _ = summarise("models", store.manifest, [(variant, [run])], rerank=True)
    return results[0]


def scores_table(name: str, scores: Mapping[str, Accuracy]) -> Table:
    columns = ("targets", *MEASURES)
    return Table([name, *columns], [(k, *map(each.get, columns)) for k, each in scores.items()])


def measured_on(record: Record) -> str:
    return f"{next(iter(stages(record)))}; test, {record.protocol} protocol."


def test_scores(record: Record, baselines: dict[str, Scores]) -> list[Card]:
    own = stages(record)
    test = next(iter(own.values()))

    def card(title: str, scope: str, models: Mapping[str, Accuracy]) -> Card:
        rows = [(k, v["P@20"], BLUE if k in own else PALE) for k, v in models.items()]
        rows.sort(key=lambda row: -row[1])
        count = next(iter(models.values()))["targets"]
        caption = f"{count:,} targets, {scope}; test, {record.protocol} protocol."
        return Card(title, caption, [bars(rows, "{:.2f}%")], [scores_table("model", models)])

    models, cards = own | baselines, []
    if test["new"]["targets"] and not record.baskets:
        new = {name: scores["new"] for name, scores in models.items()}
        cards.append(card("P@20 on items new to the session", "without repeats", new))
    scope = "one item of a basket at a time" if record.baskets else "repeats included"
    cards.append(card("P@20 on all targets", scope, models))
    # In a basket every target is new, so its kinds would say nothing.
    for name, labels in {"target": {} if record.baskets else TARGETS, "customer": VISITORS}.items():
        if kinds := by_kind(test, labels):
            rows = [(f"{k} ({v['targets']:,})", v["P@20"], BLUE) for k, v in kinds.items()]
            charts, tables = [bars(rows, "{:.2f}%")], [scores_table(name, kinds)]
            caption = f"{measured_on(record)} The brackets count targets."
            cards.append(Card(f"P@20 by kind of {name}", caption, charts, tables))
    return cards


def where_right(store: Store, run: Run) -> list[Card]:
    def card(name: str, bands: dict[str, Accuracy], axis: str, notes: list[str]) -> Card:
        bands = {label: scores for label, scores in bands.items() if scores["targets"]}
        chart, tables = measures(bands, axis), [scores_table(name, bands)]
        return Card(f"Accuracy by {name}", measured_on(run.record), [chart], tables, notes)

    by_length = RunResult.read(run, rerank=True).scores["by_length"]
    cards = [
        card("the size of the cart", by_length, "items given", [])
        if run.record.baskets
        else card("session length", by_length, "clicks before the target", [])
    ]
    ranks = pl.read_parquet(run.read(TEST_RANKS))
    levels = store.sql(
        "SELECT session_num, position, price_level FROM events WHERE price_level IS NOT NULL "
        f"AND session_num >= {store.split_range('test').start}"
    )
    priced = ranks.join(levels, on=["session_num", "position"])
    if len(priced):
        unknown = len(ranks) - len(priced)
        notes = [f"Targets with no price, and not drawn: {unknown:,}."] if unknown else []
        axis = "the target's price level, from cheap to dear"
        cards.append(card("price level", by_price_band(priced), axis, notes))
    return cards


def by_price_band(targets: pl.DataFrame) -> dict[str, Accuracy]:
    levels, ranks = targets["price_level"].to_numpy(), targets["rank"].fill_null(0).to_numpy()
    top, bands = int(levels.max()), {}
    size = top // PRICE_BANDS + 1
    for first in range(0, top + 1, size):
        last = min(first + size - 1, top)
        label = f"{first}-{last}" if last > first else f"{first}"
        bands[label] = accuracy(ranks[(first <= levels) & (levels <= last)])
    return bands


def learning_curves(record: Record) -> list[Card]:
    epochs = dict(enumerate(record.epochs, 1))
    if not epochs:
        return []
    losses = plot({"epoch": number, "loss": epoch.loss} for number, epoch in epochs.items())
    line = losses.mark_line(color=BLUE, point={"color": BLUE, "size": 40}).encode(
        alt.X("epoch:O").axis(labelOverlap=True), alt.Y("loss:Q").scale(zero=False)
    )
    cards = [
        Card(
            "Learning curve: training loss",
            f"The mean of each epoch, at {record.train_targets_per_second:,.0f} targets a second.",
            [line],
            [
                Table(
                    ["epoch", "loss", "seconds"],
                    [(n, e.loss, e.seconds) for n, e in epochs.items()],
                )
            ],
        )
    ]
    if valid := {str(n): epoch.valid for n, epoch in epochs.items() if epoch.valid["targets"]}:
        caption = (
            f"The network alone, {record.protocol} protocol. Epoch {record.best_epoch} is kept."
        )
        charts, tables = [measures(valid, "epoch")], [scores_table("epoch", valid)]
        cards.append(Card("Learning curve: validation", caption, charts, tables))
    return cards
