"""Time `mgmi etl` beside one bare DuckDB pass over the same files, each as a whole process.

    python benchmarks/etl.py FOLDER [INPUT ...] [--repeats 3] [--memory 2GB] [--engine spark]

`--earlier FOLDER` also times the release that `pip install --no-deps --target FOLDER` put there.

The inputs are made up, written to FOLDER on first use, and kept there with their stores.
"""

import argparse
import sys
from pathlib import Path

from etl_inputs import make
from processes import MGMI, cost_of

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("inputs", nargs="*", default=INPUTS[:1], help=", ".join(INPUTS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--earlier", type=Path)
    options, flags = parser.parse_known_args()
    beside = "   earlier s   of earlier" if options.earlier else ""
    print(f"input           bare pass s    etl s   ratio   etl GB   sort pass s{beside}")
    for name in options.inputs:
        raw, out = options.folder / name, options.folder / f"{name}-store"
        if not raw.exists():
            make(name, raw)
        bare, etl, sort, earlier = [], [], [], []
        for _ in range(options.repeats):
            bare.append(cost_of(sys.executable, "-c", BARE_PASS, *sorted(raw.iterdir())).seconds)
            etl.append(cost_of(MGMI, "etl", name.split("-")[0], raw, out, "--overwrite", *flags))
            if options.earlier:
                command = "env", f"PYTHONPATH={options.earlier}", MGMI, "etl", name.split("-")[0]
                earlier.append(cost_of(*command, raw, f"{out}-earlier", "--overwrite").seconds)
            if name in SORTS:
                file, order = SORTS[name]
                written = options.folder / "sorted.parquet"
                sort.append(
                    cost_of(sys.executable, "-c", SORT_PASS, raw / file, order, written).seconds
                )
        seconds, memory = min(etl).seconds, max(one.peak_bytes for one in etl) / 1e9
        figures = f"{min(bare):11.2f} {seconds:8.2f} {seconds / min(bare):7.1f} {memory:8.2f}"
        figures += f"{min(sort):14.2f}" if sort else " " * 14
        figures += f"{min(earlier):12.2f} {seconds / min(earlier):12.2f}" if earlier else ""
        print(f"{name:15} {figures}", flush=True)


if __name__ == "__main__":
    main()
