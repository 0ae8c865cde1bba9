"""Scores that are worked out only for the items that a search proposes, or that are asked for."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, distinct_pairs, offsets_of
from mgmi.features.dataset.targets import Targets
from mgmi.features.ranking.top_k import NONE, top_of_listed
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hardware import linear
from mgmi.model.ranking.retrieval import Scores

if TYPE_CHECKING:  # It needs faiss.
    from mgmi.model.ranking.index import ItemIndex, Section

DEPTH = 256
"""The first search proposes this many items."""
SPARE, SPARE_SHARE = 24, 0.75
"""A search's own order is rough, so the best k are taken from so many more and that share more."""
FEW = 2048
"""When the rules leave no more items than this, they are all scored."""
LAST_KEY = np.iinfo(np.int64).max


@dataclass
class Proposals:
    """What the searches among one group of items have found so far."""

    members: NDArray[np.bool_]
    """(items,) which are in the group."""
    items: NDArray[np.int32]
    """(predictions, any number), padded with NONE."""
    scores: NDArray[np.float32]
    """The model's own."""
    complete: NDArray[np.bool_]
    """(predictions,) whether they are all that the rules leave of the group."""


class SearchedScores(Scores):
    """The first search knows no rules. A prediction that they leave short searches again."""

    groups: list[Proposals]
    """Any second one is of the unclicked items."""

    def __init__(self, count: int) -> None:
        self.rows = np.arange(count)
        self.blocks: list[tuple[NDArray[np.bool_], NDArray[np.int64]]] = []
        self.changed, self.changed_to = np.array([LAST_KEY]), np.zeros(1, np.float32)
        """The sorted keys `row << 32 | item` of the scores that are no longer the model's."""
        self.favoured = np.empty((count, 0), np.int32)
        """Items whose scores may be higher than a search can tell."""

    @abstractmethod
    def own(self, items: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return the model's scores of (predictions, any number) items, and anything for NONE."""

    @abstractmethod
    def search(
        self, group: int, row: int, depth: int, allowed: NDArray[np.bool_], count: int
    ) -> NDArray[np.int32]:
        """Return `depth` good items for one prediction, from `count` allowed ones of a group."""

    def block(self, blocked: NDArray[np.bool_], rows: NDArray[np.int64] | None = None) -> None:
        # The marks are read several times, and a server's stock list may change in between.
        self.blocks.append((blocked.copy(), self.rows if rows is None else rows))

    def exclude(self, items: Csr) -> None:
        keys = items.owners() << 32 | items.indices
        self.change(keys, np.full(len(keys), -np.inf, np.float32))

    def rewrite(self, items: NDArray[np.int32], scores: NDArray[np.float32]) -> None:
        listed = items != NONE
        self.change((self.rows[:, None] << 32 | items)[listed], scores[listed])
        self.favoured = np.hstack([self.favoured, items])

    def change(self, keys: NDArray[np.int64], scores: NDArray[np.float32]) -> None:
        self.changed, first = np.unique(np.concatenate([keys, self.changed]), return_index=True)
        self.changed_to = np.concatenate([scores, self.changed_to])[first]

    def at(self, items: NDArray[np.int32]) -> NDArray[np.float32]:
        return self.ruled(items, self.own(items))

    def ruled(self, items: NDArray[np.int32], own: NDArray[np.float32]) -> NDArray[np.float32]:
        """Apply the rules and the re-ranker's changes to the model's scores of these items."""
        scores = np.where(items == NONE, -np.inf, own)
        if len(self.changed) > 1:
            keys = self.rows[:, None] << 32 | items
            places = self.changed.searchsorted(keys)
            scores = np.where(self.changed[places] == keys, self.changed_to[places], scores)
        for blocked, rows in self.blocks:
            scores[rows] = np.where(blocked[items[rows]], -np.inf, scores[rows])
        return scores

    def top(self, k: int) -> NDArray[np.int32]:
        return self.best(range(len(self.groups)), self.favoured, k)

    def top_unclicked(self, k: int) -> NDArray[np.int32]:
        favoured = np.where(self.groups[1].members[self.favoured], self.favoured, NONE)
        return self.best(range(1, 2), favoured, k)

    def best(self, groups: range, favoured: NDArray[np.int32], k: int) -> NDArray[np.int32]:
        found = [(favoured, self.at(favoured)), *(self.enough(group, k) for group in groups)]
        return top_of_listed(*(np.hstack(parts) for parts in zip(*found, strict=True)), k)

    def enough(self, group: int, k: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return proposals from which the best k of a group can be taken, and their scores."""
        found = self.groups[group]
        scores = self.ruled(found.items, found.scores)
        wanted = k + SPARE + int(SPARE_SHARE * k)
        short = np.flatnonzero(((scores > -np.inf).sum(1) < wanted) & ~found.complete)
        if not len(short):
            return found.items, scores
        rows = list(found.items)
        for row in short.tolist():
            allowed = found.members
            for blocked, theirs in self.blocks:
                allowed = allowed & ~blocked if row in theirs else allowed
            first, stop = self.changed.searchsorted([row << 32, row + 1 << 32])
            depth, count = int(wanted + DEPTH // 2 + stop - first), int(np.count_nonzero(allowed))
            found.complete[row] = count <= max(FEW, 2 * depth)
            rows[row] = (
                np.flatnonzero(allowed).astype(np.int32)
                if found.complete[row]
                else self.search(group, row, depth, allowed, count)
            )
        items = Csr(offsets_of(np.array([len(each) for each in rows])), np.concatenate(rows))
        found.items = items.padded(int(items.lengths.max()), NONE)
        found.scores = self.own(found.items)
        return found.items, self.ruled(found.items, found.scores)


class IndexedScores(SearchedScores):
    """A network's scores, for predictions that have a context."""

    @torch.inference_mode()
    def __init__(self, index: ItemIndex, targets: Targets) -> None:
        super().__init__(len(targets))
        self.index, network = index, index.network
        self.queries = queries = network.queries(Batch(targets, network.device))
        boosted = distinct_pairs(queries.prefix.numpy(), queries.item.numpy(), len(targets))
        self.favoured = boosted.padded(int(boosted.lengths.max()), NONE)
        self.tempering: NDArray[np.float32] | None = None
        """(predictions, 1) what is added to the scores of unclicked items."""
        self.groups = []
        for section in index.sections:
            items = section.search(queries.vectors.numpy(), DEPTH)
            complete = np.zeros(len(targets), np.bool_)
            self.groups.append(Proposals(section.members, items, self.own(items), complete))
        if len(self.groups) > 1 and not network.places_unclicked:
            clicked, unclicked = map(self.log_total, index.sections, self.groups, strict=True)
            self.tempering = (clicked - unclicked + network.unclicked_share).numpy()
            self.groups[1].scores += self.tempering

    @torch.inference_mode()
    def own(self, items: NDArray[np.int32]) -> NDArray[np.float32]:
        numbers = torch.from_numpy(np.maximum(items, 0, dtype=np.int64))
        scores = self.index.network.score_items(self.queries, numbers).numpy()
        if self.tempering is not None:
            scores += self.tempering * self.groups[1].members[items]
        return scores

    def search(
        self, group: int, row: int, depth: int, allowed: NDArray[np.bool_], count: int
    ) -> NDArray[np.int32]:
        section, query = self.index.sections[group], self.queries.vectors.numpy()[row, None]
        found = section.search(query, depth, len(section) / count * max(depth / DEPTH, 1), allowed)
        if (found == NONE).any():  # The allowed items lie far from the query.
            found = section.search(query, depth, np.inf, allowed)
        return found[0]

    def log_total(self, section: Section, found: Proposals) -> torch.Tensor:
        """Estimate the logsumexp of a section's scores: exactly for the items that are at hand,
        and from the section's sample for the others."""
        items = np.sort(np.hstack([found.items, self.favoured]), 1)
        counted = (np.diff(items, prepend=NONE) != 0) & section.members[items]
        exact = torch.from_numpy(np.where(counted, self.own(items), -np.inf))
        others = linear(self.queries.vectors, section.sample_keys)
        others += np.log(len(section) / len(section.sample))
        places = section.sample.searchsorted(items) % len(section.sample)
        row, column = np.nonzero(section.sample[places] == items)
        others.numpy()[row, places[row, column]] = -np.inf
        return torch.cat([exact, others], 1).logsumexp(1, keepdim=True)


class BestsellerScores(SearchedScores):
    """The scores of predictions with nothing to go on, read from an order that is sorted once."""

    def __init__(self, index: ItemIndex, targets: Targets) -> None:
        super().__init__(len(targets))
        self.order, self.scores = index.bestsellers, index.network.fallback
        items = np.tile(self.order[:DEPTH], (len(targets), 1))
        every, complete = np.broadcast_to(True, len(self.order)), np.zeros(len(targets), np.bool_)
        self.groups = [Proposals(every, items, self.own(items), complete)]

    def own(self, items: NDArray[np.int32]) -> NDArray[np.float32]:
        return self.scores[items]

    def search(
        self, group: int, row: int, depth: int, allowed: NDArray[np.bool_], count: int
    ) -> NDArray[np.int32]:
        return self.order[allowed[self.order]][:depth]
