"""Test accuracy of plain `mgmi fit` on the benchmark files, as means over seeds.

    python benchmarks/accuracy.py DATA STORES [NAME ...] [--seeds 3]

Stores are built under STORES, and finished runs there are reused.
"""

import argparse
from pathlib import Path
from statistics import mean, stdev

import mgmi
from mgmi.model.runs.plan import make_plan
from mgmi.model.runs.record import finished_runs

BUILDS = {
    "diginetica-categories": {},
    "yoochoose-1-64": {},
    "tmall": {},
    "retailrocket": {"target_events": "target"},
    "rees46-multi": {},
    "amazon-beauty": {"protocol": "leave-one-out", "ties": "file"},
    "amazon-beauty+hashed": {"protocol": "leave-one-out", "ties": "hash"},
    "ga4-merch": {},
    "online-retail-2009": {},
    "yoochoose-priced": {},
    "eshop": {},
}
"""The options of each store. Its file's name is its own, up to any +."""


def store_of(data, stores, name, change=None, **options):
    """Build a store, unless it is there. `change` turns the file's path into another log."""
    log, out = data / "benchmarks" / f"{name.partition('+')[0]}.parquet", stores / name
    if not out.exists():
        if (catalog := log.with_suffix(".catalog.parquet")).exists():
            options["catalog"] = catalog
        mgmi.build("events", change(log) if change else log, out, **options)
    return mgmi.Store.open(out)


def default_run(store, seed=0):
    plan = make_plan(store, seed=seed)
    done = [run for run in finished_runs(store.path) if run.record.plan == plan]
    return done[-1] if done else mgmi.fit(store, seed=seed)


def spread(values):
    return f"{mean(values):.2f}" + (f" ±{stdev(values):.2f}" if len(values) > 1 else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("stores", type=Path)
    parser.add_argument("names", nargs="*", default=list(BUILDS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.names:
        store = store_of(options.data, options.stores, name, **BUILDS[name])
        records = [default_run(store, seed).record for seed in range(options.seeds)]
        keys = ("P@10", "NDCG@10") if "protocol" in BUILDS[name] else ("P@20", "MRR@20")
        for label, tests in {
            "s-pop": [records[0].baselines["s-pop"]],
            "alone": [record.test_without_rerank or record.test for record in records],
            "re-ranked": [record.test for record in records],
        }.items():
            cells = " / ".join(spread([test[key] for test in tests]) for key in keys)
            print(f"{name:23}{label:11}{' / '.join(keys):17}{cells}", flush=True)


if __name__ == "__main__":
    main()
