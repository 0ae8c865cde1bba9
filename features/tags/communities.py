"""Community discovery on the tag graph, by six of igraph's methods."""

import math
import random
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mgmi.features.errors import InputError, extra

with extra("tags"):
    import igraph


TAGS_PER_RESOLUTION = 1_000


class Method(NamedTuple):
    run: Callable[[igraph.Graph], igraph.VertexClustering]
    max_tags: float = math.inf
    max_degree: float = math.inf


def resolution(graph: igraph.Graph) -> float:
    """Plain modularity merges ever more tags as a graph grows. This keeps communities specific."""
    return max(1, graph.vcount() / TAGS_PER_RESOLUTION)


METHODS = {
    "louvain": Method(
        lambda graph: graph.community_multilevel("weight", resolution=resolution(graph))
    ),
    "leiden": Method(
        lambda graph: graph.community_leiden("modularity", "weight", resolution(graph))
    ),
    "label-propagation": Method(lambda graph: graph.community_label_propagation("weight")),
    "infomap": Method(lambda graph: graph.community_infomap("weight", trials=1)),
    "fast-greedy": Method(
        lambda graph: graph.community_fastgreedy("weight").as_clustering(),
        max_tags=30_000,
        max_degree=4_000,
    ),
    "walktrap": Method(
        lambda graph: graph.community_walktrap("weight").as_clustering(), max_tags=10_000
    ),
}


class Communities(NamedTuple):
    of_tag: NDArray[np.int32]
    """Each tag's community, numbered from the most used. A tag with no edge is one by itself."""
    modularity: float | None
    """At resolution 1, whatever the method. None for a graph with no edges."""
    seconds: float

    def summary(self) -> dict[str, float | None]:
        sizes = np.bincount(self.of_tag)
        return {
            "modularity": self.modularity,
            "communities": len(sizes),
            "single_tags": int((sizes == 1).sum()),
            "median_size": float(np.median(sizes)),
            "largest_size": int(sizes.max()),
            "seconds": self.seconds,
        }


def too_slow(method: str, tags: int, edges: pl.DataFrame) -> str | None:
    """Say why a method is too slow for this graph, or return None."""
    if method not in METHODS:
        raise InputError(f'there is no method "{method}". Choose from: {", ".join(METHODS)}.')
    _, max_tags, max_degree = METHODS[method]
    degree = int(np.bincount(edges.select("tag_a", "tag_b").to_numpy().ravel(), minlength=1).max())
    for size, limit, what in [(tags, max_tags, "tags"), (degree, max_degree, "edges at one tag")]:
        if size > limit:
            return f"its cost can grow as the square of the {size:,} {what}; its limit is {limit:,}"
    return None


def find_communities(
    taggings: pl.DataFrame, edges: pl.DataFrame, method: str, seed: int
) -> Communities:
    uses = np.bincount(taggings["tag_num"].to_numpy())
    graph = igraph.Graph(len(uses), edges.select("tag_a", "tag_b").rows())
    graph.es["weight"] = edges["weight"].to_list()
    start = time.perf_counter()
    igraph.set_random_number_generator(random.Random(seed))
    try:
        found = METHODS[method].run(graph).membership if len(edges) else range(len(uses))
    finally:
        igraph.set_random_number_generator(random)
    seconds = time.perf_counter() - start
    by_use = np.argsort(-np.bincount(found, uses), kind="stable")
    modularity = graph.modularity(found, "weight") if len(edges) else None
    return Communities(np.argsort(by_use).astype(np.int32)[found], modularity, seconds)
