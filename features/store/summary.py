"""What a careful person checks in a store before trusting a score."""

from typing import Any

import duckdb

from mgmi.features.store.store import Store

COHHN_COUNTS = ("items", "categories", "sessions", "events")
PAPER_COUNTS = {
    ("cosmetics", "cohhn", "1"): dict(
        zip(COHHN_COUNTS, (23_194, 301, 156_922, 1_058_263), strict=True)
    ),
    ("diginetica", "cohhn", "1"): dict(
        zip(COHHN_COUNTS, (24_889, 721, 187_540, 855_070), strict=True)
    ),
    ("amazon", "cohhn", "1"): dict(zip(COHHN_COUNTS, (9_114, 613, 204_036, 487_701), strict=True)),
    ("diginetica", "srgnn", "1"): {
        "items": 43_097,
        "train_targets": 719_470,
        "test_targets": 60_858,
    },
    ("yoochoose", "srgnn", "1/64"): {"train_targets": 369_859, "test_targets": 55_898},
}
"""By source, protocol and fraction. Amazon's are those of Grocery and Gourmet Food, 2018."""

LENGTHS = """
SELECT min(length) AS least, median(length) AS median, avg(length) AS mean,
    quantile_disc(length, 0.99) AS p99, max(length) AS greatest
FROM sessions
"""
SHARES = """
WITH steps AS (
    SELECT *,
        time = lag(time) OVER (PARTITION BY session_num ORDER BY position) AS tied,
        position > min(position) OVER (PARTITION BY session_num, item_num) AS repeated
    FROM events
)
SELECT
    100 * avg(tied::INT) AS tied_times,
    100 * avg(repeated::INT) FILTER (is_target) AS repeat_targets,
    100 * avg((train_events + valid_events = 0)::INT) FILTER (is_target AND session_num >= ?)
        AS test_targets_of_new_items,
    100 * avg((items.price IS NOT NULL)::INT) AS events_of_priced_items,
    (SELECT 100 * count(price) / count(*) FROM items) AS items_with_price,
    (SELECT 100 * count(category_id) / count(*) FROM items) AS items_with_category
FROM steps JOIN items USING (item_num)
"""
LEVELS = (
    "SELECT price_level, count(*) FROM items WHERE price_level IS NOT NULL GROUP BY 1 ORDER BY 1"
)
RUNS = """
SELECT name, model, recipe, seed, seconds, valid_p20, test_p20, test_mrr20,
    fingerprint, price_levels
FROM runs ORDER BY finished_at, name
"""


def overview(store: Store) -> dict[str, Any]:
    """The store's name and counts, from its manifest alone."""
    manifest = store.manifest
    names = manifest.model_dump(include={"source", "protocol", "price_levels", "reading", "notes"})
    return {"store": str(store.path), **names, **manifest.counts.model_dump()}


def summary(store: Store) -> dict[str, Any]:
    """The overview, with checks of the data, a paper's counts if there are any, and the runs."""
    with store.connect() as connection:
        return overview(store) | {
            "session_length": records(connection, LENGTHS)[0],
            "percent": records(connection, SHARES, store.split_range("test").start)[0],
            "items_per_price_level": dict(connection.execute(LEVELS).fetchall()),
            "paper": beside_paper(store),
            "runs": [with_build(store, run) for run in records(connection, RUNS)],
        }


def with_build(store: Store, run: dict[str, Any]) -> dict[str, Any]:
    """Mark a run as of this build or of an earlier one, whose scores are of other data."""
    fingerprint, levels = run.pop("fingerprint"), run.pop("price_levels")
    return run | {
        "build": "this" if levels and store.has_data_of(fingerprint, levels) else "earlier"
    }


def beside_paper(store: Store) -> dict[str, dict[str, int]]:
    manifest = store.manifest
    targets = {name: split.targets for name, split in manifest.counts.splits.items()}
    ours = manifest.counts.model_dump()
    ours |= {"train_targets": targets["train"] + targets["valid"], "test_targets": targets["test"]}
    key = (manifest.source, manifest.protocol, str(manifest.settings["fraction"]))
    theirs = PAPER_COUNTS.get(key, {})
    return {name: {"ours": ours[name], "paper": count} for name, count in theirs.items()}


def records(
    connection: duckdb.DuckDBPyConnection, query: str, *parameters: object
) -> list[dict[str, Any]]:
    result = connection.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]
