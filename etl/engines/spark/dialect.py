"""DuckDB's SQL as Spark's: sqlglot, with the few functions that it misses or gets wrong."""

import re

import sqlglot
from sqlglot import exp

from mgmi.features.errors import InputError

RENAMED = {"epoch_us": "unix_micros", "strlen": "octet_length"}
JAVA_PATTERNS = {
    "%Y": "yyyy", "%y": "yy", "%m": "M", "%b": "MMM", "%B": "MMMM", "%d": "d", "%H": "H",
    "%I": "h", "%p": "a", "%M": "m", "%S": "s", "%f": "SSSSSS", "%g": "SSS", "%z": "[XXX][XX][X]",
}  # fmt: skip


# Of the hour that comes twice in autumn, DuckDB takes the second and Spark the first.
IN_ZONE = """transform(array({clock}), clock -> if(
    from_utc_timestamp(to_utc_timestamp(clock, {zone}) + INTERVAL 1 HOUR, {zone}) = clock,
    to_utc_timestamp(clock, {zone}) + INTERVAL 1 HOUR,
    to_utc_timestamp(clock, {zone})
))[0]"""


def translate(sql: str) -> str:
    tree = sqlglot.parse_one(sql, read="duckdb")
    for node in reversed(list(tree.find_all(exp.Anonymous, exp.AtTimeZone))):
        node.replace(mended(node))
    for replacing in tree.find_all(exp.RegexpReplace):  # Java writes a group as $1.
        new = replacing.args["replacement"]
        new.set("this", re.sub(r"\\(\d)", r"$\1", new.name))
    return tree.sql("spark", comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE)


def mended(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.AtTimeZone):
        # Ours turn a wall clock into an instant. sqlglot assumes the reverse.
        instant = IN_ZONE.format(clock=node.this.sql("spark"), zone=node.args["zone"].sql("spark"))
        return exp.Var(this=instant)
    name, arguments = node.name.lower(), node.expressions
    if name == "try_strptime":
        pattern = exp.Literal.string(java_pattern(arguments[1].name))
        return call("try_to_timestamp", arguments[0], pattern)
    if name == "hash":  # Spark's own has 32 bits, and passes over nulls.
        return call("xxhash64", call("to_json", exp.Array(expressions=arguments)))
    if name == "epoch_us":
        arguments = [exp.Cast(this=arguments[0], to=exp.DataType.build("timestamptz"))]
    return call(RENAMED.get(name, name), *arguments)


def call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def java_pattern(strptime: str) -> str:
    pieces = re.findall("%.?|[^%]+", strptime)
    if unknown := [piece for piece in pieces if piece[0] == "%" and piece not in JAVA_PATTERNS]:
        raise InputError(
            f"Spark has no {unknown[0]} in --time-format. It has {' '.join(JAVA_PATTERNS)}."
        )
    return "".join(JAVA_PATTERNS.get(p) or "'" + p.replace("'", "''") + "'" for p in pieces)
