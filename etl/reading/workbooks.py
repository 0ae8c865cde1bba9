"""The sheets of a workbook, as tables of text."""

import logging
import re
from pathlib import Path

import polars as pl

from mgmi.features.errors import InputError

WORKBOOK = re.compile(r"\.(xlsx|xlsm|xlsb|xls|ods)$", re.I)


def read_sheets(path: Path, name: str) -> dict[str, pl.DataFrame]:
    """Return the cells of each visible sheet that has any, with its header as a row."""
    import fastexcel

    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        sheets = {}
        for title in workbook.sheet_names:
            sheet = workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            if sheet.visible != "visible":
                logging.getLogger("mgmi").info(f"Not read: {name}, hidden sheet {title}")
            elif sheet.width:
                sheets[title] = pl.DataFrame([as_shown(cells) for cells in sheet.to_polars()])
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{name} is not a sound workbook: {reason}. Save it again.") from None
    if not sheets:
        raise InputError(f"{name} is empty.")
    return sheets


def as_shown(cells: pl.Series) -> pl.Series:
    """A time of day loses the date of Excel's day 0, and a rounded number is written as one."""
    cells = cells.str.replace(r"^1899-12-3[01] ", "")
    long = cells.filter(cells.str.contains(r"^[1-9][0-9]{15,30}$")).unique()
    if len(long) and all(float(n) >= 2**53 and float(n) == int(n) for n in long):
        return cells.replace({n: f"{float(n):E}" for n in long})
    return cells
