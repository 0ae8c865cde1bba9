"""A search for a model's settings with Optuna, on validation alone."""

import logging
import math
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from os import PathLike, fspath
from pathlib import Path
from time import perf_counter
from typing import Any, cast

import torch
from pydantic import ValidationError

from mgmi.features.errors import InputError, extra
from mgmi.features.io.atomic import new_file, parents_of
from mgmi.features.io.frozen import Frozen
from mgmi.features.io.locks import locked
from mgmi.features.store.store import Store
from mgmi.model.evaluation.metrics import selection_metric
from mgmi.model.experiments.reuse import digest
from mgmi.model.experiments.search_space import search_space
from mgmi.model.nn.hardware import Device, choose_device, training_resources
from mgmi.model.runs.plan import make_plan, require_targets
from mgmi.model.runs.record import Plan
from mgmi.model.runs.scores import Accuracy, AsSaved
from mgmi.model.settings import Recipe
from mgmi.model.training.selection import validate

with extra("tune"):
    import optuna

log = logging.getLogger("mgmi")

RANDOM_TRIALS = 5
"""Optuna's TPE sampler takes over once this many trials have ended."""


class Trial(Frozen):
    """A trial is one set of settings, scored on validation."""

    changes: dict[str, Any]
    """Where its settings differ from the study's plan."""
    seconds: float
    valid: AsSaved[Accuracy] | None
    """None if the time ran out first. Empty if training failed."""


class Study(Frozen):
    """A study holds a search's trials and all that it needs to go on. It is saved as JSON."""

    plan: Plan
    """The recipe with the user's settings, which is the first trial."""
    fixed: dict[str, Any]
    """The user's settings, which are not tuned."""
    protocol: str
    space: dict[str, list[Any]]
    trials: list[Trial]

    @property
    def ranking(self) -> list[int]:
        """The indices of the trials that have a score, best first."""
        scored = {place: trial.valid for place, trial in enumerate(self.trials) if trial.valid}
        return sorted(scored, key=lambda place: -selection_metric(scored[place]))

    @property
    def best(self) -> dict[str, Any]:
        """The `settings` to give to `fit`."""
        return self.fixed | self.trials[self.ranking[0]].changes

    def command(self, out: str | PathLike[str]) -> str:
        """Return the shell command that fits the best settings."""
        words = ["mgmi", "fit", fspath(out), "--model", self.plan.model]
        words += ["--recipe", self.plan.recipe] * (self.plan.recipe != "fast")
        words += ["--seed", str(self.plan.seed)] * (self.plan.seed != 0)
        for name, value in self.best.items():
            words += ["--set", f"{name}={value}"]
        return shlex.join(words)


def tune(
    out: str | PathLike[str],
    model: str = "mgmi",
    *,
    minutes: float = 10,
    trials: int | None = None,
    recipe: Recipe | str = "fast",
    epochs: int | None = None,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    device: Device | str = "auto",
) -> Study:
    """Search for better settings on validation. The same call again goes on from there.

    The first trial is the recipe itself, and runs to its end however long it takes. Test is never
    read. It needs the extra `tune`.

    Args:
        out: A store, or its folder.
        model: The model's name.
        minutes: How long this call may search.
        trials: Stop once the study has this many trials, those of earlier calls included.
        recipe: The settings that the search starts from: `fast` or `paper`.
        epochs: Hold the passes over training at this number.
        seed: The seed of every trial.
        settings: Changes to the recipe. They are held, and not tuned.
        device: Where networks are trained and scored.

    Returns:
        The study. Its `best` is what to give to `fit` as `settings`.

    Raises:
        InputError: The store has no validation targets, or nothing is left to tune.
    """
    deadline = perf_counter() + 60 * minutes
    if not minutes >= 0:
        raise InputError(f"--minutes is {minutes}. Give 0 or more.")
    if trials is not None and trials < 1:
        raise InputError(f"--trials is {trials}. Give 1 or more.")
    store, chosen = Store.open(out), choose_device(device)
    given = dict(settings or {}) | ({} if epochs is None else {"epochs": epochs})
    plan = make_plan(store, model, recipe, seed, given, rerank=False)
    space = search_space(plan, given)
    if not space:
        raise InputError(f"{model} has no setting left to tune. Name another model with --model.")
    require_targets(store, "valid")
    fixed = {name: plan.settings[name] for name in sorted(given)}
    study = Study(plan=plan, fixed=fixed, protocol=store.manifest.protocol, space=space, trials=[])
    file = store.path / "studies" / f"{model}-{digest(study.model_dump())}" / "study.json"
    most = min(trials or math.inf, math.prod(map(len, space.values())))

    with parents_of(file), locked(file.parent), training_resources():
        if file.exists():
            study = read_study(file)
            log.info(f"Going on after trial {len(study.trials)}.")
        while not study.trials or (len(study.trials) < most and perf_counter() < deadline):
            study.trials.append(next_trial(store, study, chosen, deadline))
            with new_file(file) as draft:
                draft.write_bytes(study.model_dump_json(indent=2).encode())
    log.info(f"The study is in {file}")
    return study


def read_study(file: Path) -> Study:
    try:
        return Study.model_validate_json(file.read_bytes())
    except ValidationError:
        raise InputError(f"{file} is damaged. Restore it, or delete it to start again.") from None


def next_trial(store: Store, study: Study, device: torch.device, deadline: float) -> Trial:
    first, start = not study.trials, perf_counter()
    changes = {} if first else propose(study)
    title = f"Trial {len(study.trials) + 1}"
    log.info(f"{title}: {' '.join(f'{k}={v}' for k, v in changes.items()) or 'the recipe'}")
    plan = study.plan.model_copy(update={"settings": study.plan.settings | changes})
    try:
        valid = validate(store, plan, device, math.inf if first else deadline)
        outcome = f"validation P@20 {valid['P@20']:.2f} MRR@20 {valid['MRR@20']:.2f}"
    except TimeoutError:
        valid, outcome = None, "stopped, as the time is up"
    except InputError as error:
        if first:
            raise
        valid, outcome = cast(Accuracy, {}), str(error)
    log.info(f"{title}: {outcome}")
    return Trial(changes=changes, seconds=perf_counter() - start, valid=valid)


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


@quiet_optuna()
def propose(study: Study) -> dict[str, Any]:
    """Return changes that have not been tried.

    They follow from the trials so far alone, so a resumed study goes where an unbroken one does.
    """
    own, space = study.plan.settings, study.space
    places: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.IntDistribution(0, len(values) - 1)
        for name, values in space.items()
    }
    search = optuna.create_study(direction="maximize")
    for trial in study.trials:
        if trial.valid is not None:
            at = {name: space[name].index((own | trial.changes)[name]) for name in space}
            value = selection_metric(trial.valid)
            search.add_trial(optuna.create_trial(params=at, distributions=places, value=value))
    search.sampler = optuna.samplers.TPESampler(
        n_startup_trials=RANDOM_TRIALS, seed=len(study.trials)
    )
    for seed in count(len(study.trials) << 16):
        asked = {name: space[name][place] for name, place in search.ask(places).params.items()}
        changes = {name: value for name, value in asked.items() if value != own[name]}
        if all(changes != trial.changes for trial in study.trials):
            break
        search.sampler = optuna.samplers.RandomSampler(seed)
    return changes
