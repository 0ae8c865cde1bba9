"""The whole of a plain `mgmi fit` on Diginetica, beside one epoch of RecBole's SR-GNN.

    python benchmarks/whole_fit.py DATA STORE RECBOLE_PYTHON [--seed 0]

STORE is built from DATA's diginetica.parquet. RecBole's epoch is its training targets divided by
the rate that it keeps up for 15 seconds.
"""

import argparse
from pathlib import Path

from processes import MGMI, cost_of, recbole

RECBOLE_TARGETS = 719_470


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "store", "recbole"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seed", default=0)
    options = parser.parse_args()
    seconds, peak = cost_of(MGMI, "fit", options.store, "--seed", options.seed)
    theirs = recbole(options.recbole, options.data, "--train", "SRGNN", "--seconds", 15)
    epoch = RECBOLE_TARGETS / theirs["train_targets_per_second"]["SRGNN"]
    print(f"mgmi fit: {seconds:.0f} s, {peak / 1e9:.2f} GB. One epoch of RecBole: {epoch:.0f} s.")


if __name__ == "__main__":
    main()
