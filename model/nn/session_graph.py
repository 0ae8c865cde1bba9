"""Each prefix as a small graph of its distinct items, for SR-GNN and LESSR."""

import numpy as np
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of, ranges
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.layers import prefix_bags


class SessionGraphs:
    """A batch's graphs, side by side. Nodes are numbered by prefix, then by first click.

    A later click adds edges to earlier nodes, so prefixes cannot share a pass as they do in a
    causal network.
    """

    def __init__(self, batch: Batch) -> None:
        offsets, clicks = prefix_bags(batch)
        prefix = batch.prefixes.owners()
        keys = prefix << 32 | batch.prefixes.indices
        _, first, distinct = np.unique(keys, return_index=True, return_inverse=True)
        node = np.argsort(np.argsort(first))[distinct].astype(np.int32)
        self.first = np.sort(first)
        """Where in `paths` each node is first met."""
        self.clicks = clicks[self.first]
        """For each node, one of the batch's clicks on its item."""
        self.paths = Csr(offsets, node)
        """Each prefix's nodes, in click order."""
        self.nodes = Csr(np.searchsorted(self.first, offsets), node[self.first])
        """Each prefix's nodes, once."""
        self.last = node[offsets[1:] - 1]
        """The node of each prefix's last click."""
        steps = np.flatnonzero(prefix[1:] == prefix[:-1])
        self.sources, self.destinations = node[steps], node[steps + 1]

    def incoming(self) -> Csr:
        """For each node, the source of each edge into it, in click order, with repeats."""
        return self.by_node(self.destinations, self.sources)

    def outgoing(self) -> Csr:
        """For each node, the destination of each edge out of it, likewise."""
        return self.by_node(self.sources, self.destinations)

    def shortcuts(self) -> Csr:
        """For each node, the nodes that were met by the time of its last click, itself included."""
        reached = np.zeros(len(self.first), np.int64)
        np.maximum.at(reached, self.paths.indices, np.maximum.accumulate(self.paths.indices))
        starts = self.nodes.offsets[self.nodes.owners()]
        lengths = reached + 1 - starts
        return Csr(offsets_of(lengths), ranges(starts, lengths).astype(np.int32))

    def by_node(self, owners: NDArray[np.int32], values: NDArray[np.int32]) -> Csr:
        lengths = np.bincount(owners, minlength=len(self.first))
        return Csr(offsets_of(lengths), values[np.argsort(owners, kind="stable")])
