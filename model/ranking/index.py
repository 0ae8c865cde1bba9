"""An approximate index of a network's item keys. It only proposes: the network gives the scores."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import faiss
import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.top_k import NONE, top_items
from mgmi.model.base import Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hardware import linear
from mgmi.model.nn.row_products import row_products
from mgmi.model.ranking.retrieval import Scores
from mgmi.model.ranking.searched import DEPTH, BestsellerScores, IndexedScores

log = logging.getLogger("mgmi")

OF_BEST, TRIALS = 20, 256
MISSED = 0.005
"""A search reads enough clusters to miss only this share more of the trial sessions' best items
than it would miss in all of them."""
UNCOMPRESSED = 1024
"""So few items are kept as they are, in one cluster."""
SAMPLE = 4096
BLOCK = 1 << 16
"""Items are copied this many at a time."""


@dataclass(frozen=True)
class Section:
    """Some items in clusters, each item as 4 bits for every two numbers of its key."""

    clusters: Any
    """A `faiss.IndexIVF`, whose ids are item numbers."""
    members: NDArray[np.bool_]
    """(items,) which are in it."""
    sample: NDArray[np.int32]
    """Items taken evenly through the clusters, ascending. They stand for those not searched."""
    keys: torch.Tensor
    """Of every item."""

    @classmethod
    def build(cls, keys: torch.Tensor, members: NDArray[np.bool_], trials: torch.Tensor) -> Self:
        items, width = np.flatnonzero(members), keys.shape[1] + keys.shape[1] % 2
        count = math.isqrt(len(items)) if len(items) > UNCOMPRESSED else 1
        kind = f"IVF{count},PQ{width // 2}x4fsr" if count > 1 else "IVF1,Flat"
        clusters: Any = faiss.index_factory(width, kind, faiss.METRIC_INNER_PRODUCT)
        clusters.cp.niter, clusters.cp.min_points_per_centroid = 8, 1
        some = np.random.default_rng(0).permutation(items)[: 40 * count]
        clusters.train(even(keys.numpy()[some]))
        for block in np.array_split(items, -(-len(items) // BLOCK)):
            clusters.add_with_ids(even(keys.numpy()[block]), block)
        lists = clusters.invlists
        in_order = np.concatenate([
            faiss.rev_swig_ptr(lists.get_ids(number), size)
            for number in range(count)
            if (size := lists.list_size(number))
        ])  # fmt: skip
        places = np.linspace(0, len(items), min(SAMPLE, len(items)), endpoint=False, dtype=int)
        section = cls(clusters, members, np.sort(in_order[places]).astype(np.int32), keys)
        section.calibrate(trials)
        return section

    def __len__(self) -> int:
        return self.clusters.ntotal

    @cached_property
    def sample_keys(self) -> torch.Tensor:
        return self.keys[self.sample]

    def calibrate(self, trials: torch.Tensor) -> None:
        """Choose how many clusters a search reads. An item that ties with a best one is as good."""
        wanted, best = min(OF_BEST, len(self)), torch.empty(len(trials), 0)
        for items in torch.from_numpy(np.flatnonzero(self.members)).split(BLOCK):
            scores = torch.cat([best, linear(trials, self.keys[items])], 1)
            best = scores.gather(1, torch.from_numpy(top_items(scores.numpy(), wanted)).long())
        floor, clusters = best[:, -1:] - 1e-5 * best[:, :1].abs(), self.clusters

        def recall_in(count: float) -> float:
            clusters.nprobe = math.ceil(min(count, clusters.nlist))
            found = torch.from_numpy(self.search(trials.numpy(), DEPTH)).long()
            good = (row_products(trials, self.keys, found) >= floor) & (found != NONE)
            return float(good.sum(1).clamp(max=wanted).float().mean()) / wanted

        most, recall = recall_in(math.inf), recall_in(max(8, clusters.nlist / 64))
        while recall < most - MISSED:
            recall = recall_in(1.5 * clusters.nprobe)
        log.info(
            f"An index of {len(self):,} items finds {recall:.1%} of the best {wanted} in "
            f"{clusters.nprobe:,} of its {clusters.nlist:,} clusters."
        )

    def search(
        self,
        queries: NDArray[np.float32],
        depth: int,
        widen: float = 1,
        allowed: NDArray[np.bool_] | None = None,
    ) -> NDArray[np.int32]:
        """Return (queries, depth) items with high products, padded with NONE.

        It reads `widen` times the usual number of clusters.
        """
        options = faiss.SearchParametersIVF()
        options.nprobe = math.ceil(min(self.clusters.nprobe * widen, self.clusters.nlist))
        if allowed is not None:
            bits = np.packbits(allowed, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            options.sel = selector
        with one_thread():
            found = self.clusters.search(even(queries), min(depth, len(self)), params=options)
        return found[1].astype(np.int32)


@dataclass(frozen=True)
class ItemIndex:
    """The unclicked items, if there are any, have their own section: their scores are tempered."""

    network: Network
    sections: list[Section]

    @classmethod
    @torch.inference_mode()
    def build(cls, network: Network) -> Self:
        """Index a frozen network, and try the index on the beginnings of the latest sessions."""
        sessions, random = network.history.log, np.random.default_rng(0)
        rows = np.arange(max(len(sessions) - TRIALS, 0), len(sessions))
        latest = sessions.take(rows)
        stops = latest.clicks.offsets[:-1] + random.integers(latest.clicks.lengths) + 1
        targets = Targets.at(latest, rows - rows[0], stops, np.zeros(len(rows), np.int32), None)
        trials = network.queries(Batch(targets, network.device)).vectors.cpu()
        keys = network.frozen_keys.cpu()
        return cls(network, [Section.build(keys, each, trials) for each in memberships(network)])

    def to_bytes(self) -> bytes:
        arrays: dict[str, NDArray[Any]] = {}
        for number, section in enumerate(self.sections):
            arrays[f"clusters.{number}"] = faiss.serialize_index(section.clusters)
            arrays[f"sample.{number}"] = section.sample
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, network: Network, content: bytes) -> Self:
        arrays, sections = safetensors.numpy.load(content), []
        for number, members in enumerate(memberships(network)):
            clusters = faiss.deserialize_index(arrays[f"clusters.{number}"])
            sample = arrays[f"sample.{number}"]
            sections.append(Section(clusters, members, sample, network.frozen_keys))
        return cls(network, sections)

    def scores(self, targets: Targets) -> Scores:
        """Search for some predictions, of which either all have a context or none has."""
        return (IndexedScores if targets.lengths[0] else BestsellerScores)(self, targets)

    @cached_property
    def bestsellers(self) -> NDArray[np.int32]:
        """Every item, in the order of the answer to a prediction with nothing to go on."""
        return np.argsort(-self.network.fallback, kind="stable").astype(np.int32)


def memberships(network: Network) -> list[NDArray[np.bool_]]:
    clicked = network.history.clicks_per_item > 0
    return [clicked] if clicked.all() else [clicked, ~clicked]


def even(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Add a column of zeros to vectors of an odd width."""
    return np.pad(vectors, ((0, 0), (0, 1))) if vectors.shape[1] % 2 else vectors


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep faiss to the calling thread. The other cores have chunks or requests of their own."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)
