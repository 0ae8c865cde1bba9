"""The commands of docs/daily.md run as written, in their order."""

import configparser
import json
import shlex
from pathlib import Path

import polars as pl
from markdown_it import MarkdownIt

import mgmi

PAGE = Path(__file__).parents[2] / "docs" / "daily.md"


def commands(block):
    if block.info == "ini":
        configparser.ConfigParser(strict=False).read_string(block.content)
        lines = [line for line in block.content.splitlines() if line.startswith("ExecStart=")]
        return [line.rpartition("/bin/")[2] for line in lines]
    if block.info == "crontab":
        return block.content.split("&&")[1:]
    return block.content.splitlines()


def test_the_pages_commands(tea, command):
    Path("exports").mkdir()
    tea.days(0, 1).write_csv("history.csv")
    tea.catalog.write_csv("products.csv")
    tea.catalog.with_columns(pl.col("title") + " new").write_csv("products-new.csv")
    for number, name in enumerate(["monday", "tuesday", "wednesday"], 1):
        tea.days(number, number + 1).write_csv(f"exports/{name}.csv")
    printed = []
    for block in MarkdownIt().parse(PAGE.read_text("utf-8").partition("## Measured")[0]):
        if block.info == "python":
            exec(block.content, {})
        elif block.type == "fence":
            for program, *words in (shlex.split(line, comments=True) for line in commands(block)):
                assert program == "mgmi"
                hurry = ["--epochs", 1, "--set", "dim=8", "--set", "min_steps=5"]
                printed.append(command(*words, *hurry * (words[0] == "fit")).out)
    said = "".join(printed)
    assert "A whole fit is worthwhile" in said and "Nothing was changed" in said
    days = json.loads(command("info", "out", "--json").out)["daily"]
    assert [day["day"] for day in days] == ["2024-03-04", "2024-03-05", "2024-03-06"]
    assert "buyer-007" in tea.days(0, 4)["user_id"]
    assert "buyer-007" not in mgmi.Recommender.load("out").user_ids
    page = mgmi.write_report("out").read_text("utf-8")
    assert "Day by day" in page and f"{days[-1]['p20']:.2f}" in page
