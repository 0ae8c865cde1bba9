"""Small pieces that several networks use."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from mgmi.features.dataset.csr import Csr
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hardware import tensor_on
from mgmi.model.nn.layout import time_steps

FEW_VALUES, FEW_CLICKS = 2048, 64
"""Up to these sizes, as in a request, the number of calls counts for more than their work."""


def tanh(values: Tensor) -> Tensor:
    """In float32 torch.tanh goes through MKL, which on AMD processors is ten times slower than a
    sigmoid. In bfloat16 it does not, and the sigmoid would round small values to 0."""
    if values.numel() <= FEW_VALUES or values.dtype == torch.bfloat16:
        return values.tanh()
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
    if count <= FEW_CLICKS and not torch.is_grad_enabled():
        query, key, value = (
            each.view(1, count, heads, -1).transpose(1, 2) for each in (query, key, value)
        )
        mask = None
        if batch.windows.rows > 1:
            ages = np.arange(count)[:, None] - np.arange(count)
            mask = batch.tensor((ages >= 0) & (ages <= batch.layout.positions[:, None]))
        whole = F.scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)
        return whole.transpose(1, 2).reshape(count, dim)
    size = int(batch.windows.lengths.max())
    blocks = -(-count // size)
    spare = blocks * size - count

    def in_blocks(values: Tensor, with_previous: bool) -> Tensor:
        cut = F.pad(values, (0, 0, size * with_previous, spare)).view(-1, size, heads, dim // heads)
        return (torch.cat([cut[:-1], cut[1:]], 1) if with_previous else cut).transpose(1, 2)

    places = torch.arange(2 * size, device=query.device)
    age = places[size:, None] - places
    allowed = (age >= 0) & (age <= F.pad(batch.positions, (0, spare)).view(blocks, 1, size, 1))
    # Written out, as scaled_dot_product_attention's backward pass is four times slower on a CPU.
    logits = in_blocks(query * (dim // heads) ** -0.5, False) @ in_blocks(key, True).mT
    logits += torch.where(allowed, 0, -torch.inf).to(logits.dtype)
    attended = logits.softmax(3) @ in_blocks(value, True)
    return attended.transpose(1, 2).reshape(-1, dim)[:count]


def by_time_step(
    batch: Batch, lengths: NDArray[np.int64] | None = None
) -> tuple[Tensor, Tensor, list[int]]:
    """For recurrent layers: the order that lists every window's first click, then every second
    one and so on, longest window first; the order that undoes it; and the clicks at each step.

    With `lengths`, the same for other sequences that lie end to end.
    """
    order, undo, sizes = time_steps(batch.windows.lengths if lengths is None else lengths)
    return batch.tensor(order), batch.tensor(undo), sizes.tolist()


class Gru(nn.Module):
    """A gated recurrent unit, with the equations of torch's."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(inputs, 3 * size)
        self.from_state = nn.Linear(size, 3 * size, bias=False)

    def forward(self, inputs: Tensor, batch: Batch, lengths: NDArray[np.int64]) -> Tensor:
        """The state after each of `inputs`: sequences of these lengths, end to end."""
        order, undo, sizes = by_time_step(batch, lengths)
        first, *later = self.from_input(inputs.index_select(0, order)).split(sizes)
        _, update, proposal = first.chunk(3, 1)
        states = [torch.sigmoid(-update) * tanh(proposal)]  # `step`, from a state of zeros.
        for terms in later:
            states.append(self.step(terms, states[-1][: len(terms)]))
        return torch.cat(states).index_select(0, undo)

    def step(self, terms: Tensor, state: Tensor) -> Tensor:
        """The next state. `terms` is `from_input` of the input."""
        state, size = state.to(terms.dtype), state.shape[1]
        gates, proposal = terms.split([2 * size, size], 1)
        state_gates, state_proposal = self.from_state(state).split([2 * size, size], 1)
        reset, update = torch.sigmoid(gates + state_gates).chunk(2, 1)
        return torch.lerp(tanh(proposal + reset * state_proposal), state, update)


class AdditiveAttention(nn.Module):
    """The weight w . sigmoid(W row + U guide + b) of each row in a bag that has one guide."""

    def __init__(self, width: int, guide_width: int, hidden: int) -> None:
        super().__init__()
        self.from_row = nn.Linear(width, hidden, bias=False)
        self.from_guide = nn.Linear(guide_width, hidden)
        self.importance = nn.Linear(hidden, 1, bias=False)

    def forward(self, table: Tensor, guides: Tensor, bags: Csr) -> Tensor:
        """(rows, width), (bags, guide_width) -> a weight for each entry of `bags`"""
        rows = rows_at(self.from_row(table), bags.indices)
        rows = rows.add_(rows_at(self.from_guide(guides), bags.owners()))
        return self.importance(rows.sigmoid_())[:, 0]


def rows_at(table: Tensor, numbers: NDArray[np.integer]) -> Tensor:
    return table.index_select(0, tensor_on(numbers, table.device).long())


def prefix_bags(batch: Batch) -> Csr:
    """For each prefix, which of the batch's clicks it holds."""
    return Csr(batch.layout.pair_offsets, batch.layout.click.astype(np.int32))


def bag_sum(table: Tensor, bags: Csr, weights: Tensor | None = None) -> Tensor:
    """(bags, dim): for each, the sum of the rows of `table` that it lists, weighted if asked."""
    if weights is not None:  # On CUDA, torch has no gradient for weights in bfloat16.
        table, weights = table.float(), weights.float()
    entries = tensor_on(bags.indices, table.device)
    starts = tensor_on(bags.offsets[:-1].astype(np.int32), table.device)
    return torch.embedding_bag(table, entries, starts, per_sample_weights=weights)[0]


def bag_mean(table: Tensor, bags: Csr) -> Tensor:
    """(bags, dim). The mean of an empty bag is 0."""
    return bag_sum(table, bags) / tensor_on(np.maximum(bags.lengths, 1)[:, None], table.device)


def bag_softmax(logits: Tensor, bags: Csr) -> Tensor:
    """A softmax within each bag, over one logit for each entry."""
    logits, owner = logits.float(), tensor_on(bags.owners(), logits.device)
    return (logits - segment_logsumexp(logits, owner, bags.rows).index_select(0, owner)).exp()


def segment_logsumexp(values: Tensor, segment: Tensor, count: int) -> Tensor:
    """log(sum(exp(values))) within each of `count` segments, none empty."""
    top = values.new_full((count,), -torch.inf).scatter_reduce_(0, segment, values.detach(), "amax")
    return top + torch.zeros_like(top).index_add_(0, segment, (values - top[segment]).exp()).log()
