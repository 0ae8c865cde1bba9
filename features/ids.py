"""The one rule by which a value becomes an id, in Python, in Polars and in SQL.

An id is text, less the spaces around it. One number is one id, whether it is written `101`,
`101.0` or `'101`. Other texts stay themselves, and so `007`, `1.10` and `1.1` are three ids.
"""

import math
import re
from collections.abc import Container
from decimal import Decimal
from numbers import Integral
from uuid import UUID

import numpy as np
import polars as pl

from mgmi.features.errors import InputError

SPACES = " \t\xa0"
MARKED = "^'([0-9]+(?:[.][0-9]+)?)$"
"""A number with the apostrophe that keeps it text in a spreadsheet."""
WHOLE = "^(?:(0|-?[1-9][0-9]*)[.]00+|(0|-?[1-9][0-9]{0,14}|-?[1-8][0-9]{15})[.]0)$"
"""A whole number with a decimal's zeros, or with a float's one zero if a float can hold it."""
ROUNDED = "^-?[0-9](?:(?:[.,][0-9]+)?[eE][+][0-9]{2}|[.][0-9]+[eE][0-9]{1,2}|[0-9]{15,}[.]0)$"
"""A number such as 1.48758E+18, in which different ids have fallen together."""
EXACT_BELOW = {16: 2**11, 32: 2**24, 64: 2**53}
"""By a float's bits, the size from which it no longer holds every whole number."""


def id_text(value: object, known: Container[str] = (), name: str = "item_id") -> str:
    """Return the id that a text or a number stands for.

    A text that is in `known` as it stands is left alone. `name` is what an error calls the value.
    Objects, missing values and numbers that a float has rounded raise `InputError`.
    """
    text = value if isinstance(value, str) else number_text(value, name)
    if text in known or (text.isalnum() and not text[0].isdigit()) or text.isdigit():
        return text  # The patterns are slow, and change none of these.
    text = re.sub(WHOLE, r"\1\2", re.sub(MARKED, r"\1", text.strip(SPACES)))
    if re.match(ROUNDED, text):
        raise rounded(name, text)
    return text


def id_series(values: pl.Series, known: Container[str] = ()) -> pl.Series:
    """Return `id_text` of each value, or of each in a list. Nulls and NaN become null."""
    if values.dtype.is_integer():
        return values.cast(pl.String)
    if isinstance(values.dtype, pl.List | pl.Array):
        lists = values.arr.to_list() if isinstance(values.dtype, pl.Array) else values
        ids = id_mapping(lists.explode(), known)
        return lists.list.eval(pl.element().replace_strict(*ids, default=None))
    return values.replace_strict(*id_mapping(values, known), default=None, return_dtype=pl.String)


def id_sql(column: str) -> str:
    """Return DuckDB's SQL for the id in a column of trimmed text. It refuses nothing."""
    marked = MARKED.replace("'", "''")
    text = f"regexp_replace(regexp_replace({column}, '{marked}', '\\1'), '{WHOLE}', '\\1\\2')"
    # The patterns are slow, and few values need them.
    suspect = f"{column} < '(' OR ends_with({column}, '0') AND contains({column}, '.')"
    return f"CASE WHEN {suspect} THEN {text} ELSE {column} END"


def id_mapping(values: pl.Series, known: Container[str]) -> tuple[pl.Series, pl.Series]:
    name = values.name or "item_id"
    if values.dtype.is_nested() or values.dtype.is_object():
        raise InputError(f"{name} holds {values.dtype} values. Give each id as a text or a number.")
    distinct = (values.drop_nans() if values.dtype.is_float() else values).drop_nulls().unique()
    each = distinct.to_numpy() if values.dtype.is_float() else distinct  # NumPy keeps the width.
    return distinct, pl.Series([id_text(value, known, name) for value in each], dtype=pl.String)


def number_text(value: object, name: str) -> str:
    if type(value) is int or (isinstance(value, Integral | UUID) and not isinstance(value, bool)):
        return str(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        if abs(float(value)) >= EXACT_BELOW.get(np.finfo(type(value)).bits, EXACT_BELOW[64]):
            raise rounded(name, str(value))
        return str(value)
    if isinstance(value, Decimal) and value.is_finite():
        text = f"{value:f}"
        return text.rstrip("0").removesuffix(".") if "." in text else text
    raise InputError(f"the {name} {repr(value)[:80]} is no id. Give it as a text or a number.")


def rounded(name: str, text: str) -> InputError:
    return InputError(
        f'the {name} "{text}" is a rounded number, in which different ids fall together. '
        "A spreadsheet, or a column of floats, does that. Export the ids again, as text."
    )
