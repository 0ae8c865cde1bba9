"""How `mgmi tags fit` grows, and what communities are worth: python benchmarks/tags.py DATA"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
from processes import MGMI, cost_of

from mgmi.cli.render.output import print_table
from mgmi.etl.inputs.taggings import read_tags
from mgmi.features.tag_store import TagStore
from mgmi.model.tags.evaluate import Holdout


def tenfold(rows: pl.DataFrame) -> pl.DataFrame:
    """Ten copies with users, resources and rare tags of their own. Common tags are shared."""
    rare = pl.col("user_id").n_unique().over("tag") < 3
    return pl.concat(
        rows.with_columns(
            pl.col("user_id", "item_id") + f"/{copy}",
            tag=pl.when(rare).then(pl.col("tag") + f"/{copy}").otherwise("tag"),
        )
        for copy in range(10)
    )


def with_heavy_resource(rows: pl.DataFrame) -> pl.DataFrame:
    tags = pl.DataFrame({"tag": [f"made up {number}" for number in range(10_000)]})
    return pl.concat([rows, rows.head(1).drop("tag").join(tags, how="cross")], how="diagonal")


def measure_fit(rows: pl.DataFrame) -> tuple[dict[str, int], float, float]:
    """The counts, seconds and peak MB of the whole command, from CSV, with its evaluation."""
    with tempfile.TemporaryDirectory() as folder:
        raw, out = Path(folder, "rows.csv"), Path(folder, "out")
        rows.write_csv(raw)
        seconds, peak = cost_of(MGMI, "tags", "fit", raw, out)
        return TagStore.open(out).manifest.counts, seconds, peak / 2**20


def single_tags(rows: pl.DataFrame, split: str) -> float:
    """Recall@20 with each tag as a community by itself."""
    recalls = []
    for seed in range(3):
        holdout = Holdout(rows, split, seed)
        alone = np.arange(holdout.train["tag_num"].n_unique(), dtype=np.int32)
        recalls.append(holdout.with_communities(alone)["Recall@20"])
    return fmean(recalls)


def main(data: Path) -> None:
    columns = {"user": "userID", "item": "artistID", "tag": "tagID", "time": "year,month,day"}
    rows = read_tags(data / "tags/lastfm", encoding="latin-1", **columns).rows
    measure_fit(rows.head(2_000))  # Compiles what numba has not cached yet.
    results = {
        "Last.fm": measure_fit(rows),
        "with 10,000 tags on one resource": measure_fit(with_heavy_resource(rows)),
        "ten times": measure_fit(tenfold(rows)),
    }
    _, base_seconds, base_peak = results["Last.fm"]
    sizes = ["taggings", "tags", "edges"]
    print_table(
        ["input", *sizes, "seconds", "ratio", "peak MB", "ratio"],
        (
            [name, *map(counts.get, sizes), seconds, seconds / base_seconds, peak, peak / base_peak]
            for name, (counts, seconds, peak) in results.items()
        ),
    )
    for split in ("valid", "test"):
        print(f"Each tag its own community, {split} Recall@20: {single_tags(rows, split):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
