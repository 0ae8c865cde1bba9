"""A run of any number of made-up items, with no training. It shows speed, never accuracy.

    python benchmarks/made_up_run.py RUN FOLDER [--items 1000000]

RUN, a default fit of a log without users, gives the layers and the re-ranker. An item's embedding
is the sum of random vectors for its department, category, family and itself.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.features.dataset.sessions import Sessions
from mgmi.model import Recommender
from mgmi.model.runs.record import RECORD, write_files

LEVELS = {20_000: 0.4, 500: 0.6, 20: 0.5, 1: 0.55}
"""The mean size of a group at each level, and the length of its vector."""
CATEGORY, LENGTH = 500, 4


def made_up_catalogue(count, width, random):
    """Return the embeddings and each item's category. Like items have nearby numbers."""
    vectors, cuts, groups = np.zeros((count, width), np.float32), random.random(count), {}
    for size, length in LEVELS.items():
        groups[size] = np.cumsum(cuts < 1 / size)
        centres = random.standard_normal((groups[size][-1] + 1, width), np.float32)
        vectors += (centres * np.float32(length / width**0.5))[groups[size]]
    return vectors, groups[CATEGORY].astype(np.int32)


def made_up_history(categories, like, random):
    """Every item is clicked once, and as many clicks again follow a power law. A session's clicks
    are of items near each other."""
    count = len(categories)
    every = np.argsort(np.arange(count) + 50 * random.random(count)).reshape(-1, LENGTH)
    centres = random.permutation(count)[(count ** random.random(len(every))).astype(int) - 1]
    popular = (centres[:, None] + random.geometric(0.05, every.shape)) % count
    clicks = random.permutation(np.concatenate([every, popular])).ravel().astype(np.int32)
    unknown = Csr(np.zeros(count + 1, np.int64), np.empty(0, np.int32))
    features = dict.fromkeys(like.item_features, unknown)
    if len(like.item_features["category"].indices):
        features["category"] = Csr(np.arange(count + 1), categories)
    log = Sessions(Csr(np.arange(0, len(clicks) + 1, LENGTH), clicks))
    return History.of(log, features, np.ones(len(clicks), bool))


@torch.no_grad()
def made_up_artifacts(template, count):
    random, like = np.random.default_rng(0), template.artifacts.model
    vectors, categories = made_up_catalogue(count, like.settings.dim, random)
    model = type(like)(like.settings, made_up_history(categories, like.history, random))
    model.initialise()
    for ours, theirs in zip(model.parameters(), like.parameters(), strict=True):
        if ours.shape == theirs.shape:
            ours.copy_(theirs)
    model.item_embedding.weight.copy_(torch.from_numpy(vectors)).mul_(10)
    model.freeze()
    items = template.artifacts.items.clear(count).with_columns(
        item_id=pl.int_range(count).cast(str), category_id=pl.Series(categories).cast(str)
    )
    if "categories" in items.columns:
        items = items.with_columns(categories=pl.concat_list("category_id"))
    return replace(template.artifacts, ranker=template.artifacts.ranker.on(model), items=items)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", type=int, default=1_000_000)
    options = parser.parse_args()
    template = Recommender.load(options.run)
    options.folder.mkdir(parents=True)
    checksums = write_files(options.folder, made_up_artifacts(template, options.items).files())
    record = template.run.record.model_copy(update={"checksums": checksums})
    (options.folder / RECORD).write_text(record.model_dump_json())


if __name__ == "__main__":
    main()
