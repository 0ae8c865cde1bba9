"""mgmi evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from mgmi.cli.commands.options import DeviceOption, JsonFlag, RunArgument
from mgmi.cli.render.output import print_json
from mgmi.cli.render.scores import print_scores


def evaluate(
    run: RunArgument,
    out: Annotated[
        Path | None, typer.Argument(metavar="[OUT]", help="A store. Default: the run's own.")
    ] = None,
    device: DeviceOption = "auto",
    json: JsonFlag = False,
) -> None:
    """Score a saved run on the test sessions of its store, or of a newer one."""
    import mgmi.model

    result = mgmi.model.evaluate(run, out, device)
    if json:
        print_json({name: value for name, value in vars(result).items() if name != "ranks"})
    else:
        print_scores(result)
