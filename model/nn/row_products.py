"""Each query's products with its own few keys."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from mgmi.features.kernels import njit


def row_products(queries: Tensor, keys: Tensor, columns: Tensor) -> Tensor:
    """Compute `(keys[columns] * queries[:, None]).sum(2)` on a CPU.

    Writing out `keys[columns]`, and then its gradient, would take most of the time.
    """
    if torch.is_grad_enabled():
        return RowProducts.apply(queries, keys, columns)
    return torch.from_numpy(multiply(queries.numpy(), keys.detach().numpy(), columns.numpy()))


class RowProducts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, columns: Tensor) -> Tensor:
        ctx.save_for_backward(queries, keys, columns)
        return row_products(queries.detach(), keys, columns)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        (queries, keys, columns), grad = ctx.saved_tensors, grads[0].contiguous()
        of_queries = F.embedding_bag(columns, keys, mode="sum", per_sample_weights=grad)
        of_keys = spread(queries.detach().numpy(), grad.numpy(), columns.numpy(), len(keys))
        return of_queries, torch.from_numpy(of_keys), None


@njit(cache=True, nogil=True, fastmath=True)
def multiply(
    queries: NDArray[np.float32], keys: NDArray[np.float32], columns: NDArray[np.int64]
) -> NDArray[np.float32]:
    products = np.empty(columns.shape, np.float32)
    for row in range(len(columns)):
        query = queries[row]
        for place, column in enumerate(columns[row]):
            key, total = keys[column], np.float32(0)
            for at in range(len(query)):
                total += query[at] * key[at]
            products[row, place] = total
    return products


@njit(cache=True, nogil=True, fastmath=True)
def spread(
    queries: NDArray[np.float32], grad: NDArray[np.float32], columns: NDArray[np.int64], count: int
) -> NDArray[np.float32]:
    totals = np.zeros((count, queries.shape[1]), np.float32)
    for row in range(len(columns)):
        query = queries[row]
        for place, column in enumerate(columns[row]):
            total, weight = totals[column], grad[row, place]
            for at in range(len(query)):
                total[at] += weight * query[at]
    return totals
