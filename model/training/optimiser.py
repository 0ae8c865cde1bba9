"""Adam that touches only the item rows that a step has read."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


class LazyAdam:
    """This is fused Adam, in which a sparse gradient updates only its own rows and their moments.

    A step's cost then does not grow with the catalogue. torch's SparseAdam is not fused, and has no
    weight decay.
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
            if grad.is_sparse:
                grad = grad.coalesce()
                rows, grad = grad.indices()[0], grad.values()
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
