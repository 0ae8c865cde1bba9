"""The M-I encoder (Eq. 12-20) and the global session embedding (Eq. 21-22)."""

import torch
from torch import Tensor, nn

from mgmi.features.dataset.targets import CONTEXT
from mgmi.model.nn.batch import Batch
from mgmi.model.nn.hardware import full_precision
from mgmi.model.nn.layers import bag_sum, by_time_step, causal_attention, prefix_bags, tanh

POSITION_SCALE = 4
"""An embedding starts too small, and moves too slowly, to be a term of a logit."""


class ChannelGru(nn.Module):
    """A GRU of its own for each head (Eq. 15-18)."""

    def __init__(self, heads: int, size: int) -> None:
        super().__init__()

        def weights(gates: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(heads, size, gates * size) / (3 * size) ** 0.5)

        self.from_input, self.gates_from_state, self.proposal_from_state = map(weights, (3, 2, 1))

    def forward(self, inputs: Tensor, batch: Batch) -> Tensor:
        """(clicks, heads, size) -> the state after each click, of the same shape."""
        order, undo, sizes = by_time_step(batch)
        (_, heads, size), alone = inputs.shape, sizes[0] == 1  # One window is in order already.
        gates_from_state, proposal_from_state = self.gates_from_state, self.proposal_from_state
        # Each step has a new shape, for which bfloat16 would compile a new kernel.
        with full_precision(inputs.device):
            inputs = inputs.float() if alone else inputs.float().index_select(0, order)
            terms = torch.bmm(inputs.transpose(0, 1), self.from_input)
            gate_terms, proposal_terms = terms.split_with_sizes([2 * size, size], 2)
            state = terms.new_zeros(heads, sizes[0], size)
            states = []
            for gate_term, proposal_term in zip(
                gate_terms.split_with_sizes(sizes, 1),
                proposal_terms.split_with_sizes(sizes, 1),
                strict=True,
            ):
                if gate_term.shape[1] < state.shape[1]:
                    state = state[:, : gate_term.shape[1]]
                gates = torch.baddbmm(gate_term, state, gates_from_state).sigmoid()
                reset, update = gates.chunk(2, 2)
                proposal = torch.baddbmm(proposal_term, state * reset, proposal_from_state)
                state = torch.lerp(state, tanh(proposal), update)
                states.append(state)
        every = torch.cat(states, 1).transpose(0, 1)
        return every if alone else every.index_select(0, undo)


class InterestEncoder(nn.Module):
    """Find a prefix's interests, follow each through time, and blend them (Eq. 12-20)."""

    def __init__(self, dim: int, heads: int) -> None:
        super().__init__()
        self.heads, size = heads, dim // heads
        self.query_key_value = nn.Linear(dim, 3 * dim, bias=False)
        self.gru = ChannelGru(heads, size)
        self.importance_hidden = nn.Linear(size, size)
        self.importance = nn.Linear(size, 1, bias=False)
        self.project = nn.Linear(size, dim, bias=False)

    def forward(self, clicks: Tensor, batch: Batch) -> Tensor:
        """(clicks, dim) -> (prefixes, dim)"""
        query, key, value = self.query_key_value(clicks).chunk(3, 1)
        heads = causal_attention(query, key, value, self.heads, batch)
        interests = batch.at_last(self.gru(heads.view(len(clicks), self.heads, -1), batch))
        shares = self.importance(tanh(self.importance_hidden(interests)))[..., 0].softmax(1)
        return self.project((shares[..., None] * interests).sum(1))


class SoftAttention(nn.Module):
    """Sum a prefix's clicks, fused with reversed positions, as a guide weighs them (Eq. 21-22)."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.position = nn.Embedding(CONTEXT, dim)
        self.from_click = nn.Linear(dim, dim)
        self.from_position = nn.Linear(dim, dim, bias=False)
        self.gate_from_click = nn.Linear(dim, dim, bias=False)
        self.gate_from_guide = nn.Linear(dim, dim)
        self.importance = nn.Linear(dim, 1, bias=False)

    def forward(self, clicks: Tensor, guide: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """(clicks, dim), (prefixes, dim) -> the sums (prefixes, dim) and the gates (pairs, dim)"""
        pairs = batch.pairs
        used = self.position.weight[: len(pairs.age)]  # No age reaches the number of pairs.
        positions = self.from_position(used).index_select(0, pairs.age)
        fused = tanh(pairs.of_clicks(self.from_click(clicks)) + positions)
        gates = self.gate_from_click(fused) + pairs.of_prefixes(self.gate_from_guide(guide))
        gates = gates.sigmoid()
        return pairs.sum(self.importance(gates) * fused), gates


class NarrowAttention(nn.Module):
    """`SoftAttention` with the position in the gates alone, and those narrow.

    A batch has many more pairs than clicks, and no wide vector is made for a pair.
    """

    def __init__(self, dim: int, width: int) -> None:
        super().__init__()
        self.position = nn.Embedding(CONTEXT, width)
        self.from_click = nn.Linear(dim, dim)
        self.gate_from_click = nn.Linear(dim, width, bias=False)
        self.gate_from_guide = nn.Linear(dim, width)
        self.importance = nn.Linear(width, 1, bias=False)

    def forward(self, clicks: Tensor, guide: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """(clicks, dim), (prefixes, dim) -> the sums (prefixes, dim) and gates (pairs, width)"""
        pairs, values = batch.pairs, tanh(self.from_click(clicks))
        gates = pairs.of_clicks(self.gate_from_click(values))
        gates = gates + pairs.of_prefixes(self.gate_from_guide(guide))
        gates = (gates + POSITION_SCALE * self.position(pairs.age)).sigmoid()
        return bag_sum(values, prefix_bags(batch), self.importance(gates)[:, 0]), gates
