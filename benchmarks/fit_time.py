"""The whole of a plain `mgmi fit` beside an earlier release's, each on its own store of one log.

    python benchmarks/fit_time.py LOG FOLDER EARLIER [--clicks 100000] [--seed 0]

LOG is a Parquet file of events, and FOLDER is for the stores. `pip install --no-deps --target
EARLIER` has put the other release there. `--clicks` takes the end of LOG's training period alone.
"""

import argparse
import json
from pathlib import Path

import polars as pl
from processes import MGMI, cost_of


def latest_clicks(log, clicks, path):
    """Write so many, with their last fifth as the test period."""
    rows = pl.read_parquet(log).filter(split="train").tail(clicks)
    rows = rows.with_columns(place=pl.int_range(pl.len()))
    place = pl.col("place").min().over("session_id")
    split = pl.when(place < 0.8 * clicks).then(pl.lit("train")).otherwise(pl.lit("test"))
    rows.with_columns(split=split).drop("place").write_parquet(path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("log", "folder", "earlier"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--clicks", type=int)
    parser.add_argument("--seed", default=0)
    options = parser.parse_args()
    log, folder, times = options.log, options.folder, []
    folder.mkdir(parents=True)
    if options.clicks:
        log = latest_clicks(log, options.clicks, folder / "log.parquet")
    releases = {"earlier": ["env", f"PYTHONPATH={options.earlier}", MGMI], "now": [MGMI]}
    for name, mgmi in releases.items():
        cost_of(*mgmi, "etl", "events", log, folder / name)
        seconds, peak = cost_of(*mgmi, "fit", folder / name, "--seed", options.seed)
        test = json.loads((folder / name / "runs" / "mgmi" / "run.json").read_bytes())["test"]
        times.append(seconds)
        scores = f"{test['P@20']:.2f} / {test['MRR@20']:.2f}"
        print(f"{name:8}{seconds:6.0f} s{seconds / times[0]:6.2f}{peak / 1e9:6.1f} GB  {scores}")


if __name__ == "__main__":
    main()
