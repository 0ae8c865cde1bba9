"""The feature hyperedges: each item's price levels, categories and attributes, as numbers."""

import numpy as np
import polars as pl

from mgmi.features.dataset.csr import Csr, offsets_of


def feature_values(pairs: pl.DataFrame) -> pl.Series:
    """Return the text that each number of `feature_rows` stands for."""
    values = pairs.sort("item_num", maintain_order=True)["value"]
    return values.drop_nulls().unique(maintain_order=True)


def feature_rows(pairs: pl.DataFrame, items: int) -> Csr:
    """A row for each item, from `item_num` and `value` with each item's main value first.

    Numbers stand for themselves. Text is numbered by the first item that has it.
    """
    pairs = pairs.select("item_num", "value").drop_nulls().unique(maintain_order=True)
    pairs = pairs.sort("item_num", maintain_order=True)
    values = pairs["value"]
    if values.dtype == pl.String:
        numbers = pairs.select("value").unique(maintain_order=True).with_row_index()
        values = pairs.join(numbers, on="value", maintain_order="left")["index"]
    lengths = np.bincount(pairs["item_num"].to_numpy(), minlength=items)
    return Csr(offsets_of(lengths), values.to_numpy().astype(np.int32))
