"""An item's vector, for any network: its own embedding, plus those of its side features."""

import numpy as np
import torch
from torch import Tensor, nn

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.history import History
from mgmi.model.nn.layers import bag_sum

AS_NEW = 1 / 3
"""Of the items whose embedding is hidden, this share is shown with nothing from their clicks."""


class FeatureBags(nn.Module):
    """The sum of an embedding for each value of each of an item's features."""

    def __init__(self, features: dict[str, Csr], dim: int) -> None:
        super().__init__()
        self.features = features
        sizes = [int(values.indices.max(initial=0)) + 1 for values in features.values()]
        self.tables = nn.ModuleList(nn.Embedding(size, dim) for size in sizes)
        owners, rows, weights = [], [], []
        for values, first in zip(features.values(), offsets_of(np.array(sizes)), strict=False):
            # A value that one item alone has would be its id over again.
            values = values.keep(np.bincount(values.indices)[values.indices] > 1)
            owners.append(values.owners())
            rows.append(values.indices + np.int32(first))
            weights.append(values.lengths[owners[-1]] ** -0.5)
        order = np.argsort(np.concatenate(owners), kind="stable")
        lengths = np.bincount(np.concatenate(owners), minlength=values.rows)
        self.bags = Csr(offsets_of(lengths), np.concatenate(rows)[order])
        self.weights = np.concatenate(weights).astype(np.float32)[order]

    def forward(self, items: Tensor | None) -> Tensor:
        """(items, dim). None means every item."""
        bags, weights = self.bags, self.weights
        if items is not None:
            numbers = items.cpu().numpy()
            bags, weights = bags.take(numbers), weights[bags.entries(numbers)]
        table = torch.cat([each.get_parameter("weight") for each in self.tables])
        return bag_sum(table, bags, torch.as_tensor(weights, device=table.device))


class ItemEncoder(nn.Embedding):
    """Its weight holds the items' own embeddings. A sampled step updates only the rows it reads.

    An item's own embedding would absorb all that its features know. So training now and then
    hides it, as it is hidden for an item that nobody has clicked.
    """

    clicked: Tensor
    described: Tensor

    def __init__(
        self, history: History, dim: int, features: dict[str, Csr], hide_chance: float
    ) -> None:
        super().__init__(history.item_count, dim, sparse=True)
        self.hide_chance, self.read_whole = hide_chance, True
        self.features = FeatureBags(features, dim) if features else None
        described = np.zeros(history.item_count, np.bool_)
        if self.features:
            described = self.features.bags.lengths > 0
        self.register_buffer("clicked", torch.tensor(history.clicks_per_item > 0), persistent=False)
        self.register_buffer("described", torch.tensor(described), persistent=False)
        self.all_clicked = bool(history.clicks_per_item.all())

    def rows(self, items: Tensor | None, from_clicks: Tensor | None = None) -> Tensor:
        """Return (items, dim) for distinct, ascending items; with None, for all.

        `from_clicks` is a further term that follows from an item's clicks.
        """
        self.read_whole = items is None
        every = slice(None) if items is None else items
        vectors, shown = self.weight if items is None else self(items), self.clicked[every]
        if self.features and self.training and torch.is_grad_enabled():
            draws = torch.rand(len(shown), device=shown.device) + ~self.described[every]
            vectors = vectors * (shown & (draws >= self.hide_chance))[:, None]
            shown = shown & (draws >= self.hide_chance * AS_NEW)
        elif not self.all_clicked:
            vectors = vectors * shown[:, None]
        if from_clicks is not None:
            vectors = torch.addcmul(vectors, from_clicks, shown[:, None].to(from_clicks.dtype))
        return vectors + self.features(items) if self.features else vectors

    def keep_read_rows(self) -> None:
        """Make the gradient sparse again, after distributed training has shared a dense one."""
        if not self.read_whole and self.weight.grad is not None and not self.sparse:
            self.weight.grad = self.weight.grad.to_sparse(1)
