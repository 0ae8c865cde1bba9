"""How any network reads what a session holds besides item ids. It starts out ignoring all of it."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.dataset.history import History
from mgmi.features.ranking.profiles import LATELY, OF_VISITOR_ITEM
from mgmi.model.nn.batch import PAUSE_BANDS, Batch
from mgmi.model.nn.layers import bag_softmax, bag_sum

BOOST_SCALE = 8.0
"""A boost is a logit, and has much further to go than a weight does."""
LENGTH_BANDS = 4


class EventEncoder(nn.Module):
    """Each click's type, and the type that is asked for."""

    def __init__(self, types: int, dim: int) -> None:
        super().__init__()
        self.of_click = nn.Parameter(torch.zeros(types + 1, dim))
        self.of_asked = nn.Parameter(torch.zeros(types + 1, dim))
        self.repeats = nn.Parameter(torch.zeros(types + 1, types + 1, types + 1))

    def boosts(self, batch: Batch) -> Tensor:
        """Return a bonus for each of a prefix's items: one in the cart is likely to be bought.

        Each click adds a term for its type, the last click's and the one that is asked for.
        """
        pairs, size = batch.pairs, len(self.repeats)
        of_prefix = pairs.of_prefixes(batch.asked * size + batch.at_last(batch.events))
        cells = of_prefix * size + pairs.of_clicks(batch.events)
        return batch.seen.sum(self.repeats.view(-1).index_select(0, cells)) * BOOST_SCALE


class VisitorEncoder(nn.Module):
    """A visitor's items as one vector. It counts less, as it learns, once a session has clicks."""

    def __init__(self, history: History, dim: int) -> None:
        super().__init__()
        self.sizes = history.item_count, history.event_count
        self.importance = nn.Parameter(torch.zeros(len(OF_VISITOR_ITEM) + history.event_count))
        self.project = nn.Parameter(torch.zeros(dim, dim))
        self.by_length = nn.Parameter(torch.zeros(LENGTH_BANDS))

    def forward(self, vectors: Tensor, batch: Batch) -> Tensor:
        """(entries of `batch.past`, dim) -> (prefixes, dim)"""
        past = batch.past(*self.sizes)
        signals = batch.tensor(np.log(past.signals + 0.003))
        logits = signals[:, LATELY] + (signals * self.importance).sum(1)
        mean = bag_sum(vectors, past.bags, bag_softmax(logits, past.bags))
        mean = (mean + F.linear(mean, self.project)).index_select(0, batch.tensor(past.rows))
        bands = np.log2(batch.targets.lengths).astype(np.int64).clip(max=LENGTH_BANDS - 1)
        return mean * self.by_length.exp().index_select(0, batch.tensor(bands))[:, None]


class SessionInputs(nn.Module):
    """Terms for a network's clicks, queries and boosts, from those inputs that a history has."""

    def __init__(self, history: History, dim: int) -> None:
        super().__init__()
        self.dim = dim
        self.events = EventEncoder(history.event_count, dim) if history.event_count else None
        self.pauses = nn.Parameter(torch.zeros(PAUSE_BANDS, dim)) if history.has_pauses else None
        self.visitor = VisitorEncoder(history, dim) if history.has_visitors else None

    def past_items(self, batch: Batch) -> NDArray[np.int32]:
        """Return the items whose vectors `queries` needs."""
        if self.visitor is None or not batch.targets.returning.any():
            return batch.windows.indices[:0]
        return batch.past(*self.visitor.sizes).items

    def clicks(self, clicks: Tensor, batch: Batch) -> Tensor:
        if self.events is not None:
            clicks = add(clicks, self.events.of_click.index_select(0, batch.events))
        if self.pauses is not None:
            clicks = add(clicks, self.pauses.index_select(0, batch.pauses))
        return clicks

    def queries(self, queries: Tensor, past: Tensor, batch: Batch) -> Tensor:
        if self.events is not None:
            queries = add(queries, self.events.of_asked.index_select(0, batch.asked))
        if self.visitor is not None and len(past):
            queries = add(queries, self.visitor(past[:, : self.dim], batch))
        return queries

    def boosts(self, boosts: Tensor | None, batch: Batch) -> Tensor | None:
        if self.events is None:
            return boosts
        return self.events.boosts(batch) + (0 if boosts is None else boosts)


def add(vectors: Tensor, term: Tensor) -> Tensor:
    """Add a term to the item's part of some vectors: their first columns."""
    spare = vectors.shape[1] - term.shape[1]
    return vectors + (F.pad(term, (0, spare)) if spare else term)
