"""The local session embedding, from the weighted line graph (Section 3.7), and Eq. 25."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from mgmi.features.dataset.csr import Csr, slices
from mgmi.features.dataset.history import History
from mgmi.features.dataset.targets import CONTEXT
from mgmi.features.kernels import njit
from mgmi.features.ranking.neighbours import Neighbours, Search, find_neighbours
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hardware import tensor_on
from mgmi.model.nn.layers import bag_mean, bag_sum


class LineGraph:
    """Joins a prefix to the most similar earlier sessions, by Jaccard on its own clicks alone."""

    def __init__(self, history: History, layers: int, neighbours: int) -> None:
        self.history, self.layers = history, layers
        self.search = Search(neighbours, recent=10 * neighbours, jaccard=True)
        self.stored_layers: list[Tensor] = []
        if layers > 1:
            numbers = np.arange(history.sessions.rows)
            self.stored_clicks = self.clicks_of(numbers)
            self.stored_links = find_neighbours(history, self.stored_clicks, numbers, self.search)

    def refresh(self, items: Tensor) -> None:
        """Cache layers 1..L-1 of the stored sessions, which a prefix's deeper hops read."""
        self.stored_layers = []
        if self.layers > 1:
            layer = bag_mean(items, self.stored_clicks)
            for _ in range(self.layers - 1):
                layer = hop(layer, linked_sum(layer, self.stored_links), self.stored_links)
                self.stored_layers.append(layer)

    def __call__(self, own: Tensor, items: Tensor, batch: Batch) -> Tensor:
        """The mean of layers 0..L, from `own`: the mean of `items` over each prefix's clicks."""
        if not self.layers:
            return own
        links = find_neighbours(self.history, batch.prefixes, batch.targets.sessions, self.search)
        layers = [own, hop(own, self.first_hop(items, links), links)]
        for stored in self.stored_layers:
            layers.append(hop(layers[-1], linked_sum(stored, links), links))
        return sum(layers[1:], own) / len(layers)

    def first_hop(self, items: Tensor, links: Neighbours) -> Tensor:
        """The neighbours' layer 0, weighted and summed, straight from their clicks."""
        offsets, clicks, weights = linked_clicks(*self.history.sessions, *links)
        return bag_sum(items, Csr(offsets, clicks), tensor_on(weights, items.device))

    def clicks_of(self, sessions: NDArray[np.integer]) -> Csr:
        offsets, clicks = self.history.sessions
        stops = offsets[sessions + 1]
        return slices(clicks, np.maximum(offsets[sessions], stops - CONTEXT), stops)


@njit(cache=True, nogil=True)
def linked_clicks(
    offsets: NDArray[np.int64],
    clicks: NDArray[np.int32],
    sessions: NDArray[np.int32],
    similarity: NDArray[np.float32],
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]:
    """Return a bag of the latest clicks of each row's neighbours, which share their similarity."""
    room, held, bags = sessions.size * CONTEXT, 0, np.zeros(len(sessions) + 1, np.int64)
    found, weights = np.empty(room, np.int32), np.empty(room, np.float32)
    for row in range(len(sessions)):
        for place, session in enumerate(sessions[row]):
            stop = offsets[session + 1]
            start = max(offsets[session], stop - CONTEXT) if similarity[row, place] > 0 else stop
            for click in range(start, stop):
                found[held], weights[held] = clicks[click], similarity[row, place] / (stop - start)
                held += 1
        bags[row + 1] = held
    return bags, found[:held], weights[:held]


def linked_sum(stored: Tensor, links: Neighbours) -> Tensor:
    sessions, weights = (torch.as_tensor(array, device=stored.device) for array in links)
    return F.embedding_bag(sessions, stored, mode="sum", per_sample_weights=weights)


def hop(own: Tensor, linked: Tensor, links: Neighbours) -> Tensor:
    """One row of D^-1 (A + I) theta for each of `own`."""
    return (own + linked) / tensor_on(1 + links.similarity.sum(1, keepdims=True), own.device)


def contrastive_loss(first: Tensor, second: Tensor) -> Tensor:
    """Two views of one session should agree more than a shuffled one does (Eq. 25)."""
    rows, columns = (torch.randperm(size, device=first.device) for size in first.shape)
    shuffled = first.index_select(0, rows).gather(1, columns.expand_as(first))
    return (F.softplus(-(first * second).sum(1)) + F.softplus((shuffled * second).sum(1))).mean()
