"""The words that stand for a missing value."""

from mgmi.features.io.database import literal

NO_ITEM = ("NULL", "\\N", "undefined", "(not set)", "#N/A")
"""How databases, trackers and spreadsheets write a missing value. No item has such an id."""
MISSING = (*NO_ITEM, "NA", "N/A", "null", "None", "nan", "NaN")


def known(column: str, missing: tuple[str, ...] = MISSING) -> str:
    """Return SQL for the column, with null for the words that mean a missing value."""
    # None of them starts with 1 to 9, and that test is the quicker.
    is_value = f"{column} NOT IN ({', '.join(map(literal, missing))})"
    return f"CASE WHEN {column} BETWEEN '1' AND ':' THEN {column} WHEN {is_value} THEN {column} END"
