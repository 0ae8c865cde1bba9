"""Text files in the one form that the engines read: UTF-8, one kind of line end, no long lines."""

import codecs
import shutil
from pathlib import Path

from mgmi.etl.reading.files import InputFile
from mgmi.features.errors import InputError

MAX_LINE_BYTES = 2**21


def plain_text(file: InputFile, encoding: str, scratch: Path) -> tuple[InputFile, str]:
    """Return the file, or a copy if it is not in that form, and the text of its first lines."""
    head = file.head(MAX_LINE_BYTES)
    ends = head.removesuffix(b"\r") if len(head) == MAX_LINE_BYTES else head
    mixed = b"\r" in ends and not ends.count(b"\r") == ends.count(b"\n") == ends.count(b"\r\n")
    if codecs.lookup(encoding).name != "utf-8" or mixed or head.startswith(codecs.BOM_UTF8):
        file = plain_copy(file, scratch, encoding)
        head = file.head(MAX_LINE_BYTES)
    is_json = head.lstrip()[:1] in (b"{", b"[")  # There a bad byte matters only in a wanted field.
    try:
        text = codecs.getincrementaldecoder("utf-8")("replace" if is_json else "strict").decode(
            head
        )
    except UnicodeDecodeError as error:
        line = head.count(b"\n", 0, error.start) + 1
        raise wrong_encoding(f"{file.name}, line {line}") from None
    if "\0" in text[:1_000]:
        raise wrong_encoding(file.name, encoding)
    if not text.strip():
        raise InputError(f"{file.name} is empty.")
    return file, text


def plain_copy(
    file: InputFile, scratch: Path, encoding: str = "utf-8", blank: int = 0, tabs_for: str = ""
) -> InputFile:
    """Copy the file as UTF-8 with plain line ends, and with tabs for the text `tabs_for`.

    The first `blank` lines are emptied, so that the others keep their numbers.
    """
    copy = file.copy_in(scratch)
    try:
        with (
            file.path.open(encoding=encoding) as text,
            copy.path.open("w", encoding="utf-8") as new,
        ):
            for _ in range(blank):
                text.readline()
                new.write("\n")
            new.write(text.read(1).removeprefix("\ufeff"))
            new.writelines(line.replace(tabs_for, "\t") for line in (text if tabs_for else ()))
            shutil.copyfileobj(text, new, 2**20)
    except UnicodeError:
        raise wrong_encoding(file.name, encoding) from None
    return copy


def check_line_lengths(file: InputFile) -> None:
    """Refuse a very long line, which DuckDB would skip in silence. Only a few bytes are read."""
    # A line over the limit covers all of one step, wherever it starts.
    step = MAX_LINE_BYTES // 2
    with file.path.open("rb") as data:
        for start in range(0, file.path.stat().st_size, step):
            data.seek(start)
            if len(rest := data.readline(MAX_LINE_BYTES + 1)) < step:
                continue
            data.seek(max(0, start - step))
            before = data.read(min(start, step)).rpartition(b"\n")[2]
            if len(before + rest) > MAX_LINE_BYTES:
                data.seek(0)
                line = 1 + sum(data.read(step).count(b"\n") for _ in range(start // step))
                raise line_too_long(f"{file.name}, line {line}")


class EncodingError(InputError):
    """A file is not text in the encoding that it was read with."""


def wrong_encoding(place: str, encoding: str = "utf-8") -> EncodingError:
    return EncodingError(
        f"{place} is not {encoding} text. Name its encoding with --encoding (Windows often writes "
        "cp1252 or utf-16), or save it as UTF-8."
    )


def line_too_long(place: str) -> InputError:
    return InputError(f"{place} is over the limit of 2 MiB for a line. Is it the right file?")
