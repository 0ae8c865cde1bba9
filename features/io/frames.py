"""Taking anyone's data frame."""

from typing import Any

import polars as pl
import pyarrow as pa

from mgmi.features.errors import InputError


def arrow_table(frame: object, demand: str) -> pa.Table:
    """Return a Polars, pandas or Arrow table as an Arrow one. An error begins with `demand`."""
    try:
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return frame.lazy().collect().to_arrow()
        return pa.table(with_plain_objects(frame))
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"{demand}: {error}") from None


def with_plain_objects(frame: Any) -> Any:
    """A pandas column may mix numbers with texts, as order numbers do. Arrow takes it as text."""
    if not type(frame).__module__.startswith("pandas"):
        return frame
    from pandas.api.types import infer_dtype  # type: ignore[import-untyped,unused-ignore]

    mixed = [
        name
        for name, values in frame.items()
        if infer_dtype(values).startswith("mixed") and values.map(type).eq(str).any()
    ]
    return frame.astype(dict.fromkeys(mixed, "string"))
