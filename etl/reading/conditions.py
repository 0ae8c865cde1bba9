"""The condition of `--where`, as SQL over columns of text."""

import re

import sqlglot
from sqlglot import exp

from mgmi.etl.reading.columns import Column
from mgmi.etl.reading.missing import known
from mgmi.features.errors import InputError

ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs)
ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
EQUALITIES = (exp.EQ, exp.NEQ, exp.In)
NUMBER = re.compile(r"-?\d+(\.\d+)?")
"""Also in quotes: as text, 10 would come before '2'."""
FLAG = "--where (in which a text goes in 'single quotes')"
EXAMPLE = """such as "Quantity > 0 AND Country = 'Spain'", with a name that has spaces in "..." """


def parse_condition(text: str, decimal: str = ".") -> tuple[str, dict[str, Column]]:
    """Return the condition over the columns where_0, where_1 and so on, and those columns.

    A column is a number where the condition computes with it or compares it with one.
    """
    try:
        [tree] = sqlglot.parse(text, read="duckdb")
    except sqlglot.errors.SqlglotError, ValueError, RecursionError:
        tree = None
    if not isinstance(tree, exp.Condition) or tree.find(exp.Query, exp.AggFunc, exp.Window):
        raise InputError(f"--where {text}: give an SQL condition on a row, {EXAMPLE.strip()}.")
    tree = exp.paren(tree)
    aliases: dict[str, str] = {}
    for column in list(tree.find_all(exp.Column)):
        name = ".".join(part.name for part in column.parts)
        alias = aliases.setdefault(name, f"where_{len(aliases)}")
        value_sql = known(alias)
        if is_number(column):
            commas = f"replace(replace({value_sql}, '.', ''), ',', '.')"
            value_sql = f"CAST({commas if decimal == ',' else value_sql} AS DOUBLE)"
        elif is_date(column):
            value_sql = f"CAST({value_sql} AS TIMESTAMP)"
        elif not isinstance(column.parent, exp.Is):
            value_sql = alias  # NA may be a country.
        column.replace(sqlglot.parse_one(value_sql, read="duckdb"))
    for value in list(tree.find_all(exp.Literal)):
        # Whole numbers are equal as ids are: exactly, and in a column that also holds "C5002".
        if (
            value.is_int
            and isinstance(value.parent, EQUALITIES)
            and value.parent.this.key == "column"
        ):
            value.replace(exp.Literal.string(value.name))
    # With decimal commas, 1.000 is a thousand, which the rule for ids would make 1.
    columns = {a: Column((name,), FLAG, is_id=decimal != ",") for name, a in aliases.items()}
    return tree.sql("duckdb", comments=False), columns


def is_date(column: exp.Column) -> bool:
    """As text, 10/13/2024 would come before 2024-07-01."""
    if not isinstance(column.parent, ORDERINGS):
        return False
    return any(
        re.match(r"\d{4}-\d\d-\d\d", one.name) for one in column.parent.find_all(exp.Literal)
    )


def is_number(column: exp.Column) -> bool:
    node: exp.Expr = column
    while isinstance(node.parent, exp.Paren | exp.Coalesce):
        node = node.parent
    parent = node.parent
    if isinstance(parent, ARITHMETIC):
        return True
    others = [one for one in parent.iter_expressions() if one is not node] if parent else []
    if isinstance(parent, ORDERINGS):
        return all(
            one.is_number or NUMBER.fullmatch(one.name) or one.find(exp.Column, *ARITHMETIC)
            for one in others
        )
    if isinstance(node, exp.Coalesce):
        return any(one.is_number for one in node.expressions)
    is_equality = isinstance(parent, EQUALITIES)
    return is_equality and any(
        one.is_number and not (isinstance(one, exp.Literal) and one.is_int) for one in others
    )
