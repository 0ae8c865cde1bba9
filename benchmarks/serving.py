"""The speed of recommending with a run fitted on Diginetica, beside an earlier release.

    python benchmarks/serving.py DATA RUN [--earlier FOLDER [--earlier-run RUN]]
        [--parts python,http,bulk,million] [--recbole PYTHON]

FOLDER holds that release's package, as `pip install --no-deps --target FOLDER` makes it. Both
sides serve RUN, unless the earlier one is given its own. Requests are the prefixes of the
benchmark's test sessions. recbole_side.py says how to make RecBole's environment. Needs the dev
extra, and wrk.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from time import perf_counter, sleep

import numpy as np
import polars as pl
import psutil
from processes import MGMI, cost_of, recbole, serving

from mgmi.cli.bulk import recommend_file
from mgmi.model import Recommender, Run
from mgmi.model.ranking.ranker import Ranker

HERE = Path(__file__).parent
RECBOLE, NOW, EARLIER = "RecBole's SR-GNN", "this release", "the earlier one"
ROUNDS, CONNECTIONS = 8, 64


def read_prefixes(data):
    log = pl.read_parquet(data / "benchmarks" / "diginetica.parquet").filter(split="test")
    sessions = log.group_by("session_id", maintain_order=True).agg(pl.col("item_id").cast(str))
    lists = [items[:end] for items in sessions["item_id"].to_list() for end in range(1, len(items))]
    return [lists[place] for place in np.random.default_rng(0).permutation(len(lists))]


def sides_of(options):
    """Return each side's run and environment."""
    sides = {NOW: (options.run, None)}
    if options.earlier:
        env = os.environ | {"PYTHONPATH": options.earlier}
        sides[EARLIER] = options.earlier_run or options.run, env
    return sides


def in_turns(title, sides, prefixes, size):
    """Time each side on the same prefixes, a round at a time. The first round warms them up."""
    times = {name: [] for name in sides}
    for turn in range(ROUNDS + 1):
        for name, side in sides.items():
            sleep(0.05)  # The last side's threads stop spinning.
            times[name] += side(prefixes[turn * size : (turn + 1) * size]) * (turn > 0)
    for name, each in times.items():
        median, late = np.quantile(each, [0.5, 0.99])
        print(f"{title}, {name}: median {median:.2f} ms, mean {np.mean(each):.2f}, 99th {late:.2f}")
    if EARLIER in times:
        median, mean = (of(times[NOW]) / of(times[EARLIER]) for of in (np.median, np.mean))
        print(f"That is {median:.2f} of the earlier median, and {mean:.2f} of its mean")


def started(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen([sys.executable, *command], **options))
    stack.callback(process.kill)
    return process


def python(prefixes, options):
    def timed(process, sessions):
        print(json.dumps(sessions), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        sides = {
            name: partial(timed, started(stack, HERE / "serving_side.py", run, env=env, **pipes))
            for name, (run, env) in sides_of(options).items()
        }
        in_turns("In Python", sides, prefixes, 100)
        for _ in os.sched_getaffinity(0):
            started(stack, "-c", "while True: pass")
        in_turns("In Python, with every core busy", sides, prefixes, 40)


def post(address, bodies):
    """Send each body when the last is answered, and return their milliseconds."""
    times = []
    with closing(HTTPConnection(address)) as connection:
        for body in bodies:
            start = perf_counter()
            connection.request("POST", "/recommend", body)
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200
            times.append(1000 * (perf_counter() - start))
    return times


def wrk(address, bodies, seconds, rate=None):
    """Ask as fast as the answers come or, with pauses that allow 5 ms for one, at about `rate`."""
    pause = 1000 * CONNECTIONS / rate - 5 if rate else 0
    flags = "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", HERE / "load.lua"
    said = subprocess.check_output(["wrk", *flags, f"http://{address}", "--", bodies, str(pause)])
    return json.loads(said.splitlines()[-1])


def describe(title, runs):
    """Print, and return the rate of, the median of each figure."""
    rate, p50, p90, p99 = (
        np.median([run[key] for run in runs]) for key in runs[0] if key != "errors"
    )
    print(
        f"{title}: {rate:,.0f} a second, {sum(run['errors'] for run in runs)} errors; median "
        f"{p50:.1f} ms, 90th percentile {p90:.1f}, 99th {p99:.1f}"
    )
    return rate


def http(prefixes, options):
    bodies = [json.dumps({"items": items}).encode() for items in prefixes]
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(serving(*it)) for name, it in sides_of(options).items()
        }
        addresses = {name: address for name, (address, _) in servers.items()}
        sides = {name: partial(post, address) for name, address in addresses.items()}
        in_turns("Over HTTP", sides, bodies, 100)

        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "bodies")
        file.write_bytes(b"\n".join(bodies))
        load, rates = partial(wrk, bodies=file, seconds=options.seconds), {}
        rounds = [[load(address) for address in addresses.values()] for _ in range(3)]
        for name, runs in zip(addresses, zip(*rounds, strict=True), strict=True):
            rates[name] = describe(f"{CONNECTIONS} connections, {name}", runs)
        paces = {"Half its rate": rates[NOW] / 2}
        if EARLIER in rates:
            print(f"That is {rates[NOW] / rates[EARLIER]:.1f} times the earlier rate")
            paces["Four times the earlier rate"] = 4 * rates[EARLIER]
        for title, rate in paces.items():
            describe(title, [load(addresses[NOW], rate=rate)])

        large = json.dumps({"items": prefixes[0], "only": list(range(125_000))}).encode()
        for name, (address, pid) in servers.items():
            with ThreadPoolExecutor(4) as threads:  # Some share the large request's worker.
                others = threads.map(post, [address] * 4, [bodies[:60]] * 4)
                own = post(address, [large])[0]
                longest = max(map(max, others))
            family = [psutil.Process(pid), *psutil.Process(pid).children()]
            memory = sum(process.memory_full_info().pss for process in family) / 1e6
            print(
                f"{name}: 125,000 ids in {own:.0f} ms, others meanwhile in at most {longest:.0f}; "
                f"{len(family)} processes in {memory:,.0f} MB"
            )


def write_log(prefixes, count, path):
    lists = pl.Series(prefixes).gather(np.arange(count) % len(prefixes))
    pl.DataFrame({"item_id": lists}).with_row_index("session_id").explode("item_id").write_csv(path)


def bulk(prefixes, options):
    """Ours is from a CSV file to a Parquet file. RecBole's data is already in memory."""

    def ours(recommender):
        start = perf_counter()
        recommend_file(recommender, log, log.with_suffix(".parquet"))
        return len(prefixes) / (perf_counter() - start)

    def theirs():
        measured = recbole(options.recbole, options.data, "--evaluate", "SRGNN")
        return measured["evaluated_sessions_per_second"]["SRGNN"]

    recommender = Recommender.load(options.run)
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


def million(prefixes, options):
    with tempfile.TemporaryDirectory() as scratch:
        for count in (100_000, 1_000_000):
            write_log(prefixes, count, log := Path(scratch, "log.csv"))
            files = f"--sessions={log}", f"--output={scratch}/out.parquet"
            seconds, peak = cost_of(MGMI, "recommend", options.run, *files)
            print(f"{count:,} sessions: {seconds:.0f} s, at most {peak / 1e6:,.0f} MB")


def main():
    parts = {part.__name__: part for part in (python, http, bulk, million)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with benchmarks/diginetica.parquet")
    parser.add_argument("run", help="a re-ranked run of mgmi on that file")
    parser.add_argument("--earlier", metavar="FOLDER", help="an earlier release's package")
    parser.add_argument("--earlier-run", metavar="RUN", help="if that release cannot open RUN")
    parser.add_argument("--parts", default=",".join(parts))
    parser.add_argument("--recbole", metavar="PYTHON", help="the Python of RecBole's environment")
    parser.add_argument("--seconds", type=int, default=5, help="how long wrk asks, each time")
    options = parser.parse_args()
    if not Run.open(options.run).record.reranked:
        parser.error("the run has no re-ranker")
    prefixes = read_prefixes(options.data)
    for name in options.parts.split(","):
        parts[name](prefixes, options)


if __name__ == "__main__":
    main()
