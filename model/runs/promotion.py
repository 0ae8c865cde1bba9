"""Choosing the run that a store stands for, going back to the one before, and removing old runs."""

from os import PathLike
from pathlib import Path

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import DRAFT, new_version, workspace
from mgmi.features.store.manifest import MANIFEST
from mgmi.model.runs.live import promoted, write_promoted
from mgmi.model.runs.record import RECORD, Run, finished_runs, fits


def live_run(store: Path) -> Path:
    """Return the folder of the store's promoted run, or else of its latest fit. It logs nothing."""
    names = promoted(store)
    return store / "runs" / names[-1] if names else fits(store, warn=False)[-1].path


def promote(run: str | PathLike[str], *, back: bool = False) -> Run:
    """Make a run the live one: the run that its store stands for in every command and server.

    Args:
        run: A run's folder, or a store for its latest fit. With `back`, a store.
        back: Return to the run that was live before the present one.

    Returns:
        The run that is live now.

    Raises:
        InputError: The run is damaged or lies in no store, or there is none to go back to.
    """
    path = Path(run)
    is_store = (path / MANIFEST).is_file()
    if back and not is_store:
        raise InputError(f"{path} is not a store. --back takes one, as in mgmi promote OUT --back.")
    store = path if is_store else store_of(Run.at(path))
    with new_version(store, MANIFEST) as draft:
        if back:
            names = earlier(store)
        else:
            name = fits(store)[-1].path.name if is_store else path.resolve().name
            names = promoting(store, name)
        chosen = Run.open(store / "runs" / names[-1])
        for file in chosen.record.checksums:
            chosen.read(file)
        write_promoted(draft, names)
    return chosen


def prune(out: str | PathLike[str], keep: int) -> list[Path]:
    """Delete a store's old runs.

    The live run and the one before it always stay. So do unfinished fits, and the runs of
    `compare`, which their comparison needs.

    Args:
        out: The store's folder.
        keep: How many of the latest runs stay in any case.

    Returns:
        The folders that were deleted.
    """
    store = Path(out)
    if keep < 0:
        raise InputError(f"--keep is {keep}. Give the number of latest runs to keep, from 0 up.")
    if not (store / MANIFEST).is_file():
        raise InputError(f"{store} is not a store: it has no {MANIFEST}.")
    with new_version(store, MANIFEST) as draft:
        runs = [run.path for run in finished_runs(store) if run.record.made_by != "compare"]
        needed = {*promoted(store)[-1:], *succession(store)[-2:]}
        old = [run for run in runs[: max(len(runs) - keep, 0)] if run.name not in needed]
        if old:
            with workspace(store / "runs" / DRAFT, store) as waste:  # No half of a run is left.
                for run in old:
                    run.rename(waste / run.name)
        if names := promoted(store):  # A later run may take a deleted one's name.
            write_promoted(draft, [name for name in names if store / "runs" / name not in old])
    return old


def succession(store: Path) -> list[str]:
    """Return the runs that have been live and still exist, in order. Until a run is promoted,
    each fit is live in its turn."""
    names = promoted(store) or [
        run.path.name for run in finished_runs(store, warn=False) if run.record.made_by == "fit"
    ]
    return [name for name in names if (store / "runs" / name / RECORD).is_file()]


def promoting(store: Path, name: str) -> list[str]:
    """Return the list of promoted runs once this one is live."""
    return [*(other for other in succession(store) if other != name), name]


def earlier(store: Path) -> list[str]:
    """Return the list of promoted runs without the live one."""
    live = live_run(store)
    if names := [name for name in succession(store) if name != live.name]:
        return names
    raise InputError(f"no run of {store} was live before {live.name}. Name a run to promote.")


def store_of(run: Run) -> Path:
    if run.store is None:
        raise InputError(f"{run.path} lies in no store. Move it under a store's runs/ first.")
    return run.store
