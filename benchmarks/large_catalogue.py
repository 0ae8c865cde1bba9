"""The index beside exact scoring: its agreement and speed, and its library beside another.

    python benchmarks/large_catalogue.py RUN [--parts agreement,speed,http,libraries]

A run without an index gets one for this measurement. made_up_run.py makes a run of any size.
Questions are prefixes of the test sessions of a run that lies in its store, and else of its own
sessions. `http` needs wrk, and `libraries` needs usearch.
"""

import argparse
import json
import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl
import torch
from processes import serving

import mgmi
from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.dataset.targets import Targets
from mgmi.model.nn.batch import Batch
from mgmi.model.ranking.index import ItemIndex, Section
from mgmi.model.ranking.screening import Screen
from mgmi.model.ranking.searched import DEPTH

WRK = """
local bodies, turn = {}, 0
for line in io.lines(%s) do bodies[#bodies + 1] = line end
request = function()
  turn = turn %% #bodies + 1
  return wrk.format("POST", "/recommend", {["Content-Type"] = "application/json"}, bodies[turn])
end
"""


def with_ranker(recommender, **changes):
    ranker = replace(recommender.artifacts.ranker, **changes)
    return mgmi.Recommender(recommender.run, replace(recommender.artifacts, ranker=ranker))


def questions(recommender, count):
    history = recommender.artifacts.model.history
    if recommender.run.store:
        store = mgmi.Store.open(recommender.run.store)
        test = store.split_range("test")
        numbers = np.arange(test.start, test.stop)
        targets = HeldOut.of(history, store.history("test"), numbers).targets
    else:
        targets = Targets.to_score(history.log, history.is_target)
    return targets[np.random.default_rng(0).permutation(np.flatnonzero(targets.lengths))[:count]]


def as_ids(recommender, targets):
    prefixes, ids = targets.prefixes(), recommender.ids
    return [[ids[item] for item in prefixes.row(row)] for row in range(len(targets))]


def table_of(recommender, targets):
    return pl.DataFrame({"items": as_ids(recommender, targets)}).with_row_index("session_id")


def agreement(indexed, options):
    """The share of the exact top 20 that the indexed run gives too."""
    sessions, ids = table_of(indexed, questions(indexed, options.questions)), indexed.ids
    random, exact = np.random.default_rng(0), with_ranker(indexed, index=None)
    cases = {
        "re-ranked": (indexed, exact, {}),
        "the network alone": (*(with_ranker(r, reranker=None) for r in (indexed, exact)), {}),
    }
    for share in (0.5, 0.05):
        only = [ids[item] for item in np.flatnonzero(random.random(len(ids)) < share)]
        cases[f"re-ranked, {share:.0%} in stock"] = indexed, exact, {"only": only}
    for name, (ours, theirs, rules) in cases.items():
        found, wanted = (each.recommend_many(sessions, **rules) for each in (ours, theirs))
        shared = len(wanted.join(found, on=["session_id", "item_id"])) / len(wanted)
        print(f"{name}: {shared:.2%} of {len(wanted):,} rows, {len(found):,} returned", flush=True)


def speed(indexed, options):
    """Processor time on one thread, for one request and for each session of a table."""
    torch.set_num_threads(1)
    targets = questions(indexed, 1024 + 60)
    sessions, single = table_of(indexed, targets[:1024]), as_ids(indexed, targets[1024:])
    without = with_ranker(indexed, index=Screen.of(indexed.artifacts.model))
    for name, recommender, count in ("no index", without, 256), ("index", indexed, 1024):
        times = []
        for items in single:
            start = process_time()
            recommender.recommend(items)
            times.append(process_time() - start)
        recommender.recommend_many(sessions[:65])
        start = process_time()
        recommender.recommend_many(sessions[:count])
        each = (process_time() - start) / count
        print(f"{name}: one request {1e3 * np.median(times[10:]):.2f} ms, bulk {1e3 * each:.3f} ms")


def http(indexed, options):
    """wrk shares the cores with the server. Its first seconds are not counted."""
    bodies = [json.dumps({"items": items}) for items in as_ids(indexed, questions(indexed, 50_000))]
    with tempfile.TemporaryDirectory() as scratch, serving(indexed.run.path) as (address, _):
        (lines := Path(scratch, "bodies")).write_text("\n".join(bodies))
        (script := Path(scratch, "ask.lua")).write_text(WRK % json.dumps(str(lines)))
        for seconds in (3, 10):
            flags = f"-t1 -c64 -d{seconds}s --latency -s".split()
            said = subprocess.check_output(["wrk", *flags, script, f"http://{address}"], text=True)
    print(*re.findall(r"(?m)^ *((?:Requests/sec|Non-2xx|Socket|50%|90%|99%).*)", said), sep="\n")


@torch.inference_mode()
def libraries(indexed, options):
    """Each proposes DEPTH items on one thread. usearch has a graph, of bytes, with its defaults."""
    from usearch.index import Index

    torch.set_num_threads(1)
    network = indexed.artifacts.model
    keys, batch = network.frozen_keys, Batch(questions(indexed, 512), network.device)
    trials, queries = network.queries(batch).vectors.chunk(2)
    best = (queries @ keys.T).topk(20).indices.numpy()

    def faiss():
        section = Section.build(keys, np.ones(len(keys), np.bool_), trials)
        return lambda: section.search(queries.numpy(), DEPTH)

    def usearch():
        graph = Index(ndim=keys.shape[1], metric="cos", dtype="i8")
        graph.add(np.arange(len(keys)), keys.numpy(), threads=1)
        return lambda: graph.search(queries.numpy(), DEPTH, threads=1).keys

    for build in (faiss, usearch):
        start = process_time()
        search = build()
        built = process_time()
        found = search()
        each = (process_time() - built) / len(queries)
        recall = np.mean([np.isin(*pair) for pair in zip(best, found, strict=True)])
        print(
            f"{build.__name__}: built in {built - start:.1f} s, a search {1e3 * each:.3f} ms, "
            f"{recall:.2%} of the best 20"
        )


def main():
    parts = {part.__name__: part for part in (agreement, speed, http, libraries)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run")
    parser.add_argument("--parts", default="agreement,speed")
    parser.add_argument("--questions", type=int, default=2000, help="for the agreement")
    options = parser.parse_args()
    recommender = mgmi.Recommender.load(options.run)
    if not isinstance(recommender.artifacts.ranker.index, ItemIndex):
        recommender = with_ranker(recommender, index=ItemIndex.build(recommender.artifacts.model))
    for section in recommender.artifacts.ranker.index.sections:
        clusters = section.clusters
        print(f"{len(section):,} items, {clusters.nprobe} of {clusters.nlist:,} clusters read")
    for name in options.parts.split(","):
        parts[name](recommender, options)


if __name__ == "__main__":
    main()
