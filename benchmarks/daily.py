"""A shop's days, replayed: what `mgmi update` costs, and how good its runs are.

    python benchmarks/daily.py replay LOG CATALOG FOLDER [--days 14] [--refits 9]
    python benchmarks/daily.py large FOLDER [--events 41000000]

`replay` fits on all but a real log's last days, and adds those one at a time. After the updates
that `--refits` numbers, it also builds and fits from scratch. The updated run and the refitted one
of that moment, and the first run, are then scored on the days up to the next such moment.
Costs are CPU seconds of whole processes; set OMP_NUM_THREADS=1.

`large` times the last day of a made-up log. Its first run is the default model with a re-ranker,
but is trained on a hundredth of one epoch, as a whole fit takes too long to repeat.
"""

import argparse
import resource
import shutil
import statistics
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import torch
from processes import cost_of

import mgmi
from mgmi.features.dataset.held_out import HeldOut
from mgmi.features.store.inputs import numbers_in
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.training import epochs, fit, reranking, selection, trainer

MGMI = [sys.executable, "-m", "mgmi.cli"]
DAY = pl.col("time").dt.date()


def spent() -> float:
    """Return the CPU seconds of all the processes that this one has waited for."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cpu_seconds(*words: object) -> float:
    start = spent()
    subprocess.run([*MGMI, *map(str, words)], check=True, stdout=sys.stderr)
    return spent() - start


def build_and_fit(log: pl.DataFrame, catalog: Path, out: Path) -> float:
    log.write_parquet(file := out.with_suffix(".parquet"))
    built = cpu_seconds("etl", "events", file, out, "--catalog", catalog)
    return built + cpu_seconds("fit", out, "--all-data")


def hits(run: Path, whole: mgmi.Store, days: list) -> np.ndarray:
    """Return 100 or 0 for each target of the sessions that begin on some days."""
    artifacts = Artifacts.load(mgmi.Run.at(run), torch.device("cpu"))
    chosen = whole.sessions.filter(pl.col("started_at").dt.date().is_in(days))
    sessions = chosen["session_num"].to_numpy().astype(np.int64)
    items = numbers_in(artifacts.items["item_id"], whole.items["item_id"])
    targets = HeldOut.of(artifacts.model.history, whole.history("test"), sessions, items).targets
    ranks = artifacts.ranker.rank(targets)[0][-1]
    return 100.0 * ((ranks > 0) & (ranks <= 20))


def replay(options: argparse.Namespace) -> None:
    log, folder = pl.read_parquet(options.log), options.folder
    days = log.select(DAY.unique().sort()).to_series()[-options.days :].to_list()
    folder.mkdir(parents=True)
    whole = mgmi.build("events", log, folder / "whole", catalog=options.catalog, split="1/0/0")
    out = folder / "out"
    refit_costs = [build_and_fit(log.filter(days[0] > DAY), options.catalog, out)]
    live, update_costs = [mgmi.Run.open(out).path], []
    for day in days:
        log.filter(day == DAY).write_parquet(file := folder / f"{day}.parquet")
        update_costs.append(cpu_seconds("update", out, file))
        live.append(mgmi.Run.open(out).path)
    scores = {"updated": [], "refitted": [], "never updated": []}
    for done, stop in pairwise([*options.refits, len(days)]):
        refit = folder / f"refit-{done}"
        refit_costs.append(build_and_fit(log.filter(days[done] > DAY), options.catalog, refit))
        for name, run in zip(scores, [live[done], mgmi.Run.open(refit).path, live[0]], strict=True):
            scores[name].append(hits(run, whole, days[done:stop]))
        print(f"after {done} updates:", {k: round(v[-1].mean(), 2) for k, v in scores.items()})
    means = {name: np.concatenate(each).mean() for name, each in scores.items()}
    print(f"P@20 on {sum(map(len, scores['updated'])):,} targets:")
    for name, mean in means.items():
        print(f"  {name:14} {mean:6.2f}  {mean / means['refitted']:7.1%} of the refit's")
    each_day = [hits(run, whole, [day]) for run, day in zip(live, days, strict=False)]
    print(
        f"all {len(days)} days: updated each day {np.concatenate(each_day).mean():.2f}, never "
        f"updated {hits(live[0], whole, days).mean():.2f}; {len(set(live)) - 1} updates went live"
    )
    update, refit = statistics.median(update_costs), min(refit_costs)
    print(f"CPU seconds: update {update:.1f}, rebuild and refit {refit:.1f}: {update / refit:.3f}")


def prepare_large(folder: Path, events: int) -> None:
    """Leave a store of all days but the last, its hastily trained run, and that day's file."""
    log = mgmi.sample(folder / "raw", events=events)
    with log.open("r+b") as rows, (folder / "day.csv").open("wb") as day:
        day.write(rows.readline())
        rows.seek(log.stat().st_size * 30 // 31)  # The log is of 31 days, in order of time.
        rows.readline()
        end = rows.tell()
        shutil.copyfileobj(rows, day)
        rows.truncate(end)
    mgmi.build("cosmetics", log, folder / "fitted")
    log.unlink()

    def few_targets(history, settings):
        return trainer.training_targets(history, settings, np.arange(0, history.sessions.rows, 100))

    with (
        patch.object(epochs, "training_targets", few_targets),
        patch.object(trainer, "PARTS", 1),
        patch.object(fit, "validation", lambda *given: selection.validation(*given, 4000)),
        patch.object(reranking, "selection_metric", side_effect=[1, 0]),  # It is to be kept.
    ):
        settings = {"catch_up_epochs": 0}
        mgmi.fit(folder / "fitted", epochs=1, settings=settings, all_data=True)


def large(options: argparse.Namespace) -> None:
    folder, out = options.folder, options.folder / "out"
    if not folder.exists():
        prepare_large(folder, options.events)
    shutil.rmtree(out, ignore_errors=True)
    before = mgmi.Store.open(shutil.copytree(folder / "fitted", out)).manifest.counts
    start = spent()
    cost = cost_of(*MGMI, "update", out, folder / "day.csv")
    after = mgmi.Store.open(out).manifest.counts
    print(
        f"{after.rows_read - before.rows_read:,} rows added to {before.rows_read:,}: "
        f"{cost.seconds:.0f} s, {spent() - start:.0f} CPU seconds, {cost.peak_bytes / 1e9:.1f} GB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for work, paths in {replay: ["log", "catalog", "folder"], large: ["folder"]}.items():
        command = commands.add_parser(work.__name__)
        command.set_defaults(work=work)
        for name in paths:
            command.add_argument(name, type=Path)
    commands.choices["replay"].add_argument("--days", type=int, default=14)
    commands.choices["replay"].add_argument("--refits", type=int, nargs="+", default=[9])
    commands.choices["large"].add_argument("--events", type=int, default=41_000_000)
    options = parser.parse_args()
    options.work(options)


if __name__ == "__main__":
    main()
