"""The list of a store's promoted runs: `live.json`. The last of them is the live run."""

from pathlib import Path

from pydantic import ValidationError

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import read_entry
from mgmi.features.io.frozen import Frozen

LIVE = "live.json"


class Promotions(Frozen):
    runs: list[str]
    """Their names, in the order in which they went live."""


def promoted(store: Path) -> list[str]:
    """Return the names of the runs that were promoted and not rolled back, oldest first."""
    text = read_entry(store, LIVE)
    try:
        return Promotions.model_validate_json(text).runs if text is not None else []
    except ValidationError:
        raise InputError(
            f"{store / LIVE} is damaged. Delete it, and name the live run with mgmi promote."
        ) from None


def write_promoted(draft: Path, names: list[str]) -> None:
    """Put the list in the draft of a store's next version."""
    (draft / LIVE).write_bytes(Promotions(runs=names).model_dump_json(indent=2).encode())
