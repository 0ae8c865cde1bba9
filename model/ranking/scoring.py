"""The one path from prefixes to scores, for evaluation and for serving."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise, starmap

import numpy as np
import torch
from numpy.typing import NDArray

from mgmi.features.dataset.targets import Targets
from mgmi.features.errors import InputError
from mgmi.model.base import Model
from mgmi.model.nn.batch import Batch

CELLS = 1 << 24
"""About this many scores are held at a time."""
LEAST_ROWS = 64
MOST_WORKERS = 8


def for_each_chunk(model: Model, targets: Targets, work: Callable[[Targets, slice], None]) -> None:
    """Call `work` with each chunk and its rows of `targets`, a chunk to a core. Sharing each
    product among the cores instead would leave all but one idle for the rest of the work.

    `work` must write into arrays made beforehand. A small one that it kept would lie between the
    freed blocks of scores, which could then not be used again: gigabytes, on a large catalogue.
    """
    if 0 < len(targets) <= LEAST_ROWS:
        work(targets, slice(0, len(targets)))
        return
    threads = torch.get_num_threads()
    workers = min(threads, MOST_WORKERS) if model.device.type == "cpu" else 1
    size = min(max(CELLS // workers // model.history.item_count, LEAST_ROWS), 1024)
    parts = list(targets.chunks(size))
    rows = starmap(slice, pairwise(accumulate(map(len, parts), initial=0)))
    if min(workers, len(parts)) < 2:
        list(map(work, parts, rows, strict=True))
        return
    try:
        with ThreadPoolExecutor(workers, "mgmi", torch.set_num_threads, (1,)) as pool:
            list(pool.map(work, parts, rows))
    finally:
        torch.set_num_threads(threads)


@torch.inference_mode()
def scores_of(model: Model, targets: Targets) -> NDArray[np.float32]:
    """Return (targets, items) from a frozen model. With no click to go on, bestsellers answer."""
    informed = targets.lengths > 0
    if informed.all():
        scores = model.score(Batch(targets, model.device)).contiguous().cpu().numpy()
    else:
        scores = np.tile(model.fallback, (len(targets), 1))
        if informed.any():
            scores[informed] = scores_of(model, targets[informed])
    if torch.from_numpy(scores).sum().isnan():
        raise InputError("the model's scores are NaN. Fit it again with a lower learning_rate.")
    return scores
