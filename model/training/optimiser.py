"""Adam that touches only the item rows that a step has read."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class LazyAdam:
    """Fused Adam. For a sparse gradient the other rows, and their moments, stay as they are, so a
    step's cost does not grow with the catalogue. (torch's SparseAdam is neither fused nor decays.)
    """

    def __init__(
        self, module: nn.Module, weight_decay: float, momentum: float = 0.9, decoupled: bool = False
    ) -> None:
        """`decoupled` gives AdamW, without the compiler that torch's own class imports."""
        self.momentum, self.decoupled = momentum, decoupled
        self.weights, self.weight_decay = dict(module.named_parameters()), weight_decay
        self.state: dict[str, Tensor] = {}
        for name, weights in self.weights.items():
            self.state[f"mean.{name}"] = torch.zeros_like(weights)
            self.state[f"square.{name}"] = torch.zeros_like(weights)
            self.state[f"steps.{name}"] = weights.new_zeros(())

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients and clear them."""
        columns, gathered = [], []
        for name, weights in self.weights.items():
            grad, weights.grad = weights.grad, None
            if grad is None:
                continue
            tables = [weights, self.state[f"mean.{name}"], self.state[f"square.{name}"]]
            if grad.is_sparse:  # Its rows are distinct: ItemEmbedding.rows is read once a step.
                rows, grad = grad._indices()[0], grad._values()
                parts = [table.index_select(0, rows) for table in tables]
                gathered += [(table, rows, part) for table, part in zip(tables, parts, strict=True)]
                tables = parts
            columns.append((*tables, grad.contiguous(), self.state[f"steps.{name}"]))
        values, means, squares, grads, steps = map(list, zip(*columns, strict=True))
        adam(
            values, grads, means, squares, [], steps,
            fused=True, amsgrad=False, maximize=False, decoupled_weight_decay=self.decoupled,
            lr=learning_rate, beta1=self.momentum, beta2=0.999, eps=1e-8,
            weight_decay=self.weight_decay,
        )  # fmt: skip
        for table, rows, part in gathered:
            table.index_copy_(0, rows, part)
