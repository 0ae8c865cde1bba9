"""The speed of recommending with a run fitted on Diginetica: in Python, over HTTP, and in bulk.

    python benchmarks/serving.py DATA RUN [--parts latency,clients,bulk,million] [--recbole PYTHON]

Questions are the prefixes of the benchmark's test sessions. recbole_side.py says how to make
RecBole's environment. Needs the dev extra.
"""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
import polars as pl
import psutil
import torch
from processes import MGMI, cost_of, recbole, serving

from mgmi.cli.bulk import recommend_file
from mgmi.model import Recommender
from mgmi.model.ranking.ranker import Ranker

RECBOLE = "RecBole's SR-GNN"
ROUNDS, EACH_ROUND, CLIENTS = 10, 200, 32


def read_prefixes(data):
    log = pl.read_parquet(data / "benchmarks" / "diginetica.parquet").filter(split="test")
    sessions = log.group_by("session_id", maintain_order=True).agg(pl.col("item_id").cast(str))
    lists = [items[:end] for items in sessions["item_id"].to_list() for end in range(1, len(items))]
    return [lists[place] for place in np.random.default_rng(0).permutation(len(lists))]


def ask(connection, items):
    body = json.dumps({"items": items}).encode()
    connection.request("POST", "/recommend", body, {"Content-Type": "application/json"})
    answer = connection.getresponse()
    return len(json.loads(answer.read()).get("recommendations", [])) == 20


def latency(recommender, prefixes, options):
    """The sides take turns, a round at a time, so each has the processor's cache to itself."""
    table = recommender.artifacts.model.frozen_keys
    vector, array = table[0].clone(), table.numpy()
    with serving(recommender.run.path) as (address, _), closing(HTTPConnection(address)) as http:
        sides = {
            "bare, torch": lambda items: torch.topk(table @ vector, 20),
            "bare, NumPy": lambda items: np.argpartition(array @ vector.numpy(), -20)[-20:],
            "Python": recommender.recommend,
            "HTTP": lambda items: ask(http, items),
        }
        times = {name: [] for name in sides}
        for turn in range(ROUNDS + 1):
            for name, side in sides.items():
                sleep(0.2)  # The last side's threads stop spinning.
                for items in prefixes[turn * EACH_ROUND : (turn + 1) * EACH_ROUND]:
                    start = perf_counter()
                    side(items)
                    times[name] += [1000 * (perf_counter() - start)] * (turn > 0)
    median = {name: np.median(each) for name, each in times.items()}
    for name, each in times.items():
        print(
            f"{name}: median {median[name]:.2f} ms, 99th percentile {np.quantile(each, 0.99):.2f}"
        )
    for bare in ("bare, torch", "bare, NumPy"):
        own, added = median["Python"], median["HTTP"] - median["Python"]
        print(
            f"Times {bare}: Python {own / median[bare]:.1f}, HTTP adds {added / median[bare]:.1f}"
        )


def clients(recommender, prefixes, options):
    def client(number):
        outcomes = []
        with closing(HTTPConnection(address)) as http:
            for items in cycle(prefixes[number::CLIENTS]):
                if (start := perf_counter()) > end:
                    break
                outcomes.append((ask(http, items), 1000 * (perf_counter() - start)))
        return outcomes

    with serving(recommender.run.path) as (address, pid), ThreadPoolExecutor(CLIENTS) as pool:
        end, memory = perf_counter() + options.seconds, []
        results = pool.map(client, range(CLIENTS))
        for _ in range(6):
            sleep(options.seconds / 6)
            memory.append(f"{psutil.Process(pid).memory_info().rss / 1e6:.1f}")
        good, times = np.concatenate(list(results)).T
    print(
        f"{CLIENTS} clients: {len(good):,} answers, {len(good) / options.seconds:,.0f} a second, "
        f"{int((1 - good).sum())} errors, 99th percentile {np.quantile(times, 0.99):.0f} ms"
    )
    print(f"The server's memory at each sixth of the time, in MB: {', '.join(memory)}")


def write_log(prefixes, count, path):
    lists = pl.Series(prefixes).gather(np.arange(count) % len(prefixes))
    pl.DataFrame({"item_id": lists}).with_row_index("session_id").explode("item_id").write_csv(path)


def bulk(recommender, prefixes, options):
    """Ours is from a CSV file to a Parquet file. RecBole's data is already in memory."""

    def ours(recommender):
        start = perf_counter()
        recommend_file(recommender, log, log.with_suffix(".parquet"))
        return len(prefixes) / (perf_counter() - start)

    def theirs():
        measured = recbole(options.recbole, options.data, "--evaluate", "SRGNN")
        return measured["evaluated_sessions_per_second"]["SRGNN"]

    alone = Recommender(
        recommender.run, replace(recommender.artifacts, ranker=Ranker(recommender.artifacts.model))
    )
    sides = {"Re-ranked": lambda: ours(recommender), "The network alone": lambda: ours(alone)}
    sides |= {RECBOLE: theirs} if options.recbole else {}
    recommender.recommend(prefixes[0])
    with tempfile.TemporaryDirectory() as scratch:
        write_log(prefixes, len(prefixes), log := Path(scratch, "log.csv"))
        rounds = [[side() for side in sides.values()] for _ in range(3)]
    best = dict(zip(sides, np.max(rounds, 0), strict=True))
    for name, rate in best.items():
        ratio = f", {rate / best[RECBOLE]:.1f} times RecBole" if options.recbole else ""
        print(f"{name}: {rate:,.0f} sessions a second at best of three{ratio}")


def million(recommender, prefixes, options):
    with tempfile.TemporaryDirectory() as scratch:
        for count in (100_000, 1_000_000):
            write_log(prefixes, count, log := Path(scratch, "log.csv"))
            files = f"--sessions={log}", f"--output={scratch}/out.parquet"
            seconds, peak = cost_of(MGMI, "recommend", recommender.run.path, *files)
            print(f"{count:,} sessions: {seconds:.0f} s, at most {peak / 1e6:,.0f} MB")


def main():
    parts = {part.__name__: part for part in (latency, clients, bulk, million)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with benchmarks/diginetica.parquet")
    parser.add_argument("run", help="a re-ranked run of mgmi on that file")
    parser.add_argument("--parts", default=",".join(parts))
    parser.add_argument("--recbole", metavar="PYTHON", help="the Python of RecBole's environment")
    parser.add_argument("--seconds", type=float, default=60, help="how long the clients ask")
    options = parser.parse_args()
    recommender, prefixes = Recommender.load(options.run), read_prefixes(options.data)
    if not recommender.artifacts.ranker.reranker:
        parser.error("the run has no re-ranker")
    print(f"{len(recommender.ids):,} items, {torch.get_num_threads()} threads")
    for name in options.parts.split(","):
        parts[name](recommender, prefixes, options)


if __name__ == "__main__":
    main()
