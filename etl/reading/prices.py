"""Prices as people write them: `12,50`, `$1,299.00`, `1 299 kr`."""

import re
import unicodedata
from collections.abc import Iterable

from mgmi.features.errors import InputError

CURRENCY = r"[^\d\s.,+\-(){}:;%]{0,4}\.?"
AMOUNT = re.compile(
    rf"(?P<minus>[-−(])?\s?(?:{CURRENCY}(?<!^\.)\s?)??(?P<late_minus>[-−])?\+?"  # noqa: RUF001
    rf"(?P<digits>[.,]?\d(?:[\d.,'’\s]{{0,30}}\d)?)(?:[.,]-?)?\s?{CURRENCY}\)?"  # noqa: RUF001
)
NUMBER = {
    ".": re.compile(r"(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}|\d*)(?:\.\d+)?"),
    ",": re.compile(r"(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d+)?"),
}
PLAIN = re.compile(r"[0-9]{1,15}\.[0-9]{1,2}")
SCIENTIFIC = re.compile(r"-?\d(\.\d+)?[eE][-+]?0?\d{1,2}")


def read_price(text: str, decimal: str) -> float | None:
    """Return the number in the text, given its decimal mark; or None if it is not one."""
    if PLAIN.fullmatch(text):  # Most prices, which are spared the slow patterns.
        return float(text) if decimal == "." else None
    if SCIENTIFIC.fullmatch(text):
        return float(text)
    amount = AMOUNT.fullmatch(unicodedata.normalize("NFKC", text))
    if not amount:
        return None
    digits = re.sub(r"[^\d.,]", "", amount["digits"])
    if not NUMBER[decimal].fullmatch(digits):
        return None
    value = float(digits.replace("," if decimal == "." else ".", "").replace(",", "."))
    return -value if amount["minus"] or amount["late_minus"] else value


def read_prices(
    texts: Iterable[str], decimal: str | None = None, typed: bool = False
) -> dict[str, float | None]:
    """Return the number in each text of a column. The other texts settle what `1,299` means.

    `typed` says that they come from Parquet or JSON, where `1.299` is a plain number.
    """
    if decimal:
        return {text: read_price(text, decimal) for text in texts}
    readings = {text: (read_price(text, "."), read_price(text, ",")) for text in texts}
    points = any(comma is None and point is not None for point, comma in readings.values())
    commas = any(point is None and comma is not None for point, comma in readings.values())
    for text, (point, comma) in readings.items():
        unclear = point is not None and comma is not None and point != comma
        if unclear and points == commas and not (typed and "." in text and not commas):
            raise InputError(
                f'the price "{text}" may be {point:g} or {comma:g}, and the other rows do not '
                'settle it. Name the decimal mark with --decimal "." or --decimal ",".'
            )
    return {
        text: comma if point is None or (commas and comma is not None) else point
        for text, (point, comma) in readings.items()
    }
