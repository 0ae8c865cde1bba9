"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mgmi.features.errors import InputError


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


StoreArgument = Annotated[Path, typer.Argument(metavar="OUT", help="A store that mgmi etl built.")]
RunArgument = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run, or a store for its live run.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
EpochsOption = Annotated[int | None, typer.Option(help="Passes over training, at most.")]
SeedOption = Annotated[int, typer.Option(help="The same seed gives the same result.")]
RecipeOption = Annotated[str, typer.Option(help="fast, or paper for the paper's own settings.")]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. See mgmi models MODEL."),
]


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    settings = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f'"{pair}" has no value. Write KEY=VALUE, such as dim=64.')
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings
