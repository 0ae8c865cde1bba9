"""A distilled network beside its run, and beside the same network with no teacher.

    python benchmarks/distil.py RUN FOLDER [--parts distil,alone,accuracy,latency]

RUN must lie in its store. `alone` trains the same network on the store's real clicks, for the
number of epochs that is best on validation. `latency` needs --earlier PYTHON RUN: a Python that
imports release 0.1.0, and a run that it fitted on the same clicks.
"""

import argparse
import json
import subprocess
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import onnxruntime
import torch

import mgmi
from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.top_k import NONE
from mgmi.model.distillation.graph import best_items, to_onnx
from mgmi.model.distillation.lessons import CLICKS, Lessons
from mgmi.model.distillation.student import Student, learn
from mgmi.model.evaluation.metrics import accuracy
from mgmi.model.nn.hardware import reuse_freed_memory

EARLIER = """
import json, sys, time
from mgmi.model import Recommender
recommender = Recommender.load(sys.argv[1])
for line in sys.stdin:
    times = []
    for items in json.loads(line):
        start = time.perf_counter()
        recommender.recommend(items)
        times.append(time.perf_counter() - start)
    print(json.dumps(times), flush=True)
"""
ROUNDS, EACH_ROUND = 5, 200


def held_out(store, known, split):
    sessions = store.split_range(split)
    numbers = np.arange(sessions.start, sessions.stop)
    return HeldOut.of(store.history(known), store.history(split), numbers).targets


def scores_of(content, order, targets):
    lists = best_items(content, order, targets.prefixes(), 20).padded(20, NONE)
    hits = (lists == targets.items[:, None]) & (lists != NONE)
    found = accuracy(np.where(hits.any(1), hits.argmax(1) + 1, 0))
    return found["P@20"], found["MRR@20"]


def untaught(history, epochs):
    """Each lesson lists the true next item, with a chance of 1, and the session's own."""
    targets = Targets.to_learn(history.log, history.is_target)
    targets = replace(targets, starts=np.maximum(targets.starts, targets.stops - CLICKS))
    own = targets.prefixes()
    own = own.keep(own.first_occurrences() & (own.indices != targets.items[own.owners()]))
    items = np.hstack([targets.items[:, None], own.padded(CLICKS, NONE)])
    chances = np.zeros(items.shape, np.float16)
    chances[:, 0] = 1
    torch.manual_seed(0)
    student, order = Student(history), np.arange(history.item_count)
    learn(student, Lessons(targets, items, chances), np.random.default_rng(0), epochs)
    counts = history.clicks_per_item.astype(np.float32)
    return to_onnx(student, counts, order).SerializeToString(), order


def distil(run, store, options):
    start = perf_counter()
    written = mgmi.distil(run, options.folder)
    size = Path(written["model"]).stat().st_size / 1e6
    print(f"{written}, {size:.1f} MB, {perf_counter() - start:.0f} s")


def alone(run, store, options):
    reuse_freed_memory()
    valid, tried = held_out(store, "train", "valid")[::4], {}
    for epochs in map(int, options.epochs.split(",")):
        tried[epochs] = scores_of(*untaught(store.history("train"), epochs), valid)
        print(f"No teacher, {epochs} epochs, on validation: {tried[epochs]}", flush=True)
    best = max(tried, key=lambda epochs: sum(tried[epochs]))
    test = scores_of(*untaught(store.history("valid"), best), held_out(store, "valid", "test"))
    print("No teacher: P@20 {:.2f}, MRR@20 {:.2f}".format(*test))


def test_scores(run, store, options):
    numbers = {item: number for number, item in enumerate(store.items["item_id"])}
    ids = json.loads((options.folder / "item_ids.json").read_text())
    order, content = np.array([numbers[item] for item in ids]), options.folder / "model.onnx"
    ours = scores_of(content.read_bytes(), order, held_out(store, "valid", "test"))
    for name, found in (
        ("The run", run.record.test),
        ("Its network", run.record.test_without_rerank),
    ):
        print(f"{name}: P@20 {found['P@20']:.2f}, MRR@20 {found['MRR@20']:.2f}")
    kept = ours[0] / run.record.test["P@20"]
    print("Distilled: P@20 {:.2f}, MRR@20 {:.2f}, {:.1%} of the run's P@20".format(*ours, kept))


def latency(run, store, options):
    """From ids to ids, on validation prefixes. The sides take turns, a round at a time."""
    network = onnxruntime.InferenceSession(options.folder / "model.onnx")
    one_thread = onnxruntime.SessionOptions()
    one_thread.intra_op_num_threads = 1
    single = onnxruntime.InferenceSession(options.folder / "model.onnx", one_thread)
    ids = json.loads((options.folder / "item_ids.json").read_text())
    numbers = {item: number for number, item in enumerate(ids)}
    prefixes, names = held_out(store, "train", "valid").prefixes(), store.items["item_id"]
    rows = np.random.default_rng(0).choice(
        np.flatnonzero(prefixes.lengths), (ROUNDS + 1, EACH_ROUND)
    )

    def timed(session, clicks):
        start = perf_counter()
        items = np.array([numbers.get(item, -1) for item in clicks], np.int64)
        best, _ = session.run(None, {"items": items, "exclude": items[-1:], "k": np.array([20])})
        _ = [ids[number] for number in best]
        return perf_counter() - start

    python, earlier_run = options.earlier
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    times = {"0.1.0": [], "onnxruntime": [], "onnxruntime, one thread": []}
    with subprocess.Popen([python, "-c", EARLIER, earlier_run], **pipes) as earlier:
        for some in rows:
            sessions = [names.gather(prefixes.row(row)).to_list() for row in some]
            print(json.dumps(sessions), file=earlier.stdin, flush=True)
            times["0.1.0"] += json.loads(earlier.stdout.readline())
            times["onnxruntime"] += [timed(network, clicks) for clicks in sessions]
            times["onnxruntime, one thread"] += [timed(single, clicks) for clicks in sessions]
    medians = {name: 1000 * np.median(each[EACH_ROUND:]) for name, each in times.items()}
    for name, median in medians.items():
        print(f"{name}: median {median:.3f} ms, {median / medians['0.1.0']:.3f} of 0.1.0's")


def main():
    parts = {"distil": distil, "alone": alone, "accuracy": test_scores, "latency": latency}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", default="distil,alone,accuracy")
    parser.add_argument("--epochs", default="1,2", help="those that `alone` chooses among")
    parser.add_argument("--earlier", nargs=2, metavar=("PYTHON", "RUN"))
    options = parser.parse_args()
    run = mgmi.Run.open(options.run)
    for name in options.parts.split(","):
        parts[name](run, mgmi.Store.open(run.store), options)


if __name__ == "__main__":
    main()
