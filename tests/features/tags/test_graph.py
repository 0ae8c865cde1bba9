import igraph
import numpy as np
import polars as pl
import pytest

from mgmi.features.tags.communities import METHODS, find_communities, too_slow
from mgmi.features.tags.graph import LEADING, NEIGHBOURS, tag_graph
from mgmi.features.tags.profiles import counts, numbered


def taggings(rows):
    frame = pl.DataFrame(list(rows), ["user_id", "item_id", "tag"], orient="row")
    return numbered(frame.cast(pl.String).unique())


def planted(groups, size, seed=0):
    """Each resource belongs to a group, and one tagging in ten comes from any other."""
    random = np.random.default_rng(seed)
    items = random.integers(groups * size, size=groups * size * 25)
    group = np.where(
        random.random(len(items)) < 0.1, random.integers(groups, size=len(items)), items % groups
    )
    tags = group + groups * random.integers(size, size=len(items))
    users = random.integers(200, size=len(items))
    return taggings(zip(users.tolist(), items.tolist(), tags.tolist(), strict=True))


def recovery(rows, groups, method):
    found = find_communities(rows, tag_graph(rows), method, seed=0).of_tag
    truth = rows["tag"].unique().sort().cast(int) % groups
    return igraph.compare_communities(found.tolist(), truth.to_list(), method="nmi")


@pytest.mark.parametrize("method", METHODS)
def test_every_method_recovers_planted_communities(method):
    assert recovery(planted(6, 25), 6, method) > 0.9


@pytest.mark.parametrize(("groups", "size"), [(2, 100), (30, 100)])
def test_leiden_recovers_them_at_any_resolution(groups, size):
    assert recovery(planted(groups, size), groups, "leiden") > 0.9


def test_edges_are_the_strongest_cosines():
    rows = planted(2, 14)
    matrix = counts(rows, "item_num", "tag_num").toarray()
    matrix /= np.linalg.norm(matrix, axis=0)
    cosine = matrix.T @ matrix
    np.fill_diagonal(cosine, 0)
    strongest = cosine >= np.sort(cosine)[:, [-NEIGHBOURS]]
    expected = np.triu(cosine * (strongest | strongest.T))
    a, b, weight = tag_graph(rows).get_columns()
    found = np.zeros_like(expected)
    found[a, b] = weight
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_resource_with_10_000_tags_links_each_to_its_leading_tags_only():
    leaders = [(user, "heavy", f"z{n}") for user in ("ann", "bob") for n in range(LEADING)]
    rows = taggings([("ann", "heavy", f"a{n}") for n in range(10_000)] + leaders)
    edges = tag_graph(rows)
    assert edges["tag_b"].min() == 10_000
    assert edges.filter(pl.col("tag_a") < 10_000).height == 10_000 * NEIGHBOURS
    assert "edges at one tag" in too_slow("fast-greedy", 10_000 + LEADING, edges)
    assert too_slow("leiden", 10_000 + LEADING, edges) is None


def test_the_seed_alone_decides():
    rows = planted(1, 60)
    edges = tag_graph(rows)
    first, other, again = (find_communities(rows, edges, "leiden", s).of_tag for s in (0, 1, 0))
    assert first.tolist() == again.tolist() != other.tolist()


@pytest.mark.parametrize("method", METHODS)
def test_unconnected_tags_stay_apart_and_the_most_used_come_first(method):
    rows = taggings([("u", 1, "a"), ("u", 2, "b"), ("u", 2, "c"), ("v", 2, "c")])
    assert find_communities(rows, tag_graph(rows), method, 0).of_tag.tolist() == [1, 0, 0]
