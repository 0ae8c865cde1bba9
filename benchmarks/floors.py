"""The least that each job of everything.py could do: the same bytes or products, in bare calls."""

import functools
from pathlib import Path

import duckdb
import igraph
import numpy as np
import polars as pl
import torch
import vl_convert

from mgmi.features.tag_store import TagStore
from mgmi.model.distillation import student
from mgmi.model.networks.mgmi.settings import MgmiSettings
from mgmi.model.nn.hardware import linear, mixed_precision

DIM, NEGATIVES = MgmiSettings().dim, MgmiSettings().negatives
ROWS = 1024
CHART = {"data": {"values": [{"x": 1}]}, "mark": "bar", "encoding": {"x": {"field": "x"}}}


def query(sql):
    with duckdb.connect() as connection:
        return connection.sql(sql).fetchall()


def sort_pass(log, order):
    with duckdb.connect() as connection:
        connection.sql(f"FROM '{log}' ORDER BY {order}").write_parquet("sorted.parquet")


def read_files(folder):
    return [file.read_bytes() for file in Path(folder).iterdir() if file.is_file()]


@functools.cache
def vectors(rows):
    return torch.randn(rows, DIM)


@torch.no_grad()
def scoring(sessions, items):
    """Every item's score, and the best of them."""
    for start in range(0, sessions, ROWS):
        linear(vectors(min(ROWS, sessions - start)), vectors(items)).numpy().argmax(1)


@torch.no_grad()
def training(targets, items, negatives=NEGATIVES):
    """The softmax's three products: one forward and two backward."""
    keys = vectors(min(items, negatives))
    with mixed_precision(keys.device):
        for start in range(0, targets, ROWS):
            queries = vectors(min(ROWS, targets - start))
            scores = queries @ keys.T
            scores @ keys, scores.T @ queries


def fitting(store, record):
    """The epochs, and one scoring of each later split."""
    counts = store.manifest.counts
    early, last = record.settings["early_negatives"] or NEGATIVES, record.settings["epochs"] - 1
    for epoch in range(len(record.epochs)):
        training(counts.splits["train"].targets, counts.items, early if epoch < last else NEGATIVES)
    scoring(counts.splits["valid"].targets + counts.splits["test"].targets, counts.items)


def updating(log, clicks, items):
    """The log sorted again, and the day's clicks scored once and learned once."""
    sort_pass(log, "session_id, time")
    scoring(clicks, items)
    training(clicks, items)


def distilling(examples, items):
    """The run's answer to each example, and the student's epochs over them."""
    scoring(examples, items)
    training(student.EPOCHS * examples, items, student.NEGATIVES)


def charts(page):
    for _ in range(Path(page).read_text("utf-8").count('class="marks"')):
        vl_convert.vegalite_to_svg(CHART)


def communities(folder, times):
    edges = pl.read_parquet(f"{folder}/tag_graph.parquet")
    for _ in range(times):
        graph = igraph.Graph(np.asarray(edges.select("tag_a", "tag_b")).tolist())
        graph.community_leiden("modularity", edges["weight"].to_list())


def rankings(folder, times):
    """A score for each scored user and each resource, and each user's best."""
    manifest = TagStore.open(folder).manifest
    for _ in range(times):
        np.ones((manifest.test["users"], manifest.counts["items"]), np.float32).argmax(1)
