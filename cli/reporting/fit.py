"""A run's charts: its scores, its learning curves, and where it is right."""

import altair as alt
import polars as pl

from mgmi.cli.render.output import Table
from mgmi.cli.render.scores import KINDS, MEASURES, stages
from mgmi.cli.reporting.charts import BLUE, PALE, bars, measures, plot
from mgmi.cli.reporting.page import Card, Section
from mgmi.features.store.store import Store
from mgmi.model.evaluation.metrics import accuracy
from mgmi.model.experiments.results import Tested
from mgmi.model.runs.record import TEST_RANKS, Record, Run, Scores

PRICE_BANDS = 10


def fit_section(store: Store, run: Run) -> Section:
    record = run.record
    text = (
        f"The run {record.name}: {record.model} with the {record.recipe} recipe and seed "
        f"{record.seed}, fitted in {record.seconds:,.0f} s. P@20 is how often the next item is "
        "among the 20 recommended. MRR@20 also rewards a high place in that list."
    )
    cards = learning_curves(record)
    if not record.test or not record.test["targets"]:
        reason = "It learned from all the data" if record.all_data else "Test has no targets"
        return Section("The fit", f"{text} {reason}, so it has no test score.", cards)
    return Section("The fit", text, [*test_scores(record), *where_right(store, run), *cards])


def scores_table(name: str, scores: dict[str, Scores]) -> Table:
    columns = ("targets", *MEASURES)
    return Table([name, *columns], [(k, *map(each.get, columns)) for k, each in scores.items()])


def measured_on(record: Record) -> str:
    return f"{next(iter(stages(record)))}; test, {record.protocol} protocol."


def test_scores(record: Record) -> list[Card]:
    test, own = record.test or {}, stages(record)
    models = own | record.baselines
    kinds = {label: test[kind] for kind, label in KINDS.items() if test[kind]["targets"]}
    return [
        Card(
            "P@20 beside the simplest baselines",
            f"Percent of {test['targets']:,} targets; test, {record.protocol} protocol.",
            bars([(k, v["P@20"], BLUE if k in own else PALE) for k, v in models.items()], ".2f"),
            [scores_table("model", models)],
        ),
        Card(
            "P@20 by kind of target",
            measured_on(record),
            bars([(f"{k} ({v['targets']:,})", v["P@20"], BLUE) for k, v in kinds.items()], ".2f"),
            [scores_table("target item", kinds)],
        ),
    ]


def where_right(store: Store, run: Run) -> list[Card]:
    def card(name: str, bands: dict[str, Scores], axis: str, notes: list[str]) -> Card:
        bands = {label: scores for label, scores in bands.items() if scores["targets"]}
        chart, tables = measures(bands, axis), [scores_table(name, bands)]
        return Card(f"Accuracy by {name}", measured_on(run.record), chart, tables, notes)

    by_length = Tested.read(run, rerank=True).scores["by_length"]
    cards = [card("session length", by_length, "clicks before the target", [])]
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


def by_price_band(targets: pl.DataFrame) -> dict[str, Scores]:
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
    loss = plot({"epoch": number, "loss": epoch.loss} for number, epoch in epochs.items())
    cards = [
        Card(
            "Learning curve: training loss",
            f"The mean of each epoch, at {record.train_targets_per_second:,.0f} targets a second.",
            loss.mark_line(color=BLUE, point={"color": BLUE, "size": 45}).encode(
                alt.X("epoch:O").axis(labelOverlap=True), alt.Y("loss:Q").scale(zero=False)
            ),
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
        tables = [scores_table("epoch", valid)]
        cards.append(Card("Learning curve: validation", caption, measures(valid, "epoch"), tables))
    return cards
