"""One number is one id, alike in Python, Polars and SQL."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mgmi.features.errors import InputError
from mgmi.features.ids import id_series, id_sql, id_text
from mgmi.features.io.database import connect

connection = connect()


def test_one_number_is_one_id():
    forms = [
        101,
        101.0,
        "101.0",
        " 101 ",
        "'101",
        Decimal("101.000"),
        np.int8(101),
        np.float32(101),
    ]
    assert {id_text(form) for form in forms} == {"101"}
    others = ["1.10", "1.5", "007", "007.0", "'tis", "3e45", "100"]
    assert [id_text(text) for text in others] == others
    assert [id_text(value) for value in (1.5, Decimal("1.500"), "'007")] == ["1.5", "1.5", "007"]


def test_a_known_id_wins():
    assert id_text("101.0", {"101.0"}) == id_text(101.0, {"101.0"}) == "101.0"
    assert id_series(pl.Series(["101.0", "7.0"]), {"101.0"}).to_list() == ["101.0", "7"]


@pytest.mark.parametrize(
    "value",
    [
        2.0**53,
        np.float32(2**24),
        "1.48758E+18",
        "9007199254740994.0",
        {"a": 1},
        [1],
        None,
        True,
        float("nan"),
    ],
)
def test_rounded_numbers_and_objects_are_refused(value):
    with pytest.raises(InputError, match=r"rounded|no id"):
        id_text(value)


def test_series_of_every_type():
    for dtype in [pl.Int8, pl.Float32, pl.Decimal(38, 9), pl.String]:
        assert id_series(pl.Series([101, None, 100]).cast(dtype)).to_list() == ["101", None, "100"]
    assert id_series(pl.Series(["'1"], dtype=pl.Categorical)).to_list() == ["1"]
    assert id_series(pl.Series([[1.0, float("nan")], []])).to_list() == [["1", None], []]
    assert id_series(pl.Series([[], None], dtype=pl.List(pl.Int64))).dtype == pl.List(pl.String)
    assert id_series(pl.Series([None])).dtype == pl.String
    for values in [pl.Series([1e8], dtype=pl.Float32), pl.Series([{"a": 1}])]:
        with pytest.raises(InputError):
            id_series(values)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("'-.0001a", min_size=1, max_size=6), min_size=20))
def test_sql_agrees_with_python(texts):
    query = f"SELECT {id_sql('t')} FROM (SELECT unnest(?) AS t)"
    assert connection.execute(query, [texts]).fetchall() == [(id_text(text),) for text in texts]
