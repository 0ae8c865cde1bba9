"""mgmi fit"""

from typing import Annotated

import typer

from mgmi.cli.commands.options import (
    DeviceOption,
    EpochsOption,
    JsonFlag,
    RecipeOption,
    SeedOption,
    SetOption,
    StoreArgument,
    option,
    parse_settings,
)
from mgmi.cli.render.output import note, print_json
from mgmi.cli.render.scores import print_scores


def fit(
    out: StoreArgument,
    model: Annotated[str | None, option("NAME", "See mgmi models. Default: mgmi.")] = None,
    recipe: RecipeOption = "fast",
    epochs: EpochsOption = None,
    seed: SeedOption = 0,
    settings: SetOption = None,
    name: Annotated[str | None, typer.Option(help="The run's folder under OUT/runs.")] = None,
    rerank: Annotated[bool, typer.Option(help="Fit a re-ranker on top of the model.")] = True,
    all_data: Annotated[
        bool, typer.Option("--all-data", help="Learn from the test period too. No test score.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted fit.")] = False,
    device: DeviceOption = "auto",
    json: JsonFlag = False,
) -> None:
    """Train a model on a store, score it, and save it as a run."""
    import mgmi.model
    from mgmi.model.runs.live import promoted
    from mgmi.model.training.distributed import is_first

    run = mgmi.model.fit(
        out,
        model,
        recipe=recipe,
        epochs=epochs,
        seed=seed,
        settings=parse_settings(settings),
        name=name,
        rerank=rerank,
        all_data=all_data,
        resume=resume,
        device=device,
    )
    if not is_first():
        return
    record = run.record
    note(f"Saved {run.path} after {record.seconds:.0f} s.")
    if promoted(out):
        note(f"Another run is live. To change that, run: mgmi promote {run.path}")
    if json:
        print_json({"run": str(run.path), **record.model_dump(mode="json", exclude={"checksums"})})
    elif not record.test:
        print(f"{run.path} learned from all the data, so it has no test score.")
    elif not record.test["targets"]:
        print(f"The test split of {out} has no targets, so {run.path} has no test score.")
    else:
        print_scores(record)
