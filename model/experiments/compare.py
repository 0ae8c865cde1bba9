"""A comparison from start to end: plan its runs, reuse or fit them, sum up, save."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from os import PathLike
from typing import Any

from mgmi.features.errors import InputError
from mgmi.features.io.atomic import new_file
from mgmi.features.io.frozen import split_commas
from mgmi.features.store.manifest import Manifest
from mgmi.features.store.store import Store
from mgmi.model.evaluation.bootstrap import FEWEST_SESSIONS
from mgmi.model.experiments import published, variants
from mgmi.model.experiments.comparison import FOLDER, Comparison, Kind
from mgmi.model.experiments.results import summarise
from mgmi.model.experiments.reuse import digest, runs_for
from mgmi.model.experiments.variants import Setup, Variant
from mgmi.model.nn.hardware import Device, choose_device
from mgmi.model.registry import MODELS
from mgmi.model.runs.plan import require_targets
from mgmi.model.runs.record import Run
from mgmi.model.settings import Recipe

log = logging.getLogger("mgmi")

QUICK = ("pop", "s-pop", "sknn", "stan", "stamp", "mgmi")
MAX_SEEDS = 100


def compare(
    out: str | PathLike[str],
    models: Sequence[str] | None = None,
    *,
    seeds: int = 1,
    ablate: str | None = None,
    additions: bool = False,
    sweep: tuple[str, Sequence[Any]] | None = None,
    recipe: Recipe | str = "fast",
    epochs: int | None = None,
    settings: Mapping[str, Any] | None = None,
    rerank: bool = False,
    device: Device | str = "auto",
) -> Comparison:
    """Compare models, a model's ablations, or the values of one setting, with intervals.

    Finished runs with the same store, code and settings are reused. The result is also saved in
    the store, where the report finds it.

    Args:
        out: A store, or its folder.
        models: The models' names, or `["all"]`. The default is a quick set of six, or for a sweep
            `mgmi`.
        seeds: How many seeds, from 0, each network is averaged over.
        ablate: A model to compare with the variants of its paper, in place of `models`.
        additions: With `ablate`, leave out each thing that the fast recipe adds instead.
        sweep: A setting, or `price_levels`, and the values to give it.
        recipe: `fast`, or `paper` for each paper's own settings.
        epochs: The most passes over training, for every network.
        settings: Changes to the recipe. `dim` goes to each model that has it, and `stamp.dim` to
            that model alone.
        rerank: Whether every model gets a re-ranker.
        device: Where networks are trained and scored.

    Returns:
        The comparison, whose `results` are best first.

    Raises:
        InputError: A name or a setting is unknown, or the store has no test targets.
    """
    store, chosen = Store.open(out), choose_device(device)
    names = model_names(split_commas(models), ablate, additions, sweep is not None)
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"--seeds is {seeds}. Give a count from 1 to {MAX_SEEDS}.")
    if rerank and recipe == "paper":
        raise InputError("the paper recipe has no re-ranker. Leave out --rerank or --recipe.")
    require_targets(store, "test")
    if ablate or sweep:
        require_targets(store, "valid")

    setup = Setup(store, recipe, seeds, rerank)
    changes = variants.settings_by_model(names, settings or {}, epochs)
    kind: Kind = "models"
    model, title, skipped = names[0], "Models", dict[str, str]()
    if ablate:
        kind = "additions" if additions else "ablation"
        title = f"Ablation of {model}" + "'s additions" * additions
        compared, skipped = variants.ablation(setup, model, changes[model], additions)
    elif sweep:
        kind, title = "sweep", f"Sweep of {model} over {sweep[0]}"
        compared = variants.sweep(setup, model, changes[model], *sweep)
    else:
        compared = [Variant(name, {}, setup.plans(name, changes[name])) for name in names]

    plans = {
        f"{variant.label}, seed {plan.seed}": plan for variant in compared for plan in variant.plans
    }
    found = runs_for(store, plans, chosen)
    runs = [
        [found[f"{variant.label}, seed {plan.seed}"] for plan in variant.plans]
        for variant in compared
    ]
    results, sessions = summarise(
        kind, store.manifest, list(zip(compared, runs, strict=True)), rerank
    )
    comparison = Comparison(
        kind=kind,
        title=title,
        swept=sweep[0] if sweep else None,
        source=store.manifest.source,
        protocol=store.manifest.protocol,
        fingerprint=store.manifest.fingerprint,
        recipe=recipe,
        settings=dict(settings or {}) | ({} if epochs is None else {"epochs": epochs}),
        seeds=seeds,
        rerank=rerank,
        test_sessions=sessions,
        results=results,
        skipped=skipped,
        notes=[],
        finished_at=datetime.now(UTC),
    )
    comparison.notes.extend(caveats(comparison, store.manifest, list(found.values())))
    # The same comparison by other code has the same name, and so gives way to this one.
    name = digest({title: plan.model_dump(exclude={"code"}) for title, plan in plans.items()})
    with new_file(file := store.path / FOLDER / f"{kind}-{name}.json") as draft:
        draft.write_bytes(comparison.model_dump_json(indent=2).encode())
    log.info(f"Saved {file}")
    return comparison


def model_names(
    models: Sequence[str] | None, ablate: str | None, additions: bool, sweep: bool
) -> list[str]:
    if ablate and (models or sweep):
        raise InputError("--ablate goes with neither --models nor --sweep. Run one at a time.")
    if additions and not ablate:
        raise InputError("--additions needs a model to ablate. Add --ablate mgmi.")
    if ablate:
        return [ablate]
    names = list(dict.fromkeys(models or (["mgmi"] if sweep else QUICK)))
    names = list(MODELS) if names == ["all"] else names
    if sweep and len(names) > 1:
        raise InputError("a sweep varies one model. Name only that one with --models.")
    return names


def caveats(comparison: Comparison, manifest: Manifest, runs: list[Run]) -> Iterator[str]:
    results = comparison.results
    if comparison.test_sessions < FEWEST_SESSIONS:
        yield (
            f"There are no intervals: they need {FEWEST_SESSIONS} test sessions, and this store "
            f"has {comparison.test_sessions}."
        )
    elif comparison.seeds == 1:
        yield "One seed: another may move a network's figures. Use --seeds 3 before you quote them."
    for result in results:
        if comparison.rerank and (bare := len(result.runs) - result.reranked_runs):
            yield (
                f"{result.label} is not re-ranked in {bare} of {len(result.runs)} runs: validation "
                "was too small for a re-ranker, or showed no gain from it."
            )
    if comparison.rerank and comparison.kind != "models":
        yield "Validation figures, and so the order, are without the re-ranker."
    borrowed = {run.path.name for run in runs if run.record.rerank and not comparison.rerank}
    if labels := [result.label for result in results if borrowed.intersection(result.runs)]:
        yield f"The fit time of {', '.join(labels)} includes a re-ranker that is not used here."
    if any(result.published for result in results):
        theirs, ours = published.SESSIONS[manifest.source], manifest.counts.sessions
        other = "" if theirs == ours else ", so the data are not the same"
        yield f"The MGMI-CEHCN paper has {theirs:,} sessions, and this store {ours:,}{other}."
