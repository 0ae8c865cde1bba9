"""What visitors, event types and baskets are worth, and how well new products are found.

    python benchmarks/customers.py DATA STORES [customers] [new-products]

Stores are built under STORES, and finished runs there are reused. Every fit is plain, with seed 0.
"""

import argparse
from functools import partial
from pathlib import Path

import polars as pl
from accuracy import default_run, store_of

import mgmi

SHOP, WHOLESALER = "ga4-merch", "online-retail-2009"
PURCHASES = """
FROM (
    SELECT list({item_id: item_id, event: event, time: time}) OVER before AS items,
        item_id AS bought, event, user_id
    FROM clicks WHERE split = 'test'
    WINDOW before AS (
        PARTITION BY session_num ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
) WHERE event = 'purchase' AND items IS NOT NULL
"""


def show(label, scores):
    figures = f"P@20 {scores.get('P@20', 0):.2f}  MRR@20 {scores.get('MRR@20', 0):.2f}"
    print(f"{label:60}{scores['targets']:>8,} targets  {figures}", flush=True)


def customers(store):
    for name in (SHOP, WHOLESALER):
        record = default_run(store(name)).record
        show(name, record.test)
        for task, scores in record.tasks.items():
            for label, each in scores["lists"].items():
                print(f"  {task:16}{label:20}precision@10 {each['precision@10']:.2f}")
    anonymous = store(f"{WHOLESALER}+anonymous", lambda log: pl.read_parquet(log).drop("user_id"))
    show(f"{WHOLESALER}, without its user column", default_run(anonymous).record.test)

    earlier = store(f"{SHOP}+purchases", split="60/10/30")  # Its last tenth has few purchases.
    recommender = mgmi.Recommender.load(default_run(earlier))
    targets = earlier.sql(PURCHASES).with_row_index("session_id")
    for predict in (None, "purchase"):
        lists = recommender.recommend_many(targets, predict=predict, include_last=True)
        ranks = lists.join(targets, on="session_id").filter(pl.col("item_id") == pl.col("bought"))
        sums = {"P@20": len(ranks), "MRR@20": (1 / ranks["rank"]).sum()}
        scores = {key: 100 * total / len(targets) for key, total in sums.items()}
        show(f"{SHOP}, purchases, predict={predict}", scores | {"targets": len(targets)})


def new_products(store):
    """A tenth of the items lose their clicks: half until validation begins, half until test."""
    for name, options in {SHOP: {}, WHOLESALER: {"ties": "file"}}.items():
        splits = store(name).sessions.select("session_id", "split")
        launched = store(f"{name}+launches", partial(with_launches, splits), **options)
        test = default_run(launched).record.test
        show(f"{name} with launches", test)
        show("  never clicked before", test["new_items"])


def with_launches(splits, log):
    rows = pl.read_parquet(log).with_columns(pl.col("session_id").cast(pl.String))
    rows = rows.join(splits, on="session_id", maintain_order="left")
    items = rows["item_id"].unique().sort().sample(fraction=0.1, shuffle=True, seed=0)
    hidden = pl.col("item_id").is_in(items.implode()) & (pl.col("split") == "train")
    late = pl.col("item_id").is_in(items[::2].implode()) & (pl.col("split") == "valid")
    return rows.filter(~hidden & ~late)


def main():
    parts = {"customers": customers, "new-products": new_products}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("stores", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for part in options.parts:
        parts[part](partial(store_of, options.data, options.stores))


if __name__ == "__main__":
    main()
