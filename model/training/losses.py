"""The cross-entropy of Eq. 24, over all items or a sample of them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.model.base import Network
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hardware import tensor_on, working_type
from mgmi.model.nn.layers import rows_at, segment_logsumexp

BLOCK = 1 << 21
"""Logits are made about this many at a time, so that they stay in the processor's cache."""


class SoftmaxLoss(nn.Module):
    """A prefix's target competes with its own clicks and with negatives that the batch shares.

    A sampled item stands for 1 / p items, p being its chance to be drawn. A prefix's own clicks
    are there for certain, so they get no such correction. Items that nobody clicked take no part.
    """

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.sampled = 0 < network.settings.negatives < network.history.item_count
        self.set_draws(network.settings.negatives)

    def set_draws(self, negatives: int) -> None:
        """Draw this many negatives for each batch from now on, if the softmax is sampled."""
        counts, self.draws = self.network.history.clicks_per_item, negatives
        shares = np.sqrt(counts) / np.sqrt(counts).sum()
        self.cumulative = np.cumsum(shares)[:-1]
        chance = 1 - (1 - shares) ** self.draws if self.sampled else np.ones(len(counts))
        correction = np.where(counts > 0, -np.log(np.where(counts > 0, chance, 1)), -np.inf)
        self.correction = correction.astype(np.float32)

    def forward(self, batch: Batch) -> Tensor:
        # Which rows go where is worked out in numpy. On a GPU, each such step would wait for it.
        network, targets, (seen_prefix, seen_item, _) = self.network, batch.targets.items, batch.own
        clicks, past = batch.windows.indices, network.inputs.past_items(batch)
        if self.sampled:
            draws = torch.rand(self.draws, dtype=torch.float64).numpy()
            negatives = np.unique(self.cumulative.searchsorted(draws))
            items = np.unique(np.concatenate([clicks, past, targets, negatives]))
        else:
            items = negatives = np.arange(len(self.correction))

        def rows_of(table: Tensor, wanted: NDArray[np.integer]) -> Tensor:
            return rows_at(table, items.searchsorted(wanted))

        table = network.embed(batch.tensor(items) if self.sampled else None)
        encoded = network(rows_of(table, clicks), rows_of(table, past), batch, table)
        queries, keys = encoded.queries, network.keys(table)

        # A prefix's own list: its distinct clicks, and its target unless that is one of them.
        is_repeat = seen_item == targets[seen_prefix]
        new = np.delete(np.arange(len(targets)), seen_prefix[is_repeat])
        prefix, item = np.concatenate([seen_prefix, new]), np.concatenate([seen_item, targets[new]])
        own = (rows_at(queries, new) * rows_of(keys, targets[new])).sum(-1)
        own = own + batch.tensor(self.correction[targets[new]])
        if network.history.baskets:  # What a basket holds is never a target, nor a rival.
            target_scores = own_total = own
        else:
            of_seen = (rows_at(queries, seen_prefix) * rows_of(keys, seen_item)).sum(-1)
            if encoded.boosts is not None:
                of_seen = of_seen + encoded.boosts.float()
            target_scores = torch.cat([of_seen * batch.tensor(is_repeat), own])
            own_total = segment_logsumexp(
                torch.cat([of_seen, own]), batch.tensor(prefix), len(batch)
            )

        column = negatives.searchsorted(item).clip(max=len(negatives) - 1)
        twice = negatives[column] == item
        normaliser = SharedNormaliser.apply(
            queries,
            rows_of(keys, negatives) if self.sampled else keys,
            own_total,
            batch.tensor(self.correction[negatives]),
            prefix[twice],
            column[twice],
        )
        loss = (normaliser - target_scores.sum()) / len(batch)
        return loss if encoded.loss is None else loss + encoded.loss


class SharedNormaliser(torch.autograd.Function):
    """The sum over rows of logsumexp([queries @ keys.T + bias, own]), less some (row, column)s.

    Gradients are taken block by block in the forward pass, so the logits are never held whole.
    """

    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        keys: Tensor,
        own: Tensor,
        bias: Tensor,
        row: NDArray[np.int64],
        column: NDArray[np.int64],
    ) -> Tensor:
        dtype, count = working_type(queries.device), len(keys)
        # Spare columns round the shape up, as each new shape compiles a kernel. The last is `own`.
        spare = 128 - count % 128
        keys = torch.cat([keys.to(dtype), keys.new_zeros(spare, keys.shape[1], dtype=dtype)])
        bias = torch.cat([bias, bias.new_full((spare,), -torch.inf)]).to(dtype)
        queries = queries.to(dtype)
        query_grad, own_grad = torch.empty_like(queries), torch.empty_like(own)
        key_grad = torch.zeros_like(keys, dtype=torch.float32)
        step = max(BLOCK // len(keys), 256) if queries.is_cpu else (BLOCK << 7) // len(keys) + 1
        for start in range(0, len(queries), step):
            block = slice(start, start + step)
            logits = torch.addmm(bias, queries[block], keys.T)
            inside = (row >= start) & (row < start + step)
            cells = (row[inside] - start) * len(keys) + column[inside]
            logits.view(-1).index_fill_(0, tensor_on(cells, logits.device), -torch.inf)
            logits[:, -1] = own[block]
            shares = logits.softmax(1)
            own_grad[block] = shares[:, -1]
            query_grad[block] = shares @ keys
            key_grad += shares.T @ queries[block]
        ctx.save_for_backward(query_grad, key_grad[:count], own_grad)
        return (own - own_grad.clamp(min=1e-37).log()).sum()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return *(saved.float() * grads[0] for saved in ctx.saved_tensors), None, None, None
