"""mgmi distil"""

from pathlib import Path
from typing import Annotated

from mgmi.cli.commands.options import JsonFlag, RunArgument, SeedOption, option
from mgmi.cli.render.output import print_json


def distil(
    run: RunArgument,
    output: Annotated[Path, option("FOLDER", "For model.onnx and item_ids.json.")],
    examples: Annotated[
        int | None, option("N", "The run's answers to learn from. Default: 15 for each item.")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonFlag = False,
) -> None:
    """Teach a small network from a run, and write it as ONNX for any language to serve."""
    import mgmi.model

    written = mgmi.model.distil(run, output, examples=examples, seed=seed)
    if as_json:
        print_json(written)
    else:
        print(written["model"], written["item_ids"], sep="\n")
