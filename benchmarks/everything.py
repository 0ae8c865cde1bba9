"""Time every command and its function, on a tiny and a larger made-up input, beside a floor.

    python benchmarks/everything.py [--clicks 1000 100000]

A function's floor is the bare work in floors.py. A command's is that plus a Python process that
only imports the libraries that it cannot do without. Needs the dev extra.
"""

import argparse
import functools
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import floors
import numpy as np
import polars as pl
import torch
from processes import MGMI, cost_of, serving

import mgmi
from mgmi import etl, model
from mgmi.cli.reporting.writing import write_report
from mgmi.features import Store
from mgmi.features.signal_table import write_signals
from mgmi.features.store.summary import summary
from mgmi.features.tag_store import TagStore
from mgmi.model.runs.plan import make_plan
from mgmi.model.training.selection import validate

TOP = "SELECT item_num, count(*) FROM {} GROUP BY 1 ORDER BY 2 DESC LIMIT 5"
TORCH = "torch, numba, polars"
LONG = 0.3
"""What takes more seconds than this is timed once. Anything else gets the best of three."""
DAYS, EXAMPLES = 4, 10_000


class Job(NamedTuple):
    command: str | None
    libraries: str = "typer"
    name: str = ""
    function: Callable[[], object] | None = None
    floor: Callable[[], object] = lambda: None


def write_inputs(clicks: int) -> None:
    """Unlike `mgmi sample`: short sessions, a long tail of items, and walks among near ones.

    A customer has three sessions in a row. The log is followed by some days, of 2% of it each.
    """
    random, items, day = np.random.default_rng(41), clicks // 12, clicks // 50
    rows = clicks + DAYS * day
    session = np.cumsum(random.random(rows) < 1 / 4)
    first = (items * random.random(rows) ** 2).astype(int)[session]
    item = (first + random.geometric(0.3, rows)) % items
    log = pl.DataFrame({
        "session_id": session,
        "user_id": 1 + session // 3,
        "item_id": item,
        "time": 1_700_000_000 + 20 * np.arange(rows),
        "price": random.lognormal(3, 1, items).round(2)[item],
        "category": item // 40,
    })  # fmt: skip
    log[:clicks].write_csv("log.csv")
    for number, part in enumerate(log[clicks:].iter_slices(day)):
        part.write_csv(f"day-{number}.csv")
    tag = item // 4 + random.geometric(0.2, rows)
    pl.DataFrame({"user": session // 10, "item": item, "tag": tag})[:clicks].write_csv("tags.csv")


def data_jobs(clicks: int) -> Iterator[Job]:
    """Here and below, a job is timed before the next is made, and may use the last one's files."""
    yield Job("--help")
    yield Job("models", "pydantic, rich.table")
    folders, sample = map(str, count()), pl.read_csv(etl.sample("sample", clicks))
    yield Job(
        f"sample raw --events {clicks}", "numpy, polars",
        "sample", lambda: etl.sample(next(folders), clicks), lambda: sample.write_csv("copy.csv"),
    )  # fmt: skip
    yield Job(
        "etl events log.csv out --overwrite", "duckdb, polars, pyarrow",
        "build", lambda: etl.build("events", "log.csv", "out", overwrite=True),
        lambda: floors.sort_pass("log.csv", "session_id, time"),
    )  # fmt: skip
    one_pass = functools.partial(floors.query, TOP.format("'out/events.parquet'"))
    yield Job("info out", "duckdb", "summary", lambda: summary(Store.open("out")), one_pass)
    top = TOP.format("events")
    yield Job(
        f"sql out '{top}'", "duckdb", "Store.sql", lambda: Store.open("out").sql(top), one_pass
    )
    yield Job(
        None, "", "Store.history", lambda: Store.open("out").history("train"),
        lambda: list(map(np.load, Path("out/arrays").iterdir())),
    )  # fmt: skip
    write_signals(Store.open("out"), "valid", "signals.parquet")
    signals = pl.read_parquet("signals.parquet")
    yield Job(
        "signals out --output signals.parquet", "numba, polars, pyarrow",
        "write_signals", lambda: write_signals(Store.open("out"), "valid", "signals.parquet"),
        lambda: signals.write_parquet("copy.parquet"),
    )  # fmt: skip


def model_jobs() -> Iterator[Job]:
    store, versions = Store.open("out"), count(400)
    items, tested = store.manifest.counts.items, store.manifest.counts.splits["test"].targets
    # Finished work would be reused, so each call gets a setting of its own.
    yield Job(
        "compare out --models stan", TORCH,
        "compare", lambda: model.compare("out", ["stan"], settings={"recent": next(versions)}),
        lambda: model.fit("out", "stan", rerank=False),
    )  # fmt: skip
    plan = make_plan(store, "stan")
    yield Job(
        "tune out --model stan --trials 3", "torch, numba, optuna",
        "tune", lambda: model.tune("out", "stan", trials=3, seed=next(versions)),
        lambda: [validate(store, plan, torch.device("cpu")) for _ in range(3)],
    )  # fmt: skip
    yield Job(
        "fit out", TORCH, "fit", lambda: model.fit("out"),
        lambda: floors.fitting(store, model.Run.open("out").record),
    )  # fmt: skip
    yield Job(
        "evaluate out", TORCH,
        "evaluate", lambda: model.evaluate("out"), lambda: floors.scoring(tested, items),
    )  # fmt: skip
    recommender, sessions = model.Recommender.load("out"), store.sessions
    yield Job(
        "serve out", f"{TORCH}, fastapi, uvicorn",
        "Recommender.load", lambda: model.Recommender.load("out"),
        lambda: floors.read_files(recommender.run.path),
    )  # fmt: skip
    yield Job(
        "recommend out 3 4", TORCH,
        "recommend", lambda: recommender.recommend([3, 4]), lambda: floors.scoring(1, items),
    )  # fmt: skip
    yield Job(
        "recommend out --sessions log.csv --output next.parquet", f"{TORCH}, duckdb, pyarrow",
        "recommend_many", lambda: recommender.recommend_many(sessions),
        lambda: floors.scoring(len(sessions), items),
    )  # fmt: skip
    yield Job(
        "export out", f"{TORCH}, pyarrow",
        "export", lambda: model.export("out"), lambda: floors.scoring(items, items),
    )  # fmt: skip
    yield Job(
        "report out", f"{TORCH}, duckdb, altair, vl_convert",
        "write_report", lambda: write_report("out"), lambda: floors.charts("out/report.html"),
    )  # fmt: skip
    yield Job(
        f"distil out --output small --examples {EXAMPLES}", f"{TORCH}, onnx, onnxruntime",
        "distil", lambda: model.distil("out", "small", examples=EXAMPLES),
        lambda: floors.distilling(EXAMPLES, items),
    )  # fmt: skip


def daily_jobs(clicks: int) -> Iterator[Job]:
    run, items = model.Run.open("out").path, Store.open("out").manifest.counts.items
    yield Job(
        f"promote {run}", "pydantic",
        "promote", lambda: mgmi.promote(run), lambda: floors.read_files(run),
    )  # fmt: skip
    days, users = count(1), count(2)
    yield Job(
        "update out day-0.csv", f"{TORCH}, duckdb, pyarrow",
        "update", lambda: mgmi.update("out", f"day-{next(days)}.csv"),
        lambda: floors.updating("log.csv", clicks // 50, items),
    )  # fmt: skip
    yield Job(
        "forget out 1", f"{TORCH}, duckdb, pyarrow",
        "forget", lambda: mgmi.forget("out", next(users)),
        lambda: shutil.copytree("out", "copy", dirs_exist_ok=True),
    )  # fmt: skip
    yield Job(  # The command deletes runs. The function then finds none to delete.
        "prune out --keep 1", "pydantic", "prune", lambda: mgmi.prune("out", 1),
        lambda: [file.read_bytes() for file in run.parent.glob("*/run.json")],
    )  # fmt: skip


def tag_jobs() -> Iterator[Job]:
    libraries = "duckdb, polars, pyarrow, igraph, scipy.sparse"
    yield Job(
        "tags fit tags.csv tags --overwrite", libraries, "read_tags, fit_tags",
        lambda: model.fit_tags(etl.read_tags("tags.csv"), "tags", overwrite=True),
        lambda: (
            floors.sort_pass("tags.csv", "ALL"), floors.communities("tags", 2),
            floors.rankings("tags", 3),
        ),
    )  # fmt: skip
    yield Job(
        "tags compare tags --methods leiden --seeds 1", libraries,
        "compare_tags", lambda: model.compare_tags("tags", methods=["leiden"], seeds=1),
        lambda: (floors.communities("tags", 2), floors.rankings("tags", 6)),
    )  # fmt: skip
    yield Job(
        "tags recommend tags 3", "polars, scipy.sparse",
        "TagRecommender", lambda: model.TagRecommender.load("tags").recommend("3"),
        lambda: pl.read_parquet("tags/taggings.parquet"),
    )  # fmt: skip
    yield Job(
        "tags show tags", "polars",
        "TagStore.table", lambda: TagStore.open("tags").table("communities"),
        lambda: pl.read_parquet("tags/communities.parquet"),
    )  # fmt: skip


def seconds_of(function: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 3 and max(times, default=0) < LONG:
        start = perf_counter()
        function()
        times.append(perf_counter() - start)
    return min(times)


@functools.cache
def start_up(libraries: str) -> float:
    return cost_of(sys.executable, "-c", f"import typer, {libraries}").seconds


def command_seconds(words: list[str]) -> float:
    """For the server, until its first answer."""
    if words[0] != "serve":
        return cost_of(MGMI, *words).seconds
    start = perf_counter()
    with serving(words[1]) as (address, _), closing(HTTPConnection(address)) as http:
        http.request("GET", "/health")
        http.getresponse().read()
        return perf_counter() - start


def warm_up() -> None:
    """Compile the kernels, and pay what this process pays once."""
    write_inputs(12_000)
    write_signals(etl.build("events", "log.csv", "out"), "valid", "signals.parquet")
    model.fit("out", "stan", rerank=False)
    model.fit("out", epochs=1, settings={"min_steps": 1, "catch_up_epochs": 0}, rerank=False)
    write_report("out")
    model.evaluate("out")
    mgmi.recommend_file("out", "log.csv", "next.parquet")
    model.distil("out", "small", examples=100)
    mgmi.update("out", "day-0.csv")
    model.tune("out", "stan", trials=1)
    model.fit_tags(etl.read_tags("tags.csv"), "tags")


def measure(clicks: int) -> Iterator[tuple[str, list[float]]]:
    """For each job: seconds and ratio of the command, then of the function."""
    write_inputs(clicks)
    for jobs in (data_jobs(clicks), model_jobs(), daily_jobs(clicks), tag_jobs()):
        for job in jobs:
            words = shlex.split(job.command or "")
            command = command_seconds(words) if words else np.nan
            function = seconds_of(job.function) if job.function else np.nan
            floor = seconds_of(job.floor)
            whole = floor + start_up(job.libraries) if words else np.nan
            label = " ".join(words[: 2 if words[:1] == ["tags"] else 1])
            label += " --sessions" * ("--sessions" in words)
            yield f"{label} | {job.name}", [command, command / whole, function, function / floor]


def cell(seconds: float, ratio: float) -> str:
    if np.isnan(seconds):
        return ""
    time = f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.1f} ms"
    return f"{time} ({ratio:.{int(ratio < 10)}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks", type=int, nargs="+", default=[1_000, 100_000])
    sizes, results = parser.parse_args().clicks, []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        warm_up()
    for clicks in sizes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            results.append(dict(measure(clicks)))
    header = [f"{kind}, {clicks:,}" for kind in ("command", "function") for clicks in sizes]
    print("| command | function |", " | ".join(header), "|\n|" + "---|" * (2 + len(header)))
    for job in results[0]:
        cells = [cell(*result[job][at : at + 2]) for at in (0, 2) for result in results]
        print(f"| {job} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
