"""Times, prices and Amazon's literals: examples, round trips and a bounded fuzz."""

import contextlib
import math
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mgmi.etl.reading.prices import read_price, read_prices
from mgmi.etl.reading.times import time_sql
from mgmi.etl.sources.amazon_meta import parse_line, price_of, product_rows
from mgmi.features.errors import InputError
from mgmi.features.io.database import connect

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
MOMENT = datetime(2024, 3, 14, 15, 6, 7)
connection = connect()


def read_times(texts, *options):
    connection.register("texts", pl.DataFrame({"t": texts}))
    sql = time_sql(lambda query: connection.execute(query).fetchall(), "texts", "t", *options)
    rows = connection.execute(f"SELECT {sql} FROM texts").fetchall()
    return [us and datetime(1970, 1, 1) + timedelta(microseconds=us) for (us,) in rows]


def test_one_moment_in_many_forms():
    epoch = int(MOMENT.replace(tzinfo=UTC).timestamp())
    forms = [
        *["2024-03-14 15:06:07 UTC", "2024-03-14T15:06:07.000Z", "2024-03-14T17:06:07+02:00"],
        *["2024-03-14 17:06:07 +0200", "2024/3/14 15:06:07", "2024-03-14 3:06:07 PM"],
        *["14.03.2024 15:06:07", "14/03/24 15:06:07", "14-Mar-2024 15:06:07"],
        *["March 14, 2024 3:06:07\u202fpm", "Thu, 14 Mar 2024 15:06:07 GMT"],
        *[f"{epoch}", f"{epoch}.0", f"{epoch}000", f"{epoch}000000", f"{epoch}000000000"],
    ]
    assert dict(zip(forms, read_times(forms), strict=True)) == dict.fromkeys(forms, MOMENT)
    assert read_times(["20240314150607", "20240314"]) == [MOMENT, datetime(2024, 3, 14)]
    assert read_times(["20240314"]) == [datetime(2024, 3, 14)]
    assert read_times(["45365.6292476852"], "excel") == [MOMENT]
    assert read_times(["14|03|2024 15h06:07"], "%d|%m|%Y %Hh%M:%S") == [MOMENT]


def test_milliseconds_are_kept():
    for texts in [
        ["2024-03-14 15:06:07.001", "2024-03-14 15:06:07.002"],
        ["1710428767001", "1710428767002"],
    ]:
        first, second = read_times(texts)
        assert second - first == timedelta(milliseconds=1)


def test_other_rows_settle_day_and_month():
    assert read_times(["03/04/2024", "13/04/2024"])[0] == datetime(2024, 4, 3)
    assert read_times(["03/04/2024", "03/14/2024 12:30 AM"]) == [
        datetime(2024, 3, 4),
        datetime(2024, 3, 14, 0, 30),
    ]
    assert read_times(["03/04/2024"], "dmy") == [datetime(2024, 4, 3)]
    for texts in [["03/04/2024"], ["13/04/2024", "04/13/2024"], ["45365.5"]]:
        with pytest.raises(InputError, match="--time-format"):
            read_times(texts)


def test_a_zone_applies_only_to_times_that_name_none():
    texts = ["2024-03-14 16:06:07", "14.03.2024 16:06:07", "2024-03-14T15:06:07Z", "1710428767"]
    assert read_times(texts, None, "Europe/Berlin") == [MOMENT] * 4
    assert read_times(["2024-07-01 12:00"], None, "Europe/Berlin") == [datetime(2024, 7, 1, 10)]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_garbled_times_give_a_time_or_null(zone):
    rng = random.Random(0)
    seeds = ["2024-03-14T15:06:07.5+02:00", "14/03/2024 3:06 PM", "1710428767001", "Mar 14, 2024"]

    def garbled(text):
        at = rng.randrange(len(text))
        return (
            text[:at]
            + rng.choice([*"09-:/. Tz+e'\\é", "", "9" * 20])
            + text[at + rng.randrange(2) :]
        )

    texts = [garbled(garbled(rng.choice(seeds))) for _ in range(3_000)]
    times = read_times([*texts, "infinity", "2024-02-30", "14/03/2024 25:00"], "dmy", zone)
    assert times[-3:] == [None] * 3 and sum(time is not None for time in times) > 50


def test_price_examples():
    expected = {"$1,299.00": 1299, "12.5": 12.5, ".5": 0.5, "-3": -3, "USD 4": 4, "4 €": 4}
    expected |= {
        "1 299.50": 1299.5,
        "1'299": 1299,
        "(2.00)": -2,
        "1e2": 100,
        "Rs. 20": 20,
        "-$2": -2,
    }
    expected |= dict.fromkeys(["nan", "free", ".x{width:12px}", "1.2.3", "2024-03-04", "5-7", "5%"])
    assert read_prices(expected) == expected
    assert read_prices(["12,50", "1.299"]) == {"12,50": 12.5, "1.299": 1299}
    assert read_prices(["1.299"], ".") == {"1.299": 1.299}


@quick
@given(st.integers(0, 10**9), st.sampled_from(["{}", "${}", "{} kr", "EUR {}"]), st.booleans())
def test_formatted_prices_round_trip(cents, form, european):
    text = f"{cents / 100:,.2f}"
    text = form.format(text.translate(str.maketrans(",.", ".,")) if european else text)
    assert read_prices([text]) == {text: cents / 100}


@quick
@given(st.text("0123456789.,-+e$ (kr'٣²", max_size=40), st.sampled_from(".,"))
@example("1e999", ".")
def test_any_text_is_a_price_or_none(text, decimal):
    price = read_price(text, decimal)
    assert price is None or (math.isfinite(price) and any(map(str.isdigit, text)))


def test_amazon_prices():
    texts = ["$1,299.00", "$4.00 - $6.00", "$3.50", "", ".x{width:12px}", None]
    assert [price_of(text, False) for text in texts] == ["1299.0", "5.0", "3.5", None, None, None]
    assert [price_of(text, True) for text in texts[:3]] == [None, None, "3.5"]


words = st.text("ab'\"\\:, {}[]é\n", max_size=8) | st.just("'price': 1, 'asin': 'X'")
products = st.fixed_dictionaries(
    {"description": words, "asin": words},
    optional={
        "related": st.dictionaries(st.just("also"), st.lists(words)),
        "title": words,
        "price": st.floats(0, 999),
        "categories": st.lists(st.lists(words, max_size=3), max_size=3),
    },
)


@quick
@given(products)
def test_a_literal_reads_as_python_wrote_it(product):
    wanted = {key: value for key, value in product.items() if key not in ("description", "related")}
    assert parse_line(repr(product)) == wanted


@quick
@given(products, st.integers(0, 60), st.integers(0, 3), words)
def test_a_garbled_literal_is_a_product_or_malformed(product, at, cut, junk):
    line = repr(product)
    with contextlib.suppress(ValueError):
        rows = product_rows(parse_line(line[:at] + junk + line[at + cut :]), False)
        assert all(isinstance(field, str | None) for row in rows for field in row)


def test_a_literal_is_never_run(tmp_path):
    with pytest.raises(ValueError):
        parse_line(f"{{'asin': 'A', 'title': open({str(tmp_path / 'x')!r}).close()}}")
