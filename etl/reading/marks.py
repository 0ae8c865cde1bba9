"""Which of a few telling characters a file has at all. A test for any other can be left out."""

from mgmi.etl.reading.files import InputFile

MARKS = frozenset(" \t\xa0'\".+[{")
"""What pads a value, quotes it, or shows that an id may be a number or an object."""
NESTING = frozenset('"[{')
"""After one of these, JSON in a cell may spell any mark in another way."""


def marks_in(file: InputFile) -> frozenset[str]:
    """Searching the bytes once costs far less than testing each value for each mark."""
    absent = {mark: mark.encode()[-1:] for mark in MARKS}
    with file.path.open("rb", buffering=0) as data:
        while block := data.read(2**18):
            absent = {mark: byte for mark, byte in absent.items() if byte not in block}
            if NESTING - set(absent):
                return MARKS
    return MARKS - set(absent)


def any_of(tests: dict[str, str], marks: frozenset[str]) -> str:
    """Join by OR the SQL tests that can hold. Each one's key has the marks that it looks for."""
    return " OR ".join(test for key, test in tests.items() if marks & set(key)) or "false"
