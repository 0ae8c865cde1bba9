"""Time RecBole 1.2.1 on Diginetica with d 128 and batches of 512, and print JSON.

Run this with the Python of an environment of its own:

    pip install torch==2.13.0 recbole==1.2.1 "numpy<2" "pandas<3" "pyarrow<22"
    python benchmarks/recbole_side.py DATA --train STAMP SRGNN --evaluate SRGNN

RecBole gets the whole catalogue and a random sample of the prefixes, as a step's cost does not
depend on how many there are. Its loading and first steps are not timed.
"""

import argparse
import contextlib
import itertools
import json
import sys
import tempfile
import warnings
from pathlib import Path
from time import perf_counter

import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.trainer import Trainer
from recbole.utils import get_model, init_seed

MODELS = ("STAMP", "GRU4Rec", "NARM", "SRGNN", "SASRec")
CONTEXT, BATCH = 50, 512
SAMPLES = {"train": 40 * BATCH, "test": 8 * BATCH}
SETTINGS = {
    "USER_ID_FIELD": "session_id",
    "load_col": None,
    "benchmark_filename": ["train", "test", "test"],
    "alias_of_item_id": ["item_id_list"],
    "train_neg_sample_args": None,
    "MAX_ITEM_LIST_LENGTH": CONTEXT,
    "embedding_size": 128,
    "hidden_size": 128,
    "inner_size": 128,
    "train_batch_size": BATCH,
    "eval_batch_size": BATCH,
    "metrics": ["Hit", "MRR"],
    "topk": [10, 20],
    "valid_metric": "MRR@20",
    "use_gpu": False,
}


def write_atomic_files(log, folder):
    folder.mkdir()
    items = log["item_id"].astype(str).to_numpy()
    (folder / "log.item").write_text("\n".join(["item_id:token", *pd.unique(items)]))
    log["seen"] = log.groupby("session_id").cumcount().clip(upper=CONTEXT)
    for split, count in SAMPLES.items():
        sample = log[(log["split"] == split) & (log["seen"] > 0)].sample(count, random_state=0)
        lines = ["session_id:token\titem_id_list:token_seq\titem_id:token"]
        for row, seen in sample["seen"].items():
            lines.append(f"{row}\t{' '.join(items[row - seen : row])}\t{items[row]}")
        (folder / f"log.{split}.inter").write_text("\n".join(lines))


def prepare(model):
    config = Config(model=model, dataset="log", config_dict=SETTINGS | {"data_path": "."})
    init_seed(0, reproducibility=False)
    train, _, test = data_preparation(config, create_dataset(config))
    return Trainer(config, get_model(model)(config, train.dataset)), train, test


def training_rate(model, seconds):
    trainer, train, _ = prepare(model)
    batches = itertools.chain.from_iterable(itertools.repeat(train))
    trainer._train_epoch(itertools.islice(batches, 3), 0)
    start, done = perf_counter(), 0
    while perf_counter() - start < seconds:
        trainer._train_epoch(itertools.islice(batches, 4), 0)
        done += 4 * BATCH
    return done / (perf_counter() - start)


def evaluation_rate(model, seconds):
    trainer, _, test = prepare(model)
    trainer.evaluate(test, load_best_model=False)
    start, done = perf_counter(), 0
    while perf_counter() - start < seconds:
        trainer.evaluate(test, load_best_model=False)
        done += SAMPLES["test"]
    return done / (perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with benchmarks/diginetica.parquet")
    parser.add_argument("--train", nargs="+", default=[], choices=MODELS)
    parser.add_argument("--evaluate", nargs="+", default=[], choices=MODELS)
    parser.add_argument("--seconds", type=float, default=4, help="for each timing, at least")
    options = parser.parse_args()
    del sys.argv[1:]  # RecBole reads them too.
    warnings.simplefilter("ignore", FutureWarning)
    log = pd.read_parquet(options.data / "benchmarks" / "diginetica.parquet")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_atomic_files(log, Path("log"))
        result = {
            "threads": torch.get_num_threads(),
            "train_targets_per_second": {
                model: training_rate(model, options.seconds) for model in options.train
            },
            "evaluated_sessions_per_second": {
                model: evaluation_rate(model, options.seconds) for model in options.evaluate
            },
        }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
