"""From a run to a small network that any language can serve."""

import json
import logging
from os import PathLike
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from mgmi.features.dataset.csr import Csr
from mgmi.features.errors import InputError, extra
from mgmi.features.io.atomic import new_version
from mgmi.features.io.guard import check_output, reading
from mgmi.features.ranking.top_k import NONE
from mgmi.model.base import Model, Network, unit
from mgmi.model.distillation.lessons import Lessons, make_lessons
from mgmi.model.distillation.student import EPOCHS, WIDTH, Student, learn
from mgmi.model.evaluation.metrics import found_in
from mgmi.model.nn.hardware import repeatable, reuse_freed_memory, training_resources
from mgmi.model.progress import progress_bar
from mgmi.model.runs.artifacts import Artifacts
from mgmi.model.runs.record import Run

log = logging.getLogger("mgmi")

MODEL, ITEM_IDS = "model.onnx", "item_ids.json"
FOR_EACH_ITEM, FEWEST, MOST = 15, 100_000, 2_000_000
"""By default there are so many examples for each clicked item, within these bounds."""
LIMIT = 20_000_000
MOST_ITEMS = 5_000_000
"""An ONNX file holds at most 2 GB."""
CHECKED, CUTOFF = 1000, 20


class Distilled(TypedDict):
    """What `distil` wrote."""

    model: str
    """The path of the ONNX file."""
    item_ids: str
    """The path of a JSON list, whose entry `n` is the id of the model's item `n`."""
    run: str
    examples: int
    agreement: float
    """The percentage of the run's best 20 that the file gives too, on further made-up sessions."""


def distil(
    run: str | PathLike[str],
    output: str | PathLike[str],
    *,
    examples: int | None = None,
    seed: int = 0,
) -> Distilled:
    """Teach a small network to answer as a whole re-ranked run does, and write it as ONNX.

    It learns from sessions that the run makes up, and reads item ids alone.

    Args:
        run: A run's folder, or a store for its live run.
        output: The folder for `model.onnx` and `item_ids.json`. Its other files are kept.
        examples: How many of the run's answers to learn from. By default, 15 for each clicked
            item, from 100,000 to 2,000,000.
        seed: The same seed gives the same result on the same machine and number of threads.

    Returns:
        The paths written, and how well the new network agrees with the run.
    """
    with extra("distil"):
        from mgmi.model.distillation.graph import best_items, to_onnx

    if examples is not None and not 1 <= examples <= LIMIT:
        raise InputError(f"examples is {examples:,}. Ask for 1 to {LIMIT:,}.")
    if seed < 0:
        raise InputError(f"the seed is {seed}. Use one from 0.")
    opened, folder = Run.open(run), Path(output)
    if folder.is_file() or folder.suffix.lower() == ".onnx":
        raise InputError(f"{folder} names a file, and distil writes two. Name a folder.")
    with reading(opened):
        for name in (MODEL, ITEM_IDS):
            check_output(folder / name)
    artifacts = load_teacher(opened)
    teacher, random = artifacts.ranker, np.random.default_rng(seed)
    clicked = int(np.count_nonzero(teacher.model.history.clicks_per_item))
    examples = examples or min(max(FOR_EACH_ITEM * clicked, FEWEST), MOST)

    with new_version(folder, MODEL) as draft, training_resources():
        reuse_freed_memory()
        with progress_bar("Asking the run", examples) as advance:
            lessons = make_lessons(teacher, examples, random, advance)
        with (
            repeatable(int(random.integers(1 << 62)), torch.device("cpu")),
            progress_bar("Learning", EPOCHS * len(lessons.items)) as advance,
        ):
            student = Student(teacher.model.history, first_keys(teacher.model))
            learn(student, lessons, random, advance=advance)
        # A store numbers items as they are first clicked, which would spell out early sessions.
        ids = artifacts.items["item_id"]
        order = ids.arg_sort().to_numpy().astype(np.int64)
        content = to_onnx(student, teacher.model.fallback, order).SerializeToString()
        (draft / MODEL).write_bytes(content)
        (draft / ITEM_IDS).write_text(json.dumps(ids.gather(order).to_list()))
        further = make_lessons(teacher, min(CHECKED, examples), random)
        share = agreement(best_items(content, order, further.targets.prefixes(), CUTOFF), further)
    log.info(f"On made-up sessions, the new network gives {share:.1f}% of the run's best {CUTOFF}.")
    return Distilled(
        model=str(folder / MODEL),
        item_ids=str(folder / ITEM_IDS),
        run=opened.record.name,
        examples=len(lessons.items),
        agreement=share,
    )


def load_teacher(run: Run) -> Artifacts:
    artifacts = Artifacts.load(run, torch.device("cpu")).indexed(run)
    if not isinstance(artifacts.model, Network) and not artifacts.ranker.reranker:
        raise InputError(
            f"{run.path} is {run.record.model} with no re-ranker, whose scores are not chances to "
            "learn from. Distil a run of a network, such as that of a plain mgmi fit."
        )
    if (count := len(artifacts.items)) > MOST_ITEMS:
        raise InputError(
            f"{run.path} has {count:,} items, and an ONNX file has room for {MOST_ITEMS:,}. "
            "Use mgmi serve."
        )
    return artifacts


def first_keys(model: Model) -> Tensor | None:
    """Return a network's own keys, along their WIDTH main axes if they are wider."""
    if not isinstance(model, Network):
        return None
    keys = unit(model.frozen_keys)
    return (
        keys if keys.shape[1] <= WIDTH else keys @ torch.linalg.eigh(keys.T @ keys)[1][:, -WIDTH:]
    )


def agreement(lists: Csr, lessons: Lessons) -> float:
    """Return the percentage of the lessons' likeliest items that are in the lists too."""
    likeliest = np.argsort(-lessons.chances, 1, kind="stable")[:, :CUTOFF]
    best = np.take_along_axis(lessons.items, likeliest, 1)
    return 100 * int(found_in(best, lists).sum()) / max(int((best != NONE).sum()), 1)
