"""mgmi compare"""

from typing import Annotated, Literal

import typer

from mgmi.cli.commands.options import (
    DeviceOption,
    EpochsOption,
    JsonFlag,
    RecipeOption,
    SetOption,
    StoreArgument,
    parse_settings,
)
from mgmi.cli.render.output import note, print_json, print_table
from mgmi.features.errors import InputError


def compare(
    out: StoreArgument,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--models", "--model", metavar="A,B", help="Or all. Default: a quick set of six."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds to average.")] = 1,
    ablate: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Compare it with its paper's variants.")
    ] = None,
    additions: Annotated[
        bool, typer.Option("--additions", help="Ablate the fast recipe's additions instead.")
    ] = False,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=V1,V2", help="Vary a setting, or price_levels, of one model."),
    ] = None,
    recipe: RecipeOption = "fast",
    epochs: EpochsOption = None,
    settings: SetOption = None,
    rerank: Annotated[bool, typer.Option(help="Give every model a re-ranker.")] = False,
    device: DeviceOption = "auto",
    form: Annotated[
        Literal["table", "json", "csv", "markdown", "latex"],
        typer.Option("--format", help="How to print the result."),
    ] = "table",
    json: JsonFlag = False,
) -> None:
    """Compare models, ablations or the values of a setting, with intervals.

    Finished runs with the same store and settings are reused. --set KEY=VALUE goes to each model
    that has that setting, and --set MODEL.KEY=VALUE to one.
    """
    import mgmi.model
    from mgmi.cli.render import comparison_tables, markup

    comparison = mgmi.model.compare(
        out,
        ",".join(models) if models else None,
        seeds=seeds,
        ablate=ablate,
        additions=additions,
        sweep=parse_sweep(sweep) if sweep else None,
        recipe=recipe,
        epochs=epochs,
        settings=parse_settings(settings),
        rerank=rerank,
        device=device,
    )
    tables, remarks = comparison_tables.tables_of(comparison), comparison_tables.remarks(comparison)
    if json or form == "json":
        print_json(comparison.model_dump(mode="json"))
    elif form == "csv":
        print(comparison_tables.as_csv(comparison), end="")
        note("\n".join(remarks))
    elif form == "table":
        for table in tables:
            print_table(table.header, table.rows, table.title)
            print()
        print("\n".join(remarks))
    else:
        print({"markdown": markup.markdown, "latex": markup.latex}[form](tables, remarks))


def parse_sweep(sweeps: list[str]) -> tuple[str, list[str]]:
    from mgmi.features.io.frozen import split_commas

    if len(sweeps) > 1:
        raise InputError("--sweep varies one setting at a time. For several, use mgmi tune.")
    [(key, values)] = parse_settings(sweeps).items()
    return key, split_commas(values)
