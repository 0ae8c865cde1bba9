"""An item's vector, for any network: its own embedding, plus those of its side features."""

import numpy as np
import torch
from torch import Tensor, nn

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.features.dataset.history import History
from mgmi.model.nn.hardware import tensor_on
from mgmi.model.nn.layers import bag_sum

AS_NEW = 1 / 3
"""Of the items whose embedding is hidden, this share is shown with nothing from their clicks."""
MANY_UNCLICKED = 1 << 16
"""With more unclicked items than this, their unused rows would be most of a fit's memory."""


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
        lengths = np.bincount(np.concatenate(owners), minlength=next(iter(features.values())).rows)
        self.bags = Csr(offsets_of(lengths), np.concatenate(rows)[order])
        self.weights = np.concatenate(weights).astype(np.float32)[order]

    def forward(self, items: Tensor | None) -> Tensor:
        """(items, dim). None means every item."""
        bags, weights = self.bags, self.weights
        if items is not None:
            numbers = items.cpu().numpy()
            bags, weights = bags.take(numbers), weights[bags.entries(numbers)]
        table = torch.cat([each.get_parameter("weight") for each in self.tables])
        return bag_sum(table, bags, tensor_on(weights, table.device))


class ItemEncoder(nn.Embedding):
    """Its weight holds the items' own embeddings. A sampled step updates only the rows it reads.

    An item's own embedding would absorb all that its features know. So training now and then
    hides it, as it is hidden for an item that nobody has clicked.
    """

    clicked: Tensor
    described: Tensor
    owners: Tensor | None
    """The item of each row, ascending, where unclicked items share one. None: each has its own."""
    item_rows: Tensor | None

    def __init__(
        self,
        history: History,
        dim: int,
        features: dict[str, Csr],
        hide_chance: float,
        may_share: bool = False,
    ) -> None:
        """With `may_share`, very many unclicked items get one row between them."""
        owners = item_rows = None
        if may_share and len(unclicked := history.unclicked_items) > MANY_UNCLICKED:
            has_row = torch.tensor(history.clicks_per_item > 0)
            has_row[unclicked[0]] = True
            owners, item_rows = has_row.nonzero()[:, 0], has_row.cumsum(0) - 1
            item_rows[~has_row] = int(item_rows[unclicked[0]])
        super().__init__(history.item_count if owners is None else len(owners), dim, sparse=True)
        self.register_buffer("owners", owners, persistent=False)
        self.register_buffer("item_rows", item_rows, persistent=False)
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
        rows = self.rows_of(items)
        vectors, shown = self.weight if rows is None else self(rows), self.clicked[every]
        if self.features and self.hide_chance and self.training and torch.is_grad_enabled():
            draws = torch.rand(len(shown), device=shown.device) + ~self.described[every]
            vectors = vectors * (shown & (draws >= self.hide_chance))[:, None]
            shown = shown & (draws >= self.hide_chance * AS_NEW)
        elif not self.all_clicked:
            vectors = vectors * shown[:, None]
        if from_clicks is not None:
            vectors = torch.addcmul(vectors, from_clicks, shown[:, None].to(from_clicks.dtype))
        return vectors + self.features(items) if self.features else vectors

    def rows_of(self, items: Tensor | None) -> Tensor | None:
        """Return the items' rows of `weight`. None means all, both of the items and of the rows."""
        if self.item_rows is None:
            return items
        return self.item_rows if items is None else self.item_rows.index_select(0, items)

    def rows_in(self, earlier: ItemEncoder) -> Tensor:
        """Return each row's place in the weight of an earlier history, or a place past its end."""
        count = len(earlier.weight)
        rows = torch.arange(count, device=self.weight.device)
        places = rows.new_full((max(len(self.clicked), len(earlier.clicked)),), count)
        places[rows if earlier.owners is None else earlier.owners] = rows
        return places[: len(self.weight)] if self.owners is None else places[self.owners]

    def were_unclicked(self, earlier: ItemEncoder) -> Tensor:
        """Say which rows are of items that an earlier history had no click of."""
        unclicked = torch.ones_like(self.clicked)
        unclicked[: len(earlier.clicked)] = ~earlier.clicked[: len(unclicked)]
        return unclicked if self.owners is None else unclicked[self.owners]

    def keep_read_rows(self) -> None:
        """Make the gradient sparse again, after distributed training has shared a dense one."""
        if not self.read_whole and self.weight.grad is not None and not self.sparse:
            self.weight.grad = self.weight.grad.to_sparse(1)
