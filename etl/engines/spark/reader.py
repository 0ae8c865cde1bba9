"""Spark's reader of delimited and Parquet files. It yields what `reading.tables.load` does."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

import pyarrow as pa
from pyspark.sql import Column as Expression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mgmi.etl.engines.spark.dialect import translate
from mgmi.etl.engines.spark.frames import numbered, pattern
from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.layout import Layout, parquet_schema
from mgmi.etl.reading.marks import MARKS
from mgmi.etl.reading.quoting import open_quote
from mgmi.etl.reading.scans import QUOTES, every_field
from mgmi.etl.reading.tables import LEAD, cleaned, field_texts, is_header
from mgmi.etl.reading.text import wrong_encoding
from mgmi.features.errors import InputError
from mgmi.features.ids import EXACT_BELOW


def load(
    spark: SparkSession, layouts: Sequence[Layout], columns: dict[str, Column], keep: str
) -> tuple[DataFrame, Loaded]:
    loaded = Loaded.of(layouts, columns)
    for layout in layouts:
        refuse_nested(layout, columns)

    def likeness(one: Layout) -> tuple[object, ...]:
        return (
            replace(one, file=layouts[0].file, marks=MARKS),
            schema_of(one),
            field_texts(one, columns),
        )

    frames = []
    for _, alike in groupby(layouts, likeness):
        group = list(alike)
        layout = group[0]
        ids = {column.find(layout.header) for column in columns.values() if column.is_id}
        rows = read(spark, group, loaded, ids)
        wanted = ", ".join(cleaned(field_texts(layout, columns), columns, MARKS).values())
        rows.createOrReplaceTempView("_fields")
        sql = f"""
            SELECT *, CASE
                WHEN fault IS NOT NULL THEN fault
                WHEN is_header THEN 'header'
                WHEN {keep or "true"} THEN 'kept'
                ELSE 'unwanted'
            END AS fate
            FROM (
                SELECT row_num, fault, {wanted},
                    hash({every_field(layout)}) AS row_hash, {is_header(layout)} AS is_header
                FROM _fields
            ) AS fields
        """
        frames.append(spark.sql(translate(sql)))
    rows = reduce(DataFrame.unionByName, frames).localCheckpoint()
    for fate, count, first in rows.groupBy("fate").agg(F.count("*"), F.min("row_num")).collect():
        enter(loaded, fate, count, first)
    loaded.check()
    return rows.filter("fate = 'kept'").select("row_num", *columns, "row_hash"), loaded


def refuse_nested(layout: Layout, columns: dict[str, Column]) -> None:
    name = layout.file.name
    if layout.kind not in ("delimited", "parquet"):
        raise InputError(f"{name} is JSON. Spark takes CSV and Parquet: omit --engine.")
    for alias, column in columns.items():
        found = column.locate(layout.header)
        if found and (found[1] or (alias == LEAD and layout.header[found[0]] in layout.lists)):
            raise InputError(
                f'{name} has "{column.name_in(layout.header)}" in an object or a list. Spark '
                "takes only plain columns, and so not the source ga4: omit --engine."
            )


def enter(loaded: Loaded, fate: str, count: int, first: int) -> None:
    line = first + 1 - max([end for end in loaded.ends if end <= first], default=0)
    place = f"{loaded.file_of(first).name}, line {line}"
    match fate:
        case "kept":
            loaded.kept = count
        case "unwanted":
            loaded.unwanted = count
        case "header":
            loaded.headers = count
        case "wrong number of columns":
            loaded.add_malformed(count, f"{place} ({fate})")
        case "encoding":
            raise wrong_encoding(place)
        case "open quote":
            cause = "Spark reads no line breaks within quotes: for those, use Parquet."
            raise InputError(f"{open_quote(place)} {cause}")


def schema_of(layout: Layout) -> pa.Schema | None:
    return parquet_schema(layout.file) if layout.kind == "parquet" else None


def read(
    spark: SparkSession, layouts: list[Layout], loaded: Loaded, ids: set[int | None]
) -> DataFrame:
    """Read files of one layout as `row_num`, `fault` and the text columns c0, c1 and so on."""
    # Links named by number tell each row its file, and keep odd names away from Hadoop.
    links = layouts[0].scratch / uuid.uuid4().hex
    links.mkdir()
    for number, layout in enumerate(layouts):
        (links / str(number)).symlink_to(layout.file.path.resolve())
    schema = schema_of(layouts[0])
    frame = spark.read.load(pattern(links), "text" if schema is None else "parquet")
    file, block = F.col("_metadata.file_name"), F.col("_metadata.file_block_start")
    frame, blocks = numbered(frame, "_row", file, block)
    bounds = [loaded.ends[-1] if loaded.ends else 0]
    for number in range(len(layouts)):
        bounds.append(bounds[-1] + sum(size for key, size in blocks if key == number))
    loaded.ends += bounds[1:]
    row_num = (F.col("_row") + bounds[0]).alias("row_num")
    if schema is None:
        lines = frame.select(row_num, "value")
        return split_lines(lines, layouts[0], bounds)
    texts = [typed_text(field, n in ids) for n, field in enumerate(schema)]
    fields = [F.nullif(text, F.lit("")).alias(f"c{n}") for n, text in enumerate(texts)]
    return frame.select(row_num, F.lit(None).cast("string").alias("fault"), *fields)


def split_lines(lines: DataFrame, layout: Layout, bounds: list[int]) -> DataFrame:
    value, row_num = F.col("value"), F.col("row_num")
    if layout.skip:
        lines = lines.filter(~row_num.isin(bounds))
    lines = lines.filter(F.btrim(value, F.lit(" \x1a")) != "")
    mark, count = re.escape(layout.delimiter), len(layout.fields)
    quote, escape = QUOTES[layout.quoting]
    quoted = '(?:[^"]++|"")*+' if escape == quote else r'(?:[^"\\]++|\\.)*+'
    unquoted = F.regexp_replace(value, f'(^|{mark}) *"{quoted}" *(?={mark}|$)', "$1x")
    has_quote = value.contains('"') if quote else F.lit(False)
    bare = F.when(has_quote, unquoted).otherwise(value)
    marks = F.length(bare) - F.length(F.replace(bare, F.lit(layout.delimiter)))
    surplus = marks - (count - 1)
    left_open = has_quote & bare.rlike(f'(^|{mark}) *"')
    odd = (F.length(value) - F.length(F.replace(value, F.lit('"')))) % 2 == 1
    only_empty_surplus = bare.endswith(F.repeat(F.lit(layout.delimiter), surplus))
    fault = (
        F.when(~F.is_valid_utf8(value), "encoding")
        .when(left_open & odd & ~(row_num + 1).isin(bounds), "open quote")
        .when(left_open | (surplus < 0) | ~only_empty_surplus, "wrong number of columns")
    )
    schema = ", ".join(f"c{n} STRING" for n in range(count))
    options = {
        "sep": layout.delimiter,
        "quote": quote,
        "escape": escape,
        "ignoreLeadingWhiteSpace": "true",
    }
    fields = F.from_csv(value, schema, options)
    rows = lines.select(row_num, fault.alias("fault"), fields.alias("fields"))
    texts = [F.nullif(F.col(f"fields.c{n}"), F.lit("")).alias(f"c{n}") for n in range(count)]
    return rows.select(row_num, "fault", *texts)


def typed_text(field: pa.Field, is_id: bool) -> Expression:
    """Return the text that `reading.scans.typed_text` gives, or one that is parsed the same."""
    column, kind = F.col("`" + field.name.replace("`", "``") + "`"), field.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return F.array_join(column.cast("array<string>"), "|")
    if pa.types.is_floating(kind):
        limit = EXACT_BELOW[kind.bit_width] if is_id else 1e16
        whole = F.when(F.abs(column) >= limit, F.format_string("%e", column))
        whole = whole.when(column == F.floor(column), column.cast("long").cast("string"))
        return F.when(~F.isnan(column), whole.otherwise(column.cast("string")))
    if pa.types.is_decimal(kind):
        return F.regexp_replace(column.cast("string"), r"\.0*$|(\.\d*[1-9])0+$", "$1")
    if pa.types.is_nested(kind):
        return F.to_json(column)
    if pa.types.is_timestamp(kind):
        if kind.unit == "ns":  # Spark holds these as plain numbers.
            column = F.timestamp_micros(F.call_function("div", column, F.lit(1_000)))
        return F.concat(column.cast("string"), F.lit("Z" if kind.tz else ""))
    return column.cast("string")
