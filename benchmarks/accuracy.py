"""Test accuracy of plain `mgmi fit` on the benchmark files, as means over seeds.

    python benchmarks/accuracy.py DATA STORES [NAME ...] [--seeds 3]

Stores are built under STORES, and finished runs there are reused.
"""

import argparse
from pathlib import Path
from statistics import mean, stdev

from mgmi import etl
from mgmi.features import Store
from mgmi.model import fit
from mgmi.model.runs.plan import make_plan
from mgmi.model.runs.record import finished_runs

NAMES = ("diginetica", "yoochoose-1-64", "yoochoose-priced", "eshop")


def default_record(store, seed):
    plan = make_plan(store, seed=seed)
    done = [run for run in finished_runs(store.path) if run.record.plan == plan]
    return (done[-1] if done else fit(store.path, seed=seed)).record


def spread(values):
    return f"{mean(values):.2f}" + (f" ± {stdev(values):.2f}" if len(values) > 1 else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("stores", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.names:
        out = options.stores / name
        if not out.exists():
            etl.build("events", options.data / "benchmarks" / f"{name}.parquet", out)
        records = [default_record(Store.open(out), seed) for seed in range(options.seeds)]
        for label, tests in {
            "alone": [record.test_without_rerank or record.test for record in records],
            "re-ranked": [record.test for record in records],
        }.items():
            cells = [f"{key} {spread([test[key] for test in tests])}" for key in ("P@20", "MRR@20")]
            print(f"{name:18}{label:11}{'   '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
