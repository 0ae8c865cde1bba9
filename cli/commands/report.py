"""mgmi report"""

from pathlib import Path
from typing import Annotated

import typer

from mgmi.cli.commands.options import option
from mgmi.features.errors import extra


def report(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A store, or a tag folder.")],
    output: Annotated[Path | None, option("FILE", "Default: OUT/report.html.")] = None,
    run: Annotated[str | None, option("NAME", "Default: the latest fit with a score.")] = None,
    category: Annotated[str | None, option("ID", "Whose prices to draw.")] = None,
) -> None:
    """Write one HTML file with charts of the data, the fit and the comparisons."""
    with extra("report"):
        from mgmi.cli.reporting.writing import write_report

    print(write_report(out, output, run=run, category=category))
