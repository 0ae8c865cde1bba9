"""Small pieces that several networks use."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mgmi.features.csr import Csr, ranges
from mgmi.model.batch import Batch
import numpy as np


def tanh(values: Tensor) -> Tensor:
    # torch.tanh goes through MKL, which is ten times slower than this on AMD processors.
    return torch.sigmoid(values + values).mul(2).sub_(1)


class Dropout(nn.Module):
    """nn.Dropout, to the nearest 1/256, from one random byte a value: eight times faster."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.threshold = min(round(share * 256), 255)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.threshold:
            return values
        words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64, device=values.device)
        noise = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        kept = noise.view(values.shape).ge_(self.threshold).to(values.dtype)
        return values * kept.mul_(256 / (256 - self.threshold))


def causal_attention(query: Tensor, key: Tensor, value: Tensor, heads: int, batch: Batch) -> Tensor:
    """Each click attends to itself and the earlier clicks of its window. All are (clicks, dim).

    The flat clicks are cut into blocks as long as the longest window. A click's window then lies
    in its own block and the one before, so short sessions need no padding.
    """
    count, dim = query.shape
    size = int(batch.windows.lengths.max())
    blocks = -(-count // size)
    spare = blocks * size - count

    def in_blocks(values: Tensor, with_previous: bool) -> Tensor:
        cut = F.pad(values, (0, 0, size * with_previous, spare)).view(-1, size, heads, dim // heads)
        return (torch.cat([cut[:-1], cut[1:]], 1) if with_previous else cut).transpose(1, 2)

    places = torch.arange(2 * size, device=query.device)
    age = places[size:, None] - places
    allowed = (age >= 0) & (age <= F.pad(batch.positions, (0, spare)).view(blocks, 1, size, 1))
    attended = F.scaled_dot_product_attention(
        in_blocks(query, False), in_blocks(key, True), in_blocks(value, True), allowed
    )
    return attended.transpose(1, 2).reshape(-1, dim)[:count]


def by_time_step(batch: Batch) -> tuple[Tensor, Tensor, list[int]]:
    """For recurrent layers: the order that lists every window's first click, then every second
    one and so on, longest window first; the order that undoes it; and the clicks at each step."""
    lengths = batch.windows.lengths
    starts = batch.windows.offsets[np.argsort(-lengths, kind="stable")]
    sizes = np.bincount(lengths)[::-1].cumsum()[::-1][1:]
    order = starts[ranges(np.zeros_like(sizes), sizes)] + np.repeat(np.arange(len(sizes)), sizes)
    return batch.tensor(order), batch.tensor(np.argsort(order)), sizes.tolist()


def bag_sum(table: Tensor, bags: Csr, weights: Tensor | None = None) -> Tensor:
    """(bags, dim): for each, the sum of the rows of `table` that it lists, weighted if asked."""
    return F.embedding_bag(
        torch.as_tensor(bags.indices, device=table.device),
        table,
        torch.as_tensor(bags.offsets[:-1], device=table.device).int(),
        mode="sum",
        per_sample_weights=None if weights is None else weights.to(table.dtype),
    )
