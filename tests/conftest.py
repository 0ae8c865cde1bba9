import logging
import shutil
import sys

import pytest

from mgmi import etl
from mgmi.cli.main import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run mgmi in this process, in an empty folder. Returns its `out` and `err`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["mgmi", *map(str, arguments)])
        monkeypatch.setattr(logging.getLogger("mgmi"), "handlers", [])
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == code, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def sample_log(tmp_path_factory):
    return etl.sample(tmp_path_factory.mktemp("raw"))


@pytest.fixture(scope="session")
def sample_store(sample_log, tmp_path_factory):
    """The default `mgmi sample`, built. Shared: copy its folder before changing it."""
    return etl.build("cosmetics", sample_log, tmp_path_factory.mktemp("store") / "out")


@pytest.fixture
def out(sample_store, tmp_path):
    """A copy of that store, to change."""
    return shutil.copytree(sample_store.path, tmp_path / "out")


@pytest.fixture(scope="session")
def contents():
    """Reads all that a folder holds, to show that nothing in it has changed."""
    return lambda folder: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="session")
def shop(sample_store, tmp_path_factory):
    """A store with awkward ids, titles and categories, and one small re-ranked fit. Shared."""
    import polars as pl

    from mgmi.model import fit

    folder = tmp_path_factory.mktemp("shop")
    awkward = ["007", "7", "=1+1", "a,b|c", "é<b>"]
    renamed = pl.col("item_id").replace(sample_store.items["item_id"][: len(awkward)], awkward)
    clicks = sample_store.sql("SELECT session_id, item_id, time FROM clicks ORDER BY ALL")
    sample_store.items.select(
        renamed,
        "price",
        title='=HYPERLINK("x")<script>alert(1)</script> ' + pl.col("item_id"),
        category="</svg><img src=x> " + pl.col("category_id"),
    ).write_parquet(folder / "catalog.parquet")
    log, catalog = clicks.with_columns(renamed), folder / "catalog.parquet"
    store = etl.build("events", log, folder / "out", catalog=catalog)
    settings = {"dim": 16, "min_steps": 10, "catch_up_epochs": 0}
    assert fit(store.path, epochs=2, settings=settings).record.reranked
    return store


@pytest.fixture(scope="session")
def recommender(shop):
    from mgmi.model import Recommender

    return Recommender.load(shop.path)
