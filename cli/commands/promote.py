"""`mgmi promote` and `mgmi prune`"""

from pathlib import Path
from typing import Annotated

import typer

from mgmi.cli.commands.options import JsonFlag, StoreArgument, option
from mgmi.cli.render.output import print_json
from mgmi.features.errors import printable


def promote(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="A run, or a store for its latest fit.")
    ],
    back: Annotated[
        bool, typer.Option("--back", help="Return a store to the run that was live before.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Make a run live: the one that its store stands for in every command and server."""
    import mgmi.model

    live = mgmi.model.promote(run, back=back)
    if json:
        print_json({"live": str(live.path)})
    else:
        print(printable(f"{live.path} is live."))


def prune(
    out: StoreArgument,
    keep: Annotated[int, option("N", "This many of the latest runs stay.")],
    json: JsonFlag = False,
) -> None:
    """Delete a store's old runs, but never the live run or the one before it."""
    import mgmi.model

    deleted = mgmi.model.prune(out, keep)
    if json:
        print_json({"deleted": deleted})
    else:
        print(printable("\n".join(f"Deleted {run}" for run in deleted) or "No run to delete."))
