"""Amazon's product metadata: JSON, or in 2014 Python literals, which are parsed and never run."""

import ast
import html
import json
import re
import warnings
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import polars as pl

from mgmi.etl.job import Job
from mgmi.etl.reading.faults import Loaded
from mgmi.etl.reading.files import InputFile
from mgmi.etl.reading.prices import read_price
from mgmi.etl.reading.text import MAX_LINE_BYTES, line_too_long, wrong_encoding
from mgmi.etl.sources.log import facts

FIELDS = ["item_id", "title", "price", "category", "brand"]
PROSE = re.compile(r"<|^.{80}|\s.*\s.*[.!]$", re.S)
"""Markup, a long text, or a sentence."""
STRING = r"""(?:'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""
KEY = "'(?:asin|title|price|brand|categories)': "
PATH = rf"\[(?:{STRING}(?:, )?)*+\]"
# Skips whole strings up to the next wanted key. Parsing entire lines is 20 times slower.
NEXT_FIELD = re.compile(
    rf"""(?:[^'"]++|(?!{KEY}){STRING})*+(?:({KEY})({STRING}|\[(?:{PATH}(?:, )?)*+\]|[^,}}]*+)|$)"""
)


def read_metadata(job: Job, files: list[InputFile]) -> pl.DataFrame:
    rows = []
    loaded = Loaded()
    for file in files:
        for number, line in lines_of(file, job.settings.encoding):
            try:
                rows += product_rows(parse_line(line), job.settings.protocol == "cohhn")
                loaded.kept += 1
            except ValueError:
                loaded.add_malformed(1, f"{file.name}, line {number}")
    loaded.check()
    job.note_malformed(loaded)
    return facts(pl.DataFrame(rows, dict.fromkeys(FIELDS, pl.String), orient="row"))


def lines_of(file: InputFile, encoding: str) -> Iterator[tuple[int, str]]:
    with file.path.open(encoding=encoding) as text:
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES + 1), ""), 1):
                if len(line) > MAX_LINE_BYTES:
                    raise line_too_long(f"{file.name}, line {number}")
                if line := line.strip("\ufeff \t\n"):
                    yield number, line
        except UnicodeError:
            raise wrong_encoding(file.name, encoding) from None


def parse_line(line: str) -> dict[str, Any]:
    """The product on a line, or ValueError."""
    if not (line.startswith("{") and line.endswith("}")):
        raise ValueError(line)
    try:
        return parse_literal(line) if line.startswith("{'") else json.loads(line)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(line) from error


def parse_literal(line: str) -> dict[str, Any]:
    product, start = {}, 0
    while start < len(line):
        field = NEXT_FIELD.match(line, start)
        if field is None:
            raise ValueError(line)
        if field[1]:
            product[field[1][1:-3]] = literal_value(field[2])
        start = field.end()
    return product


def literal_value(text: str) -> object:
    if text[:1] == "'" == text[-1] and "\\" not in text:
        return text[1:-1]
    with warnings.catch_warnings(action="ignore"):  # Of unknown escapes.
        return ast.literal_eval(text)


def product_rows(product: dict[str, Any], as_papers: bool) -> list[tuple[str | None, ...]]:
    """A row for each of the product's category paths, or one if it has none."""
    asin = text_of(product.get("parent_asin") or product.get("asin"))
    if not asin:
        raise ValueError(product)
    paths = product.get("categories") or product.get("category")
    if not isinstance(paths, list) or not paths or not isinstance(paths[0], list):
        paths = [paths]
    if not as_papers:
        paths = [without_sales_talk(path, product.get("feature")) for path in paths]
    categories = [text_of(path[-1]) if isinstance(path, list) and path else None for path in paths]
    title = text_of(product.get("title"))
    price = price_of(product.get("price"), as_papers)
    brand = text_of(product.get("brand") or product.get("store"))
    return [
        (asin, title and html.unescape(title), None if n else price, category, brand)
        for n, category in enumerate(categories)
    ]


def without_sales_talk(path: object, features: object) -> object:
    """In the edition of 2018, a path may run on into the bullet points of the product's page."""
    if not isinstance(path, list):
        return path
    points = features if isinstance(features, list) else []
    return list(takewhile(lambda name: name not in points and not PROSE.search(str(name)), path))


def text_of(value: object) -> str | None:
    if not isinstance(value, str):
        return None
    return value.strip().encode(errors="replace").decode() or None  # JSON allows lone surrogates.


def price_of(value: object, plain_only: bool) -> str | None:
    """A range gives its middle. The papers' script reads neither a range nor `1,299.00`."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str) or len(value) > 50:
        return None
    ends = [read_price(end.strip(), ".") for end in re.split(r"(?<=\d)\s*[-\u2013\u2014]", value)]
    if None in ends or len(ends) > 2 or (plain_only and (len(ends) == 2 or "," in value)):
        return None
    return str(sum(filter(None, ends)) / len(ends))
