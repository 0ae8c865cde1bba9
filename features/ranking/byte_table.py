"""A table of vectors at one byte a value, for rough products with a known bound on their error."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from mgmi.features.kernels import njit

BLOCK = 64
"""So many rows are multiplied at once. Their sums fit in a processor's vector registers."""


class ByteTable:
    """One query's products with a table take as long as reading it, so a quarter is four times
    as fast."""

    def __init__(self, vectors: NDArray[np.float32]) -> None:
        count, width = vectors.shape
        self.steps = (np.abs(vectors).max(1) / 127).clip(1e-30)
        codes = np.rint(vectors / self.steps[:, None])
        rounded = codes * self.steps[:, None]
        self.error = float(np.linalg.norm(vectors - rounded, axis=1).max())
        self.longest = float(np.linalg.norm(rounded, axis=1).max())
        padded = np.pad(codes.astype(np.int8), ((0, -count % BLOCK), (0, width % 2)))
        self.blocks = padded.reshape(-1, BLOCK, padded.shape[1] // 2, 2).swapaxes(1, 2).copy()
        """(blocks, pairs of columns, BLOCK, 2)"""

    def products(
        self, queries: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return about `queries @ vectors.T`, and for each query the most that any is off by."""
        return multiply(queries, self.blocks, self.steps, self.error, self.longest)


@njit(cache=True, nogil=True)
def multiply(
    queries: NDArray[np.float32],
    blocks: NDArray[np.int8],
    steps: NDArray[np.float32],
    error: float,
    longest: float,
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    rows, width = len(queries), 2 * blocks.shape[1]
    codes, most = np.zeros((rows, width), np.int16), min(2**15 - 1, 2**24 // width)
    units, bounds = np.empty(rows, np.float32), np.empty(rows, np.float32)
    for row, query in enumerate(queries):
        length = np.sqrt((query * query).sum())
        units[row] = max(length / most, 1e-30)
        for column, value in enumerate(query):
            codes[row, column] = round(value / units[row])
        # By Cauchy and Schwarz: for the table's rounding, the query's, and float32's.
        bounds[row] = length * error + (units[row] * width**0.5 / 2 + 1e-5 * length) * longest
    result, sums = np.empty((rows, len(steps)), np.float32), np.empty(BLOCK, np.int32)
    for block in range(len(blocks)):
        for row in range(rows):
            sum_block(blocks[block], codes[row], sums)  # type: ignore[call-arg]
            part, theirs = result[row, block * BLOCK : (block + 1) * BLOCK], steps[block * BLOCK :]
            for place in range(len(part)):
                part[place] = np.float32(sums[place]) * theirs[place] * units[row]
    return result, bounds


@intrinsic
def sum_block(typing: Any, block: Any, query: Any, sums: Any) -> Any:
    """Set `sums[row]` to the sum of `block[pair, row, side] * query[2 * pair + side]`.

    It is spelled out in LLVM's portable vectors. From plain loops, numba's code takes three times
    as long, as it does not find the instruction that multiplies and adds pairs.
    """

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        def vector(bits: int, size: int) -> Any:
            return ir.VectorType(ir.IntType(bits), size)

        def place(array: Any, kind: Any, number: Any) -> Any:
            return code.gep(code.bitcast(array.data, kind.as_pointer()), [number])

        def pick(values: Any, lanes: list[int]) -> Any:
            return code.shuffle_vector(values, values, vector(32, len(lanes))(lanes))

        block, query, sums = (
            context.make_array(kind)(context, code, argument)
            for kind, argument in zip(signature.args, arguments, strict=True)
        )
        wide, lanes = vector(32, 2 * BLOCK), list(range(2 * BLOCK))
        total = cgutils.alloca_once_value(code, vector(32, BLOCK)(None))
        with cgutils.for_range(code, code.extract_value(block.shape, 0)) as pair:
            left = code.load(place(block, vector(8, 2 * BLOCK), pair.index), align=1)
            right = pick(
                code.load(place(query, vector(16, 2), pair.index), align=2), [0, 1] * BLOCK
            )
            terms = code.mul(code.sext(left, wide), code.sext(right, wide))
            paired = code.add(pick(terms, lanes[::2]), pick(terms, lanes[1::2]))
            code.store(code.add(code.load(total), paired), total)
        code.store(code.load(total), place(sums, vector(32, BLOCK), ir.IntType(32)(0)), align=4)

    return numba.void(block, query, sums), generate
