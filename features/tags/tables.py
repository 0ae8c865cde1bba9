"""The tables of a tag folder, from the taggings and their communities."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.tags.profiles import by_community, counts, shares, tagged_items, user_shares

LEADING_TAGS = 5
USAGE = {
    "users": pl.col("user_num").n_unique().cast(pl.Int64),
    "items": pl.col("item_num").n_unique().cast(pl.Int64),
    "taggings": pl.len().cast(pl.Int64),
}


def tag_tables(
    taggings: pl.DataFrame, edges: pl.DataFrame, community: NDArray[np.int32]
) -> dict[str, pl.DataFrame]:
    rows = taggings.with_columns(community_num=community[taggings["tag_num"].to_numpy()])
    tags = rows.group_by("tag_num", "community_num").agg(pl.col("tag").first(), **USAGE)
    names = (
        tags.sort("users", "taggings", "tag", descending=[True, True, False])
        .group_by("community_num")
        .agg(leading_tags=pl.col("tag").head(LEADING_TAGS), tags=pl.len().cast(pl.Int64))
    )
    communities = names.join(rows.group_by("community_num").agg(**USAGE), on="community_num")
    items = shares(by_community(counts(taggings, "item_num", "tag_num"), community))
    profiles = {}
    for kind, matrix in [("user", user_shares(tagged_items(taggings), items)), ("item", items)]:
        entries = matrix.sorted_indices().tocoo()
        profiles[f"{kind}_profiles"] = pl.DataFrame(
            {
                f"{kind}_id": taggings[f"{kind}_id"].unique().sort().gather(entries.row),
                "community_num": entries.col.astype(np.int32),
                "share": entries.data,
            }
        )
    return {
        "taggings": taggings.sort("user_num", "item_num", "tag_num"),
        "tags": tags.sort("tag_num"),
        "tag_graph": edges,
        "communities": communities.sort("community_num"),
        **profiles,
    }
