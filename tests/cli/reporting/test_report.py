import shutil
from pathlib import Path

import polars as pl
import pytest

from mgmi import etl
from mgmi.cli.reporting.fit import by_price_band
from mgmi.cli.reporting.writing import store_page, write_report
from mgmi.model import compare, fit

CARDS = """[...document.querySelectorAll('article')].map(card => ({
    title: card.querySelector('h3').textContent,
    text: card.textContent,
    chart: card.querySelector('svg')?.textContent,
    marks: [...card.querySelectorAll('svg .role-mark > *')]
        .filter(mark => mark.getBoundingClientRect().width + mark.getBoundingClientRect().height)
        .length,
}))"""


def cards_of(browser, report):
    """As the browser draws them, with nothing fetched, run or complained of."""
    browser.open(url := Path(report).resolve().as_uri())
    assert browser.complaints() == [] and browser.requests() == [url]
    assert browser.value("document.querySelectorAll('script, img, b').length") == 0
    return {card["title"]: card for card in browser.value(CARDS)}


def test_the_browser_notices_errors_and_requests(browser, tmp_path):
    (tmp_path / "page.html").write_text("<img src=missing.png><script>missing()</script>")
    browser.open((tmp_path / "page.html").as_uri())
    assert len(browser.complaints()) == 2 and len(browser.requests()) == 2


def test_a_browser_draws_every_chart(command, browser, shop):
    shutil.copytree(shop.path, "out")
    models = compare("out", ["pop", "s-pop"])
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
    compare("out", ["pop", "s-pop"])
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
