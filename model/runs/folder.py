"""The folder of a run while it is being fitted."""

import logging
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from pydantic import ValidationError

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import empty, new_file
from mgmi.features.io.locks import locked
from mgmi.model.runs.record import PLAN, RECORD, Plan

log = logging.getLogger("mgmi")

CHECKPOINT = "checkpoint.safetensors"
COMPARED = "compare-"
"""The names of a comparison's runs start with this. Only that comparison resumes them."""


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.=+-]{0,99}", name):
        raise InputError(
            f'"{name}" cannot name a run. Use up to 100 letters, digits and the signs _ . = + -, '
            "starting with a letter or a digit."
        )


def free_name(store: Path, name: str) -> str:
    """Return the first of NAME, NAME-2 and so on that no run has."""
    names = chain([name], (f"{name}-{number}" for number in count(2)))
    return next(each for each in names if not os.path.lexists(store / "runs" / each))


def claim_folder(store: Path, name: str) -> Path:
    """Make the first free one of NAME, NAME-2 and so on."""
    (store / "runs").mkdir(exist_ok=True)
    while True:
        with suppress(FileExistsError):  # Another fit has just taken it.
            (folder := store / "runs" / free_name(store, name)).mkdir()
            return folder


def interrupted(store: Path, name: str | None) -> list[tuple[Path, Plan]]:
    """Return the unfinished runs that nobody is fitting, latest first, or those of one name."""
    found = []
    for file in (store / "runs").glob(f"*/{PLAN}"):
        folder = file.parent
        if name and not re.fullmatch(rf"{re.escape(name)}(-\d+)?", folder.name):
            continue
        if not name and folder.name.startswith(COMPARED):
            continue
        with suppress(InputError, OSError, ValidationError), locked(folder):
            if not (folder / RECORD).exists():
                plan = Plan.model_validate_json(file.read_bytes())
                found.append((file.stat().st_mtime_ns, folder, plan))
    return [(folder, plan) for _, folder, plan in sorted(found, reverse=True)]


@contextmanager
def fitting_in(folder: Path, plan: Plan) -> Iterator[None]:
    """Hold the folder. An interrupted fit leaves it to be resumed; bad input changes nothing."""
    resumed, refused = (folder / CHECKPOINT).exists(), False
    try:
        with locked(folder):
            if (folder / RECORD).exists():
                raise InputError(f"another mgmi has just finished {folder}.")
            with new_file(folder / PLAN) as draft:
                draft.write_bytes(plan.model_dump_json(indent=2).encode())
            try:
                yield
            except KeyboardInterrupt, SystemExit:
                log.info(f"Stopped. To go on, run: {resume_command(folder)}")
                raise
            except InputError:
                if refused := not resumed:
                    empty(folder)
                raise
            for leftover in (folder / CHECKPOINT, folder / PLAN):
                leftover.unlink(missing_ok=True)
    finally:
        if refused:  # Only now: NFS keeps a folder while its lock file is open.
            with suppress(OSError):
                folder.rmdir()
                folder.parent.rmdir()


def resume_command(folder: Path) -> str:
    if folder.name.startswith(COMPARED):
        return "the same command again"
    return shlex.join(["mgmi", "fit", str(folder.parent.parent), "--resume", "--name", folder.name])
