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


@pytest.fixture(scope="module", autouse=True)
def scratch_is_left_clean():
    """A kernel that left marks in its lent memory would silently spoil the next one's result."""
    yield
    kernels = sys.modules.get("mgmi.features.kernels")
    assert not kernels or not any(block.any() for block in kernels.SPARE)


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


@pytest.fixture(scope="session")
def boutique_log():
    """Views, carts and purchases of 40 customers. Item 59 has no category and no price."""
    from datetime import datetime, timedelta

    import numpy as np
    import polars as pl

    random, rows = np.random.default_rng(0), []
    for session in range(500):
        user, item = random.integers(40), random.integers(60)
        time, user_id = datetime(2024, 1, 1) + timedelta(hours=session), f"u{user}"
        for _ in range(random.integers(2, 7)):
            for event in ["view", "cart", "purchase"][: random.choice([1, 1, 1, 2, 3, 3])]:
                time += timedelta(seconds=int(random.integers(1, 99)))
                rows.append((f"s{session}", user_id if session % 5 else None, item, time, event))
            item = random.choice([item + 1, user, 0, random.integers(60)]) % 60
    log = pl.DataFrame(rows, ["session_id", "user_id", "item_id", "time", "event"], orient="row")
    kinds = ["hats", "shoes, boots", "bags", "belts"]
    catalog = pl.DataFrame({
        "item_id": range(60),
        "category": [*(kinds[n // 15] + "|sale" * (n % 7 == 0) for n in range(59)), None],
        "price": [*(1.0 + n % 9 for n in range(59)), None],
    })  # fmt: skip
    return log.cast({"item_id": pl.String}), catalog.cast({"item_id": pl.String})


@pytest.fixture(scope="session")
def boutique(boutique_log, tmp_path_factory):
    """A small fit on all of that log, loaded. Shared: copy its store before changing it."""
    from mgmi.model import Recommender, fit

    log, catalog = boutique_log
    store = etl.build("events", log, tmp_path_factory.mktemp("boutique") / "out", catalog=catalog)
    settings = {"dim": 16, "min_steps": 10, "catch_up_epochs": 0}
    return Recommender.load(fit(store, epochs=1, settings=settings, rerank=False, all_data=True))
