"""How an epoch and the rest of a fit grow with the store.

    python benchmarks/training_scale.py STORE [--parts 2]
    python benchmarks/training_scale.py STORE --make-wide    # a made-up store of 500,000 items

An epoch has 16 equal parts, each with one refresh of the graph. This runs the first few and scales
their time up, then times the re-ranker's set-up and the scoring of 5,000 validation targets.
"""

import argparse
import resource
from contextlib import suppress
from time import perf_counter

import numpy as np
import polars as pl
import torch

from mgmi import etl
from mgmi.features import Store
from mgmi.features.ranking.signals import Signals
from mgmi.model.ranking.ranker import Ranker
from mgmi.model.ranking.reranker import Reranker
from mgmi.model.runs.plan import make_plan
from mgmi.model.training.selection import new_model, validation
from mgmi.model.training.trainer import PARTS, Trainer, training_targets


def make_wide(out, items=500_000, sessions=300_000):
    """Sessions of 7 clicks. Half the clicks follow a power law, and the rest visit every item."""
    random, clicks = np.random.default_rng(0), np.arange(7 * sessions)
    common = (items ** random.random(len(clicks))).astype(int) - 1
    item = np.where(clicks % 2, common, random.permutation(items)[clicks // 2 % items])
    log = {
        "session_id": clicks // 7,
        "item_id": item,
        "category": item % 300,
        "price": item % 97 + 1,
    }
    etl.build("events", pl.DataFrame(log), out)


def epoch_seconds(trainer, parts):
    total, done, start = len(trainer.targets), 0, perf_counter()

    def advance(count):
        nonlocal done
        done += count
        if done * PARTS >= total * parts:
            raise StopIteration

    with suppress(StopIteration):
        trainer.epoch(0, advance)
    return (perf_counter() - start) * total / done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--parts", type=int, default=2)
    parser.add_argument("--make-wide", action="store_true")
    options = parser.parse_args()
    if options.make_wide:
        make_wide(options.store)
        return
    store = Store.open(options.store)
    history = store.history("train")
    network = new_model(make_plan(store), history, torch.device("cpu"))
    trainer = Trainer(network, training_targets(history, network.settings), seed=0)
    epoch = epoch_seconds(trainer, options.parts)

    start = perf_counter()
    network.freeze()
    ranker = Ranker(network, Reranker(Signals(history)))
    ready, valid = perf_counter() - start, validation(store, network, 5_000).targets
    ranker.rank(valid[:100], 20)
    start = perf_counter()
    ranker.rank(valid, 20)
    rate = len(valid) / (perf_counter() - start)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{history.item_count:,} items, {len(trainer.targets):,} targets: epoch {epoch:.0f} s,")
    print(f"ready to score in {ready:.1f} s, {rate:,.0f} re-ranked targets/s, {memory:.2f} GB")


if __name__ == "__main__":
    main()
