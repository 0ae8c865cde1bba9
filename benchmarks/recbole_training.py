"""Training speed beside RecBole on Diginetica with d 128, and the speed of SKNN and STAN.

    python benchmarks/recbole_training.py DATA RECBOLE_PYTHON

recbole_side.py says how to make RecBole's environment. Each side trains for a few seconds after
three untimed steps.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from processes import recbole

from mgmi.etl import build
from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.store.store import Store
from mgmi.model.ranking.ranker import rank_targets
from mgmi.model.registry import model_class
from mgmi.model.training.trainer import Trainer, training_targets

THEIR_NAMES = {
    "stamp": "STAMP",
    "gru4rec": "GRU4Rec",
    "narm": "NARM",
    "sr-gnn": "SRGNN",
    "sasrec": "SASRec",
}
THEIR_SETTINGS = {
    "batch_size": 512,
    "negatives": 0,
    "cosine_scale": 0,
    "whole_sessions": False,
    "recent_last": 0,
}


def new_model(name, history, changes):
    kind = model_class(name)
    return kind(kind.settings_class.checked(changes), history)


def training_rate(name, history, changes, seconds):
    network = new_model(name, history, changes | {"dim": 128})
    network.initialise()
    trainer = Trainer(network, training_targets(history, network.settings), seed=0)
    steps = trainer.targets[trainer.order(np.random.default_rng(0))].chunks(trainer.batch_size)
    for _ in range(3):
        trainer.step(next(steps), 0.001)
    start, done = perf_counter(), 0
    for targets in steps:
        trainer.step(targets, 0.001)
        done += len(targets)
        if perf_counter() - start > seconds:
            break
    return done / (perf_counter() - start)


def scoring_seconds(name, history, targets):
    model = new_model(name, history, {})
    rank_targets(model, targets[:10])  # numba compiles or loads its kernels.
    start = perf_counter()
    rank_targets(model, targets)
    return perf_counter() - start


def report(store, theirs, seconds):
    history = store.history("valid")
    print(f"Targets a second. Threads: {torch.get_num_threads()}, RecBole {theirs['threads']}.\n")
    print("| model | RecBole | ours, its settings | ours, fast recipe |\n|---|--:|--:|--:|")
    fast = {}
    for name, their_name in THEIR_NAMES.items():
        base = theirs["train_targets_per_second"][their_name]
        alike = training_rate(name, history, THEIR_SETTINGS, seconds)
        fast[name] = training_rate(name, history, {}, seconds)
        ours = " | ".join(f"{rate:,.0f} ({rate / base:.1f}x)" for rate in (alike, fast[name]))
        print(f"| {name} | {base:,.0f} | {ours} |")
    epoch = (len(history.sessions.indices) - history.sessions.rows) / fast["stamp"]
    print(f"\nAt that rate a fast epoch of stamp takes {epoch:.1f} s.")
    test = HeldOut.sample(history, store.history("test"), at_most=sys.maxsize).targets
    for name in ("sknn", "stan"):
        print(
            f"{name} ranks {len(test):,} targets in {scoring_seconds(name, history, test):.1f} s."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with benchmarks/diginetica.parquet")
    parser.add_argument("python", help="the Python of RecBole's environment")
    parser.add_argument("--seconds", type=float, default=3, help="for each timing, at least")
    options = parser.parse_args()
    wanted = ["--seconds", options.seconds, "--train", *THEIR_NAMES.values()]
    theirs = recbole(options.python, options.data, *wanted)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "store")
        build("events", options.data / "benchmarks" / "diginetica.parquet", out)
        report(Store.open(out), theirs, options.seconds)


if __name__ == "__main__":
    main()
