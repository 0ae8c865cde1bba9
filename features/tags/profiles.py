"""Users and resources as sparse rows over tags, or over communities of tags."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.errors import extra

with extra("tags"):
    from scipy.sparse import csr_array, diags_array


def numbered(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `user_num`, `item_num` and `tag_num`: dense, in text order, whatever the rows' order."""
    for text, number in [("user_id", "user_num"), ("item_id", "item_num"), ("tag", "tag_num")]:
        column = pl.col(text).cast(pl.Enum(rows[text].unique().sort()))
        rows = rows.with_columns(column.to_physical().cast(pl.Int32).alias(number))
    return rows


def counts(taggings: pl.DataFrame, rows: str, columns: str) -> csr_array:
    """Count how often each pair of numbers occurs."""
    places = taggings[rows].to_numpy(), taggings[columns].to_numpy()
    return csr_array((np.ones(len(taggings), np.float32), places))


def tagged_items(taggings: pl.DataFrame) -> csr_array:
    """Return (users, items), with 1 where the user has tagged the resource."""
    return counts(taggings, "user_num", "item_num").sign()


def by_community(item_tags: csr_array, community: NDArray[np.int32]) -> csr_array:
    """Return (items, communities), with the summed counts of each community's tags."""
    entries = item_tags.tocoo()
    return csr_array((entries.data, (entries.row, community[entries.col])))


def user_shares(tagged: csr_array, item_shares: csr_array) -> csr_array:
    """Return each user's profile: the mean of their resources', which holds others' tags too."""
    return shares(tagged @ item_shares)


def shares(matrix: csr_array) -> csr_array:
    """Scale each row to sum to 1."""
    return diags_array(1 / matrix.sum(axis=1)) @ matrix


def unit_rows(matrix: csr_array) -> csr_array:
    """Scale each row to length 1."""
    return diags_array(matrix.power(2).sum(axis=1) ** -0.5) @ matrix
