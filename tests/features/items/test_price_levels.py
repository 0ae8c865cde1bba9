import math
import random
import statistics
from bisect import bisect_right

import polars as pl
import pytest

from mgmi.features.items.price_levels import fit_categories, price_levels, with_edges


def items_of(**categories):
    rows = [(name, price) for name, prices in categories.items() for price in prices]
    return pl.DataFrame(rows, {"category_id": pl.String, "price": pl.Float64}, orient="row")


def levels_of(items, fitted_on=None, n=10):
    categories = fit_categories(items if fitted_on is None else fitted_on, clip=True)
    return price_levels(items, categories, n, "time").to_list()


def formula(price, prices, n):
    mean, deviation = statistics.mean(prices), statistics.stdev(prices)

    def curve(x):
        return 1 / (1 + math.exp(-math.pi * (x - mean) / (math.sqrt(3) * deviation)))

    low, high = curve(min(prices)), curve(max(prices))
    return math.floor(n * ((curve(price) - low) / (high - low)))


@pytest.mark.parametrize("n", [1, 10, 100])
def test_levels_and_edges_follow_the_formula(n):
    rng = random.Random(n)
    shelves = {
        name: [rng.uniform(5, 30) * size for _ in range(40)] for name, size in [("a", 1), ("b", 3)]
    }
    items = items_of(**shelves)
    expected = [formula(price, shelves[name], n) for name, price in items.rows()]
    categories = with_edges(fit_categories(items, clip=False), n)
    assert price_levels(items, categories, n, "cohhn").to_list() == expected
    assert levels_of(items, n=n) == [min(level, n - 1) for level in expected]
    edges = dict(categories.select("category_id", "edges").rows())
    assert [bisect_right(edges[name] or [], price) for name, price in items.rows()] == levels_of(
        items, n=n
    )


def test_small_and_flat_categories_use_the_whole_catalogue():
    items = items_of(one=[25], flat=[12] * 12, usual=range(10, 30))
    whole = items["price"].to_list()
    assert levels_of(items)[:2] == [formula(25, whole, 10), formula(12, whole, 10)]


def test_one_typo_does_not_flatten_a_category():
    levels = levels_of(items_of(a=[*range(10, 30), 1_000_000]))
    assert set(levels) == set(range(10)) and levels[-1] == 9


def test_a_common_price_does_not_make_outliers_of_the_rest():
    assert len(set(levels_of(items_of(a=[1] * 80 + [*range(2, 12)])))) > 4


def test_later_items_are_clamped_and_unknown_prices_have_no_level():
    later = items_of(a=[0.01, 1e9, None], unseen=[29])
    assert levels_of(later, fitted_on=items_of(a=range(10, 30))) == [0, 9, None, 9]
    assert levels_of(later, fitted_on=items_of(a=[None])) == [None] * 4
    assert levels_of(items_of(a=[5, 5, None])) == [0, 0, None]
