"""How a delimited file quotes its fields, and the stray quotes that would swallow its rows."""

import csv
from collections.abc import Iterator
from typing import Literal

from mgmi.etl.reading.files import InputFile
from mgmi.features.errors import InputError

Quoting = Literal["doubled", "backslash", "none"]
"""A quote inside a quoted field is doubled, or follows a backslash; or quotes are plain text."""
NOT_QUOTE_OR_END = bytes(set(range(256)) - set(b'"\n'))


def find_quoting(file: InputFile, delimiter: str, width: int) -> Quoting:
    """Return the usual quoting, unless another reads the file with fewer faults."""
    lone = backslash = False
    with file.path.open("rb") as data:
        while block := data.read(2**18):
            rest = data.readline()
            if b'"' in block or b'"' in rest:
                block += rest
                lone |= b'"' in block.translate(None, NOT_QUOTE_OR_END).replace(b'""', b"")
                backslash |= b"\\" in block and b'\\"' in block
                lone |= delimiter == "\t" and b'" ' in block
    if not lone and not backslash:  # Most files, which are spared the slow passes below.
        return "doubled"
    others: dict[Quoting, bool] = {"backslash": backslash, "none": delimiter in "\t|"}
    best: Quoting = "doubled"
    fewest = list(faults(file, delimiter, width, best))
    for quoting, possible in others.items():
        if fewest and possible:
            found = list(faults(file, delimiter, width, quoting))
            best, fewest = (quoting, found) if len(found) < len(fewest) else (best, fewest)
    if line := next(filter(None, fewest), None):
        raise open_quote(f"{file.name}, line {line}")
    return best


def faults(file: InputFile, delimiter: str, width: int, quoting: Quoting) -> Iterator[int]:
    """Yield for each faulty record its line if it swallows other rows, and else 0."""
    lines: list[str] = []

    def remembered() -> Iterator[str]:
        with file.path.open(encoding="utf-8", errors="replace", newline="") as text:
            for line in text:
                lines.append(line)
                yield line

    records = csv.reader(
        remembered(),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if quoting == "backslash" else None,
        skipinitialspace=delimiter != "\t",
        strict=True,
    )
    while True:
        lines.clear()
        try:
            fields = next(records)
            is_quoted = quoting == "none" and any(f[:1] == '"' == f[1:][-1:] for f in fields)
            sound = not fields or (len(fields) == width and not is_quoted)
        except StopIteration:
            return
        except csv.Error:
            sound = False
        if len(lines) > 1 and are_rows(lines, delimiter, width):
            yield records.line_num - len(lines) + 1
        elif not sound:
            yield 0


def are_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether each line of a record is a row in itself."""
    # In prose a space follows a comma, which tells it from a file whose separators have none.
    if f"{delimiter} " not in lines[0].partition('"')[0]:
        lines = [line.replace(f"{delimiter} ", " ") for line in lines]
    counts = [line.count(delimiter) for line in lines if line.strip()]
    return width > 1 and len(counts) > 1 and set(counts) == {width - 1}


def open_quote(place: str) -> InputError:
    return InputError(
        f"{place}, opens a quote that does not close as it should, and would swallow the rows "
        "after it. Mend or delete that line."
    )
