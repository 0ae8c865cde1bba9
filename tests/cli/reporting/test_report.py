import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from mgmi import etl
from mgmi.cli.reporting.baselines import lead_sentence
from mgmi.cli.reporting.charts import BLUE, Estimate, bars, intervals, measures, svg
from mgmi.cli.reporting.examples import example
from mgmi.cli.reporting.fit import by_price_band
from mgmi.cli.reporting.page import Card, Page, Section
from mgmi.cli.reporting.writing import store_page, write_report
from mgmi.features import Store
from mgmi.model import compare, fit
from mgmi.model.serving.recommender import Recommendations

CARDS = """[...document.querySelectorAll('article')].map(card => ({
    title: card.querySelector('h3').textContent,
    text: card.textContent,
    chart: [...card.querySelectorAll('svg')].map(chart => chart.textContent).join(),
    marks: [...card.querySelectorAll('svg .role-mark > *')]
        .filter(mark => mark.getBoundingClientRect().width + mark.getBoundingClientRect().height)
        .length,
}))"""


ILLEGIBLE = """(() => {
    document.querySelectorAll('details').forEach(each => each.open = true);
    const faults = [], box = each => each.getBoundingClientRect();
    for (const each of document.querySelectorAll('html, .scroll'))
        if (each.scrollWidth > each.clientWidth) faults.push(`too wide: ${each.innerText}`);
    for (const chart of document.querySelectorAll('svg')) {
        const frame = box(chart), scale = frame.width / chart.viewBox.baseVal.width;
        const texts = [...chart.querySelectorAll('text')]
            .filter(text => box(text).width && getComputedStyle(text).opacity > 0);
        texts.forEach((text, at) => {
            const a = box(text), said = text.textContent;
            if (parseFloat(getComputedStyle(text).fontSize) * scale < 11)
                faults.push(`too small: ${said}`);
            if (a.left < frame.left - 2 || a.right > frame.right + 2)
                faults.push(`cut off: ${said}`);
            for (const other of texts.slice(0, at)) {
                const b = box(other);
                if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
                    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2)
                    faults.push(`collide: ${said}, ${other.textContent}`);
            }
        });
    }
    return faults;
})()"""


PHONE, DESKTOP = 360, 1280


@contextmanager
def screen(browser, width):
    def emulate(command, **params):
        browser.call("/goog/cdp/execute", cmd=f"Emulation.{command}", params=params)

    emulate("setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=True)
    try:
        assert browser.value("document.documentElement.clientWidth") == width
        yield
    finally:
        emulate("clearDeviceMetricsOverride")


def illegible(browser):
    """What cannot be read in the open page, on a phone or on a desktop."""
    faults = []
    for width in (PHONE, DESKTOP):
        with screen(browser, width):
            faults += [f"{width} px, {fault}" for fault in browser.value(ILLEGIBLE)]
    return faults


def page_of(folder, *cards):
    page = Page("a", "b", {}, [Section("c", "d", cards)])
    (folder / "page.html").write_text(page.html(), encoding="utf-8")
    return folder / "page.html"


def cards_of(browser, report):
    """The cards as the browser draws them: legibly, with nothing fetched, run or complained of."""
    browser.open(url := Path(report).resolve().as_uri())
    assert browser.complaints() == [] and browser.requests() == [url]
    assert browser.value("document.querySelectorAll('script, img, b').length") == 0
    assert illegible(browser) == []
    with screen(browser, DESKTOP):
        return {card["title"]: card for card in browser.value(CARDS)}


def test_the_browser_notices_errors_and_requests(browser, tmp_path):
    (tmp_path / "page.html").write_text("<img src=missing.png><script>missing()</script>")
    browser.open((tmp_path / "page.html").as_uri())
    assert len(browser.complaints()) == 2 and len(browser.requests()) == 2


def test_the_browser_notices_illegible_text(browser, tmp_path):
    (tmp_path / "page.html").write_text(
        '<meta name="viewport" content="width=device-width">'
        '<svg viewBox="0 0 1000 50"><text y="20">one</text><text y="22">two</text>'
        '<text x="990" y="20">three</text></svg>'
        '<div class="scroll" style="overflow: auto"><p style="width: 400px">MRR</p></div>'
    )
    browser.open((tmp_path / "page.html").as_uri())
    found = {"too small: one", "collide: two, one", "cut off: three", "too wide: MRR"}
    assert {f"360 px, {fault}" for fault in found} <= set(illegible(browser))


def test_close_values_and_long_labels_stay_apart(browser, tmp_path):
    def line(values):
        return measures({str(n): {"P@20": v, "MRR@20": v} for n, v in enumerate(values)}, "epoch")

    long = "dropped: past the end of its session's period"
    charts = [line([100] * 8), line([0, 99.9] * 5 + [100]), line([0] * 40)]
    charts.append(bars([(long, 123_456_789, BLUE), ("名" * 80, 0, BLUE)], "{:,}"))
    charts.append(intervals("P@20", [Estimate(long, 99.5, 10.25, BLUE), Estimate("b", 0, 0, BLUE)]))
    cards = cards_of(
        browser, page_of(tmp_path, *(Card(str(n), "", [c]) for n, c in enumerate(charts)))
    )
    assert all(word in cards[title]["chart"] for title in "34" for word in long.split())


def test_a_late_hit_has_its_row_and_a_miss_is_not_green(browser, shop, tmp_path):
    ids = shop.items["item_id"].to_list()
    best = Recommendations({"item_id": item} for item in ids[:20])
    best.popular = False
    recommender = SimpleNamespace(recommend=lambda *_, **__: best)
    hit, miss = (example(shop, recommender, [ids[30], ids[at]], at) for at in (11, 20))
    cards = cards_of(browser, page_of(tmp_path, hit, miss))
    assert "rank 12" in cards["Session 11"]["text"] and "Miss" in cards["Session 20"]["text"]
    marked = browser.value(r"""[...document.querySelectorAll('.marked')].map(row => {
        const [red, green] = getComputedStyle(row).backgroundColor.match(/\d+/g).map(Number);
        return [row.cells[0].innerText, row.cells[1].innerText, green > red];
    })""")
    assert marked == [["next", ids[11], True], ["12", ids[11], True], ["next", ids[20], False]]


@pytest.mark.parametrize(
    ("score", "targets", "words"),
    [
        (43.34, 500, "11.3 points ahead of the best of s-pop and sknn:"),
        (30, 500, "2.0 points behind the best of"),
        (32.04, 500, "level with the best of"),
        (37.5, 500, "against 32.0% for sknn. On so few"),  # z = 1.83
        (None, 0, "no score for new items"),
    ],
)
def test_the_opening_sentence_counts_only_new_items(score, targets, words):
    baselines = {
        "s-pop": {"P@20": 90, "new": {"P@20": 18}},
        "sknn": {"P@20": 60, "new": {"P@20": 32}},
    }
    assert words in lead_sentence("mgmi", {"new": {"P@20": score, "targets": targets}}, baselines)


def test_a_clear_lead_has_no_warning():
    test, baseline = {"new": {"P@20": 38.5, "targets": 500}}, {"new": {"P@20": 32}}  # z = 2.15
    assert lead_sentence("mgmi", test, {"sknn": baseline}).endswith("32.0% for sknn.")


def test_a_lead_over_popularity_alone_says_so():
    test, baseline = {"new": {"P@20": 60, "targets": 500}}, {"new": {"P@20": 32}}
    sentence = lead_sentence("mgmi", test, {"pop": baseline, "s-pop": baseline})
    assert "the best of pop and s-pop" in sentence and "Popularity is easy to beat" in sentence


def test_orders_are_reported_as_baskets_and_customers(browser, tmp_path):
    """Each customer keeps to their own items, which popularity cannot know."""
    rows = [
        (
            order,
            order % 6,
            order % 6 * 8 + (order + line) % 8,
            f"2024-03-01 {order // 4:02}:{order % 4}5",
        )
        for order in range(90)
        for line in range(5)
    ]
    log = pl.DataFrame(rows, ["session_id", "user_id", "item_id", "time"], orient="row")
    store = etl.build("events", log, tmp_path / "out")
    tasks = fit(store, "pop", rerank=False).record.tasks
    cards = cards_of(browser, write_report(store))
    titles = {"rest_of_basket": "The rest of a basket", "next_session": "A customer's next order"}
    findings = browser.value("[...document.querySelectorAll('#summary p')].map(p => p.innerText)")
    for (task, title), finding in zip(titles.items(), findings, strict=True):
        precision = {name: each["precision@10"] for name, each in tasks[task]["lists"].items()}
        drawn = cards[title]["chart"]
        assert all(name in drawn and f"{value:.2f}%" in drawn for name, value in precision.items())
        assert "points behind" in finding and "own most-bought and bestsellers" in finding
        assert f"{precision['pop']:.1f}% of its 10" in finding
        assert f"against {max(precision.values()):.1f}%" in finding
    assert "returning customers (36)" in cards["P@20 by kind of customer"]["chart"]
    assert "held out" in cards["Basket 1"]["text"]
    assert not re.search("click before|last click|next item|in the session", str(cards))


def test_a_browser_draws_every_chart(command, browser, shop, recommender):
    shutil.copytree(shop.path, "out")
    models = compare("out", ["pop", "s-pop", "sknn"])
    sweep = compare("out", ["sknn"], sweep=("neighbours", [50, 5]))
    small = {"dim": 4, "min_steps": 1, "catch_up_epochs": 0}
    ablation = compare("out", ablate="stamp", epochs=1, settings=small)
    cards = cards_of(browser, command("report", "out").out.strip())

    prices = [title for title in cards if title.startswith("Prices in category </svg><img src=x>")]
    charts = ["The ledger", "Session lengths", *prices, models.title, sweep.title, ablation.title]
    charts += ["Learning curve: training loss", "Learning curve: validation"]
    charts += ["Accuracy by session length", "Accuracy by price level"]
    assert len(prices) == 2 and all(cards[title]["marks"] > 2 for title in charts)
    assert not any(word in card["text"] for card in cards.values() for word in ("NaN", "undefined"))
    assert f"{shop.manifest.counts.splits['train'].events:,}" in cards["The ledger"]["chart"]
    for result in [*models.results, *ablation.results]:
        drawn = cards[models.title]["chart"] + cards[ablation.title]["chart"]
        assert result.label in drawn and f"{result.test['MRR@20']:.2f}" in drawn
    test = recommender.run.record.test
    assert "mgmi, re-ranked" in cards[models.title]["chart"]
    assert f"{test['MRR@20']:.2f} ±" in cards[models.title]["chart"]
    assert "this run" not in cards[ablation.title]["text"]
    best = max(result.test["new"]["P@20"] for result in models.results)
    summary = browser.value("document.querySelector('#summary').innerText")
    assert f"{test['new']['P@20']:.1f}% of the time, against {best:.1f}% for sknn" in summary
    terms = browser.value("[...document.querySelectorAll('.terms dt')].map(dt => dt.innerText)")
    assert {"target:", "pop:", "s-pop:", "sknn:"} <= set(terms)
    assert cards[sweep.title]["chart"].count("550") == 1
    assert "<script>alert(1)</script>" in cards["Session 1"]["text"]


def test_the_figures_equal_plain_sql(shop, recommender):
    page = store_page(shop, None, None)
    cards = {card.title: card for section in page.sections for card in section.cards}
    ranks = f"read_parquet('{recommender.run.path}/test_ranks.parquet')"
    expected = shop.sql(
        "SELECT price_level::VARCHAR, count(*), 100 * count_if(rank <= 20) / count(*) "
        f"FROM {ranks} JOIN events USING (session_num, position) GROUP BY 1 ORDER BY 1"
    )
    rows = cards["Accuracy by price level"].tables[0].rows
    assert [(row[0], row[1], pytest.approx(row[4])) for row in rows] == expected.rows()
    lengths = dict(cards["Session lengths"].tables[0].rows)
    assert lengths["3"] == (shop.sessions["length"] == 3).sum()
    assert sum(lengths.values()) == len(shop.sessions)
    assert not any(name in page.html() for name in shop.sessions["session_id"][-1:])


def test_many_price_levels_are_drawn_in_bands():
    bands = by_price_band(pl.DataFrame({"price_level": [0, 9, 10, 99], "rank": [1, None, 2, 30]}))
    assert list(bands)[::9] == ["0-9", "90-99"]
    assert [bands[name]["MRR@20"] for name in ("0-9", "10-19", "90-99")] == [50, 50, 0]


def test_a_tiny_store_before_and_after_a_fit_and_a_rebuild(command):
    def report(*flags):
        return Path(command("report", "out", *flags).out.strip()).read_text(encoding="utf-8")

    log = pl.DataFrame({"session_id": [n // 2 for n in range(40)], "item_id": [1, 2, 3, 4] * 10})
    etl.build("events", log, "out")
    assert "No run has been fitted" in report() and "no prices" in report()
    fit("out", "pop", all_data=True)
    assert "no test score" in report("--run=pop", "--output=pages/a.html")
    compared = compare("out", ["pop", "s-pop"])
    page = store_page(Store.open("out"), compared.results[0].runs[0], None)
    drawn = svg(page.sections[1].cards[0].charts[0])
    assert drawn.count("pop") == 2 and drawn.count("(this run)") == 1
    etl.build("events", log.head(30), "out", overwrite=True)
    assert "No run has been fitted" in report() and "earlier build of the store: 1" in report()
    assert 'no run "pop"' in command("report", "out", "--run=pop", code=2).err
    assert 'no category "x"' in command("report", "out", "--category=x", code=2).err
    assert ".html" in command("report", "out", "--output=out/manifest.json", code=2).err


def test_a_tag_folder_shows_its_communities(command, browser):
    rows = [
        (f"fan{user}", f"{genre}{item}", f"{genre} {word}")
        for user, genre in enumerate(["<script>", "folk"] * 3)
        for item in range(user, user + 6)
        for word in ("old", "new")
    ]
    pl.DataFrame(rows, ["user", "item", "tag"], orient="row").write_csv("rows.csv")
    command("tags", "fit", "rows.csv", "out")
    drawn = cards_of(browser, write_report("out"))["The map of communities"]
    assert drawn["marks"] == 6 and "<script> old" in drawn["chart"] and "folk new" in drawn["chart"]
