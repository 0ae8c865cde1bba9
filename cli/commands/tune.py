"""mgmi tune"""

from typing import Annotated

import typer

from mgmi.cli.commands.options import (
    DeviceOption,
    JsonFlag,
    RecipeOption,
    SetOption,
    StoreArgument,
    option,
    parse_settings,
)
from mgmi.cli.render.output import print_json, print_table

SHOWN = 5


def tune(
    out: StoreArgument,
    model: Annotated[str, option("NAME", "See mgmi models.")] = "mgmi",
    minutes: Annotated[float, typer.Option(help="The time budget of this call.")] = 10,
    trials: Annotated[int | None, typer.Option(help="Stop once the study has so many.")] = None,
    recipe: RecipeOption = "fast",
    epochs: Annotated[int | None, typer.Option(help="Fix the passes over training.")] = None,
    seed: Annotated[int, typer.Option(help="Of every trial's fit.")] = 0,
    settings: SetOption = None,
    device: DeviceOption = "auto",
    json: JsonFlag = False,
) -> None:
    """Search for better settings on validation.

    Prints the mgmi fit line for the best. The same command again goes on with the search. What
    you --set is not tuned.
    """
    import mgmi.model

    study = mgmi.model.tune(
        out,
        model,
        minutes=minutes,
        trials=trials,
        recipe=recipe,
        epochs=epochs,
        seed=seed,
        settings=parse_settings(settings),
        device=device,
    )
    if json:
        print_json({"command": study.command(out), "best": study.best, **study.model_dump()})
        return
    rows = []
    for place in dict.fromkeys([*study.ranking[:SHOWN], 0]):
        trial = study.trials[place]
        changes = " ".join(f"{name}={value}" for name, value in trial.changes.items())
        scores = map(dict(trial.valid or {}).get, ("P@20", "MRR@20"))
        rows.append([place + 1, *scores, trial.seconds, changes or "none"])
    print_table(
        ["trial", "P@20", "MRR@20", "seconds", "changes"],
        rows,
        f"The best of {len(study.ranking)} trials of {model}. "
        f"Validation, {study.protocol} protocol, in percent",
    )
    print(f"\n{study.command(out)}")
