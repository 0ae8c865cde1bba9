"""A made-up shop of twelve days, whose visitors mostly go on to the next item."""

import shutil
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import mgmi

START, ITEMS = datetime(2024, 3, 3), 60
SMALL = {"dim": 16, "min_steps": 10, "catch_up_epochs": 1, "dwell": False}


def made_up_log():
    random, rows = np.random.default_rng(0), []
    for session, minute in enumerate(np.sort(random.integers(12 * 1440, size=1500))):
        user = f"buyer-{random.integers(300):03}" if random.random() < 0.7 else None
        item, time = random.integers(ITEMS), START + timedelta(minutes=int(minute))
        for _ in range(random.integers(1, 9)):
            event = random.choice(["view", "cart"], p=[0.7, 0.3])
            rows.append((f"visit-{session:04}", user, f"sku{item}", time, event, 5.0 + item))
            item = (item + 1) % ITEMS if random.random() < 0.7 else random.integers(ITEMS)
            time += timedelta(seconds=int(random.integers(1, 1500)))
    columns = ["session_id", "user_id", "item_id", "time", "event", "price"]
    return pl.DataFrame(rows, columns, orient="row").sort("time", maintain_order=True)


class Shop:
    log = made_up_log()
    catalog = pl.DataFrame(
        [(f"sku{n}", f"tea kind{n % 7} size{n % 3}", f"aisle{n // 12}") for n in range(ITEMS)],
        ["item_id", "title", "category"],
        orient="row",
    )

    def days(self, first, stop):
        """The rows from one midnight to another, counted from the log's first."""
        ends = (START + timedelta(days=day) for day in (first, stop))
        return self.log.filter(pl.col("time").is_between(*ends, closed="left"))


@pytest.fixture(scope="session")
def tea():
    return Shop()


@pytest.fixture(scope="session")
def ten_days(tea, tmp_path_factory):
    """A store of ten days, and its default model with a re-ranker. Shared."""
    out = tmp_path_factory.mktemp("tea") / "out"
    mgmi.build("events", tea.days(0, 10), out, catalog=tea.catalog, split="60/35/5")
    mgmi.fit(out, epochs=3, settings=SMALL, all_data=True)
    return out


@pytest.fixture
def out(ten_days, tmp_path):
    return shutil.copytree(ten_days, tmp_path / "out")
