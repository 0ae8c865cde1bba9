"""The manual's commands run as written, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
from markdown_it import MarkdownIt

from mgmi.features import Store

ROOT = Path(__file__).parents[1]
README, TUTORIAL = ROOT / "README.md", ROOT / "docs" / "tutorial.md"
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data/*.md")]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page, language):
    return [each.content for each in tokens(page) if each.type == "fence" and each.info == language]


def commands(page, language):
    lines = "".join(blocks(page, language)).splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    titles = [found[n + 1].content for n, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links(page):
    inline = [child for each in tokens(page) for child in each.children or []]
    addresses = [each.attrs.get("href") or each.attrs.get("src") for each in inline]
    return [address for address in addresses if address and "://" not in address]


@pytest.mark.slow
def test_the_readmes_commands(command):
    ours = [words[1:] for words in commands(README, "sh") if words[0] == "mgmi"]
    printed = {words[0]: command(*words) for words in ours}
    assert "train" in printed["sql"].out and "P@20" in printed["fit"].out
    assert re.search(r"^ *20 +\d{7} ", printed["recommend"].out, re.MULTILINE)
    assert "Skipped" not in printed["recommend"].err


def test_the_readmes_command_for_an_export(command):
    log = pl.read_csv(ROOT / "data" / "events" / "log.csv", infer_schema=False)
    log.select(visit="session_id", sku="item_id", created="time").write_csv("clicks.csv")
    [words] = [words[1:] for words in commands(README, "text") if words[1:3] == ["etl", "events"]]
    command(*words)
    assert set(Store.open("out").items["item_id"]) == set(log["item_id"])


def test_the_tutorials_commands(command):
    shutil.copytree(ROOT / "data", "data")
    printed = {}
    for program, *words in commands(TUTORIAL, "sh"):
        assert program == "mgmi"
        printed[words[0]] = command(*words)
    assert "There are no intervals" in printed["compare"].out
    recommended = re.findall(r"^ *\d +(\d{3}) ", printed["recommend"].out, re.MULTILINE)
    assert len(set(recommended) - {"001", "002"}) == 5


def test_the_tutorials_python(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data")
    exec("".join(blocks(TUTORIAL, "python")), {})
    assert capsys.readouterr().out.count("'item_id'") == 5


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in links(page) if not resolves(link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(README)}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def test_the_manual_names_files_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    elsewhere = "".join(page.read_text("utf-8") for page in PAGES)
    folders = ["api", "cli", "etl", "features", "model", "tests"]
    paths = [f"/{path.relative_to(ROOT)}" for name in folders for path in (ROOT / name).rglob("*")]
    named = re.findall(r"`([a-z_/]+(?:\.pyi?|(?<=\w/)))`", text)
    named += re.findall(r"\b(?:\w+/)+[a-z_]+\.py\b", elsewhere)
    nested = {name.rstrip("/") for name in named if not (ROOT / name).exists()}
    assert len(named) > 20
    assert [name for name in nested if not any(path.endswith(f"/{name}") for path in paths)] == []
