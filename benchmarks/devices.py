"""Training on a GPU beside the same machine's CPU, for every network and for a whole default fit.

    python benchmarks/devices.py STORE [MODEL ...] [--seconds 2]

Each network trains for a few seconds with each recipe, after some steps to warm up.
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

import mgmi
from mgmi.model.base import Network
from mgmi.model.nn.hardware import mixed_precision, repeatable
from mgmi.model.registry import MODELS, model_class
from mgmi.model.runs.plan import make_plan
from mgmi.model.training.selection import new_model
from mgmi.model.training.trainer import Trainer, training_targets

DEVICES, WARM_UP = ("cpu", "cuda"), 3


def targets_per_second(store, name, recipe, device, seconds):
    network = new_model(make_plan(store, name, recipe), store.history("train"), device).train()
    trainer = Trainer(network, training_targets(network.history, network.settings), 0)
    shuffled = trainer.targets[trainer.order(np.random.default_rng(0))]
    with repeatable(0, device):
        with torch.no_grad(), mixed_precision(device):
            network.refresh(None)
        for step, targets in enumerate(shuffled.chunks(trainer.batch_size)):
            if step == WARM_UP:
                torch.cuda.synchronize()
                start, done = perf_counter(), 0
            loss = trainer.step(targets, 0.001)
            if step >= WARM_UP:
                done += len(targets)
                if perf_counter() > start + seconds:
                    break
        loss.item()  # Waits for the GPU.
    return done / (perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    networks = [name for name in MODELS if issubclass(model_class(name), Network)]
    parser.add_argument("models", nargs="*", default=networks)
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    store = mgmi.Store.open(options.store)
    print(f"{torch.get_num_threads()} threads beside {torch.cuda.get_device_name()}")
    for name in options.models:
        for recipe in ("fast", "paper"):
            cpu, gpu = (
                targets_per_second(store, name, recipe, torch.device(device), options.seconds)
                for device in DEVICES
            )
            print(f"{name:10}{recipe:7}{cpu:10,.0f}{gpu:10,.0f} targets/s{gpu / cpu:7.1f}x")
    for device in DEVICES:
        record = mgmi.fit(store, device=device).record
        scores = f"{record.test['P@20']:.2f} / {record.test['MRR@20']:.2f}"
        print(f"A whole fit on {device}: {record.seconds:.0f} s, for {scores}")


if __name__ == "__main__":
    main()
