"""A training step of `--recipe paper` beside the same step of plain_mgmi.py, in one run.

mgmi sample raw --events 4100000 && mgmi etl cosmetics raw STORE
python benchmarks/paper_step.py STORE
"""

import sys
from statistics import median
from time import perf_counter

import numpy as np
import torch
from plain_mgmi import PlainMgmi

from mgmi.features import Store
from mgmi.model.runs.plan import make_plan
from mgmi.model.training.selection import new_model
from mgmi.model.training.trainer import Trainer, training_targets


def seconds_a_step(step, batches):
    """The median, after one untimed step."""
    times = []
    for targets in batches:
        start = perf_counter()
        step(targets)
        times.append(perf_counter() - start)
    return median(times[1:])


def main():
    store = Store.open(sys.argv[1])
    history = store.history("train")
    network = new_model(make_plan(store, recipe="paper"), history, torch.device("cpu"))
    trainer = Trainer(network, training_targets(history, network.settings), seed=0)
    order = trainer.order(np.random.default_rng(0))[: 20 * trainer.batch_size]
    batches = list(trainer.targets[order].chunks(trainer.batch_size))
    with torch.no_grad():
        network.refresh(None)
    tuned = seconds_a_step(lambda targets: trainer.step(targets, 0.001), batches)

    plain, adam = PlainMgmi(network), torch.optim.Adam(network.parameters(), 0.001)

    def plain_step(targets):
        plain.loss(targets).backward()
        adam.step()
        adam.zero_grad()

    slow = seconds_a_step(plain_step, batches[:4])
    print(f"{history.item_count:,} items, {history.sessions.rows:,} sessions")
    print(f"tuned {tuned:.3f} s, plain {slow:.2f} s: {slow / tuned:.1f} times faster")


if __name__ == "__main__":
    main()
