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
    """Cast to text each pandas column that mixes numbers with texts, which Arrow would refuse."""
    if not type(frame).__module__.startswith("pandas"):
        return frame
    objects = ((name, values) for name, values in frame.items() if values.dtype == object)
    mixed = [name for name, values in objects if {str} < set(map(type, values.dropna()))]
    return frame.astype(dict.fromkeys(mixed, "string"))
