"""The M-G encoder: an item enriched by its price level, category and other views (Eq. 7-10)."""

import numpy as np
import torch
from torch import Tensor, nn

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.model.nn.hardware import tensor_on
from mgmi.model.nn.layers import bag_softmax, bag_sum

BLOCK = 1 << 16
"""Items blended at a time. The gate holds a dozen vectors for each."""


class FeatureView(nn.Module):
    """Attention over the values in an item's feature hyperedge (Eq. 7-8). Node 0 is "unknown"."""

    def __init__(self, values: Csr, dim: int) -> None:
        super().__init__()
        unknown = values.lengths == 0
        nodes = np.insert(values.indices + 1, values.offsets[:-1][unknown], 0)
        self.nodes = Csr(offsets_of(values.lengths + unknown), nodes)
        self.embedding = nn.Embedding(int(nodes.max()) + 1, dim)
        self.attention = nn.Linear(dim, 1, bias=False)

    def forward(self, table: Tensor, items: Tensor | None) -> Tensor:
        """(items, width): each item's weighted mean of `table`, which has a row for each node."""
        nodes = self.nodes if items is None else self.nodes.take(items.cpu().numpy())
        node = tensor_on(nodes.indices, table.device).long()
        if len(node) == nodes.rows:
            return table.index_select(0, node)
        logits = self.attention(self.embedding.weight)[:, 0].index_select(0, node)
        return bag_sum(table.float(), nodes, bag_softmax(logits, nodes))


class GranularityEncoder(nn.Module):
    """Blend the views into an item's embedding with a softmax gate (Eq. 9-10).

    The last view's logit is 0, so with two views this is the paper's sigmoid. With no gate,
    the views are added up.
    """

    def __init__(self, features: list[Csr], dim: int, gated: bool = True) -> None:
        super().__init__()
        self.gated = gated and len(features) > 1
        self.views = nn.ModuleList(FeatureView(values, dim) for values in features)
        gates = (len(features) - 1) * dim
        if self.gated:
            self.item_gate = nn.Linear(dim, gates, bias=False)
            self.view_gates = nn.ModuleList(nn.Linear(dim, gates, bias=False) for _ in features)

    def forward(self, own: Tensor, items: Tensor | None) -> Tensor:
        """(items, dim) -> (items, dim)"""
        if items is None and len(own) > BLOCK:
            blocks = torch.arange(len(own)).split(BLOCK)
            return torch.cat(list(map(self, own.split(BLOCK), blocks, strict=True)))
        tables = [view.get_parameter("embedding.weight") for view in self.views]
        views = [view(table, items) for view, table in zip(self.views, tables, strict=True)]
        if not self.gated:
            return sum(views, own)
        logits = self.item_gate(own)
        # A view's term is linear, so it is applied to the tiny table of values, not to each item.
        for view, gate, table in zip(self.views, self.view_gates, tables, strict=True):
            logits = logits + view(gate(table), items)
        *others, last = (view.to(logits.dtype) for view in views)
        # The softmax, taken a view at a time, is twice as fast as over a stack of them.
        logit, *later_logits = logits.chunk(len(others), 1)
        blend, so_far = torch.lerp(last, others[0], logit.sigmoid()), logits.new_zeros(())
        for view, next_logit in zip(others[1:], later_logits, strict=True):
            so_far, logit = torch.logaddexp(so_far, logit), next_logit
            blend = torch.lerp(blend, view, (logit - so_far).sigmoid())
        return own + blend
