"""Time `mgmi etl` beside one bare DuckDB pass over the same files, each as a whole process.

    python benchmarks/etl.py FOLDER [INPUT ...] [--repeats 3] [--memory 2GB] [--engine spark]

The inputs are made up, written to FOLDER on first use, and kept there with their stores.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

INPUTS = ["cosmetics", "diginetica", "amazon", "yoochoose", "cosmetics-41m"]
BARE_PASS = """
import sys, duckdb
for path in sys.argv[1:]:
    reader = "read_json" if ".json" in path else "read_csv"
    duckdb.execute(f"SELECT count(COLUMNS(*)) FROM {reader}(?)", [path]).fetchall()
"""
SORT_PASS = """
import sys, duckdb
path, order, out = sys.argv[1:]
duckdb.sql(f"FROM read_csv(?) ORDER BY {order}", params=[path]).write_parquet(out)
"""
SORTS = {
    "diginetica": ("train-item-views.csv", "1, 4"),
    "yoochoose": ("yoochoose-clicks.dat", "1, 2"),
}
"""Where every row is kept, the least that any ETL does is to sort them once and write them."""


def run(*command: object) -> tuple[float, float]:
    """Seconds, and the most memory held in GB."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def make_input(name: str, raw: Path) -> None:
    from etl_inputs import make

    make(name, raw)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("inputs", nargs="*", default=INPUTS[:1], help=", ".join(INPUTS))
    parser.add_argument("--repeats", type=int, default=3)
    options, flags = parser.parse_known_args()
    mgmi = Path(sys.executable).with_name("mgmi")
    print("input           bare pass s    etl s   ratio   etl GB   sort pass s")
    for name in options.inputs:
        raw, out = options.folder / name, options.folder / f"{name}-store"
        if not raw.exists():
            # In a process of its own: a child's peak memory counts that of its parent.
            maker = multiprocessing.Process(target=make_input, args=(name, raw))
            maker.start()
            maker.join()
        bare, etl, sort = [], [], []
        for _ in range(options.repeats):
            bare.append(run(sys.executable, "-c", BARE_PASS, *sorted(raw.iterdir()))[0])
            etl.append(run(mgmi, "etl", name.split("-")[0], raw, out, "--overwrite", *flags))
            if name in SORTS:
                file, order = SORTS[name]
                written = options.folder / "sorted.parquet"
                sort.append(run(sys.executable, "-c", SORT_PASS, raw / file, order, written)[0])
        seconds, memory = min(one[0] for one in etl), max(one[1] for one in etl)
        figures = f"{min(bare):11.2f} {seconds:8.2f} {seconds / min(bare):7.1f} {memory:8.2f}"
        print(f"{name:15} {figures}", f"{min(sort):13.2f}" if sort else "", flush=True)


if __name__ == "__main__":
    main()
