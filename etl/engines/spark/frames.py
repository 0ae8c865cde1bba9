"""Two things that Spark leaves to us: paths taken literally, and numbering rows in parallel."""

import re
from itertools import accumulate
from pathlib import Path

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F


def location(path: Path) -> str:
    return f"file:{path.resolve()}"


def pattern(path: Path) -> str:
    """For reading, which takes a path as a glob."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", location(path))


def numbered(
    frame: DataFrame, name: str, *block: Column
) -> tuple[DataFrame, list[tuple[int, int]]]:
    """Number the rows from 0, in order of `block` and then as they lie within a block.

    A block must lie in one partition. Only the blocks' sizes travel, where a window would move
    every row to one worker. Also returns each block's first key and size.
    """
    keys = {f"_key{n}": column.cast("long") for n, column in enumerate(block)}
    frame = frame.withColumns({**keys, "_id": F.monotonically_increasing_id()}).localCheckpoint()
    blocks = sorted(frame.groupBy(*keys).agg(F.min("_id"), F.count("*")).collect())
    starts = accumulate((size for *_, size in blocks), initial=0)
    shifts = [
        f"({', '.join(f'{number}L' for number in [*key, start - first])})"
        for (*key, first, _), start in zip(blocks, starts, strict=False)
    ]
    rows = ", ".join(shifts) or f"({'0L, ' * len(keys)}0L)"
    table = frame.sparkSession.sql(f"SELECT * FROM VALUES {rows} AS t({', '.join(keys)}, _shift)")
    frame = frame.join(F.broadcast(table), list(keys)).withColumn(
        name, F.col("_id") + F.col("_shift")
    )
    return frame.drop(*keys, "_id", "_shift"), [(row[0], row[-1]) for row in blocks]
