"""Tags that describe the same resources, as a weighted graph."""

import numpy as np
import polars as pl

from mgmi.features.errors import extra
from mgmi.features.tags.profiles import counts, unit_rows

with extra("tags"):
    from scipy.sparse import csr_array

LEADING = 30
"""A tag is paired with this many tags of a resource, so pairs grow as rows, not as their square."""

NEIGHBOURS = 15


def tag_graph(taggings: pl.DataFrame) -> pl.DataFrame:
    """Return the edges `tag_a < tag_b`, with `weight`, that are among either end's strongest.

    The weight is the cosine of the two tags' counts over resources, summed over the resources
    where the second is a leading tag; of the two directions, the larger.
    """
    item_tags = counts(taggings, "item_num", "tag_num")
    tag_items = unit_rows(item_tags.T.tocsr())
    pairs = (tag_items @ leading(item_tags).multiply(tag_items.T)).tocoo()
    return (
        pl.DataFrame({"tag": pairs.row, "other": pairs.col, "weight": pairs.data})
        .filter(pl.col("tag") != pl.col("other"))
        .sort("tag", "weight", "other", descending=[False, True, False])
        .filter(pl.int_range(pl.len()).over("tag") < NEIGHBOURS)
        .group_by(
            tag_a=pl.min_horizontal("tag", "other").cast(pl.Int32),
            tag_b=pl.max_horizontal("tag", "other").cast(pl.Int32),
        )
        .agg(pl.col("weight").max())
        .sort("tag_a", "tag_b")
    )


def leading(item_tags: csr_array) -> csr_array:
    """Mark each resource's most used tags with 1. Of equals, the one on more resources leads."""
    entries = item_tags.tocoo()
    spread = np.bincount(entries.col)
    order = np.lexsort((-spread[entries.col], -entries.data, entries.row))
    kept = order[np.arange(len(order)) - item_tags.indptr[entries.row] < LEADING]
    ones = np.ones(len(kept), np.float32)
    return csr_array((ones, (entries.row[kept], entries.col[kept])), shape=item_tags.shape)
