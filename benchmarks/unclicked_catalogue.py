"""A default fit of a small made-up log with a huge catalogue: its time and its peak memory.

python benchmarks/unclicked_catalogue.py FOLDER [--items 1000000] [--clicks 15000]
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from processes import MGMI, cost_of

import mgmi

CLICKED, LENGTH = 2000, 5


def build(out, items, clicks):
    """Sessions stay near one of a few items, and one click in twenty goes anywhere."""
    random, numbers = np.random.default_rng(0), np.arange(items)
    words = [pl.Series(random.zipf(1.3, items) % 20_000).cast(str) for _ in range(3)]
    catalog = pl.DataFrame({
        "item_id": numbers,
        "category": numbers * 2000 // items,
        "price": random.lognormal(3, 1, items).round(2) + 0.01,
        "title": "w" + words[0] + " w" + words[1] + " w" + words[2],
    })  # fmt: skip
    known = np.sort(random.choice(items, CLICKED, replace=False))
    places = random.integers(CLICKED, size=clicks // LENGTH).repeat(LENGTH)
    near = known[(places + random.geometric(0.3, len(places))) % CLICKED]
    clicked = np.where(random.random(len(near)) < 0.05, random.choice(items, len(near)), near)
    log = pl.DataFrame({"session_id": np.arange(len(near)) // LENGTH, "item_id": clicked})
    mgmi.build("events", log, out, catalog=catalog)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="for the store, which is built if it is missing")
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--clicks", type=int, default=15_000)
    options = parser.parse_args()
    if not options.folder.exists():
        build(options.folder, options.items, options.clicks)
    seconds, peak = cost_of(MGMI, "fit", options.folder)
    print(f"mgmi fit: {seconds:.0f} s, at most {peak / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
