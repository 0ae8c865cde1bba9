"""`mgmi etl`"""

from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from mgmi.cli.commands.info import print_overview
from mgmi.cli.commands.options import JsonFlag, option
from mgmi.cli.render.output import print_json
from mgmi.etl.options import Names, Options
from mgmi.features.errors import InputError


def etl(
    places: Annotated[list[str], typer.Argument(metavar="SOURCE RAW OUT")],
    *,
    config: Annotated[Path | None, option("MANIFEST", "Repeat a build; omit SOURCE.")] = None,
    memory: Annotated[str | None, option("2GB", "Past this, work spills to disk.")] = None,
    engine: Annotated[str, option("NAME", "duckdb or spark.")] = "duckdb",
    master: Annotated[str | None, option("URL", "Spark's master.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a store; keep its runs.")
    ] = False,
    json: JsonFlag = False,
    **options: Any,
) -> None:
    """Build a store from a raw log.

    SOURCE is shopify, ga4, cosmetics, diginetica, amazon, yoochoose, or events for any other log.
    RAW is a file or a folder. OUT is the store's folder.
    """
    from mgmi.etl import build
    from mgmi.features.store.summary import overview

    if len(places) != 3 and not (config and len(places) == 2):
        raise InputError(
            "give SOURCE RAW OUT, or --config MANIFEST RAW OUT. See `mgmi etl --help`."
        )
    given: dict[str, Any] = {
        name: ",".join(value) if isinstance(value, list) else value
        for name, value in options.items()
        if value not in (None, [])
    }
    given |= {"config": config, "memory": memory, "engine": engine, "master": master}
    source = places[0] if len(places) == 3 else None
    store = build(source, places[-2], places[-1], overwrite=overwrite, **given)
    if json:
        print_json(overview(store))
    else:
        print_overview(overview(store))


def flags() -> list[Parameter]:
    """Return a parameter for each of the build's options. A list's flag may be repeated."""
    parameters = []
    for name, hint in get_type_hints(Options, include_extras=True).items():
        kind = list[str] | None if hint.__origin__ == Names else str | None
        flag = Annotated[kind, option(*hint.__metadata__[0])]  # type: ignore[valid-type]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=flag))
    return parameters


PLACES, *OWN, _ = signature(etl).parameters.values()
etl.__signature__ = signature(etl).replace(parameters=[PLACES, *flags(), *OWN])  # type: ignore[attr-defined]
