"""Convolution over the session hypergraph (Eq. 11)."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.dataset.csr import Csr
from mgmi.features.dataset.history import History
from mgmi.model.nn.hardware import working_type


class Hypergraph(nn.Module):
    """The items are nodes, and each session is a hyperedge. H is their incidence matrix."""

    edge_offsets: Tensor
    edge_items: Tensor
    item_offsets: Tensor
    item_edges: Tensor
    degree: Tensor
    edge_scale: Tensor
    item_scale: Tensor
    isolated: Tensor

    def __init__(self, history: History, nodes: Tensor | None = None) -> None:
        """`nodes` are the items to keep, ascending, with all that are clicked. None keeps all."""
        super().__init__()
        if nodes is not None:
            (offsets, items), kept = history.session_items, nodes.numpy()
            edges = Csr(offsets, kept.searchsorted(items).astype(np.int32))
            history = replace(
                history, session_items=edges, item_sessions=history.item_sessions.take(kept)
            )
        self.history = history
        arrays = (*history.session_items, *history.item_sessions)
        names = ("edge_offsets", "edge_items", "item_offsets", "item_edges")
        for name, array in zip(names, arrays, strict=True):
            self.register_buffer(name, torch.tensor(array, dtype=torch.int32), persistent=False)
        for name in ("degree", "edge_scale", "item_scale", "isolated"):  # `hide` fills these.
            self.register_buffer(name, None, persistent=False)
        self.hide(None)

    def hide(self, sessions: NDArray[np.int64] | None) -> None:
        """Give these sessions' hyperedges weight 0, and all others weight 1."""
        edges, degree = self.history.session_items, self.history.item_sessions.lengths
        edge_scale = 1 / edges.lengths
        if sessions is not None:
            edge_scale[sessions] = 0
            degree = degree - np.bincount(edges.take(sessions).indices, minlength=len(degree))
        device = self.edge_items.device
        self.degree = torch.tensor(degree, dtype=torch.float32, device=device)
        self.edge_scale = torch.tensor(edge_scale, dtype=torch.float32, device=device)[:, None]
        self.item_scale = 1 / self.degree.clamp(min=1)[:, None]
        self.isolated = (self.degree == 0).nonzero()[:, 0]

    def propagate(self, vectors: Tensor) -> Tensor:
        """Return D^-1 H B^-1 H^T vectors. An item in no hyperedge keeps its own vector."""
        return Propagation.apply(vectors, self)

    def convolve(self, vectors: Tensor, layers: int) -> Tensor:
        """Return the sum of layers 1..L of Eq. 11, where `vectors` is layer 0."""
        total = torch.zeros_like(vectors)
        for _ in range(layers):
            vectors = self.propagate(vectors)
            total = total + vectors
        return total

    def spread(self, vectors: Tensor, dtype: torch.dtype) -> Tensor:
        """Return H B^-1 H^T vectors, through H itself, which is far sparser than the product."""
        vectors = vectors.to(dtype)
        edges = F.embedding_bag(self.edge_items, vectors, self.edge_offsets[:-1], mode="sum")
        edges *= self.edge_scale.to(dtype)
        return F.embedding_bag(self.item_edges, edges, self.item_offsets[:-1], mode="sum").float()


class Propagation(torch.autograd.Function):
    """The product with H B^-1 H^T. That is symmetric, so the backward pass is the same product."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, graph: Hypergraph) -> Tensor:
        ctx.graph, ctx.dtype = graph, working_type(vectors.device)
        result = graph.spread(vectors.detach(), ctx.dtype).mul_(graph.item_scale)
        return result.index_copy_(0, graph.isolated, vectors[graph.isolated].float())

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        graph, grad = ctx.graph, grads[0]
        result = graph.spread(grad * graph.item_scale, ctx.dtype)
        return result.index_copy_(0, graph.isolated, grad[graph.isolated]), None
