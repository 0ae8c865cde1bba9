"""`mgmi update` and `mgmi forget`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mgmi.cli.commands.options import DeviceOption, JsonFlag, StoreArgument, option
from mgmi.cli.render.output import print_json
from mgmi.features.errors import printable

if TYPE_CHECKING:
    from mgmi.cli.updating import Update

WEIGHTS = (
    "Weights forget only at the next whole fit: run mgmi fit, mgmi promote, and delete the older "
    "runs."
)


def update(
    out: StoreArgument,
    raw: Annotated[
        Path | None, typer.Argument(metavar="[RAW]", help="A file or a folder of new events.")
    ] = None,
    catalog: Annotated[Path | None, option("FILE", "New or changed items.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Go on even if the export looks broken.")
    ] = False,
    memory: Annotated[str | None, option("2GB", "Past this, work spills to disk.")] = None,
    device: DeviceOption = "auto",
    json: JsonFlag = False,
) -> None:
    """Add new files to a store, score the live run on them, and make the next run live."""
    from mgmi.cli import updating

    done = updating.update(out, raw, catalog=catalog, force=force, memory=memory, device=device)
    if json:
        print_json(vars(done) | {"daily": done.daily and done.daily.model_dump(mode="json")})
    else:
        print(printable("\n".join(sentences(done, out))))


def sentences(done: Update, out: Path) -> list[str]:
    if not done.changed:
        return [f"{out} has all of that already. Nothing was changed."]
    added = f"{done.events:,} events, with {done.sessions:,} new sessions"
    lines = [f"Added to {out}: {added if done.events else 'the catalogue'}."]
    if day := done.daily:
        lines.append(
            f"The live run {day.run} scored P@20 {day.p20:.2f} ({day.p20_low:.2f} to "
            f"{day.p20_high:.2f}) and MRR@20 {day.mrr20:.2f} on {day.targets:,} new targets."
        )
    if day and day.gain is not None:
        lines.append(
            f"On the sessions held back from it, the new run changes P@20 + MRR@20 by "
            f"{day.gain:+.2f} ± {day.margin:.2f}."
        )
    elif done.run and done.events:
        purpose = "to judge the new run by" if day else "for a daily figure"
        lines.append(f"There were too few new sessions {purpose}.")
    if done.run is None:
        lines.append(f"There is no run to update. Make one with mgmi fit {out} --all-data.")
    elif done.promoted:
        lines.append(f"{done.run} is live.")
    else:
        lines.append(f"{done.run} is worse, and is not live. mgmi promote overrules that.")
    if done.drift:
        lines.append(f"A whole fit is worthwhile: {done.drift}.")
    return lines


def forget(
    out: StoreArgument,
    user_ids: Annotated[list[str], typer.Argument(metavar="USER_ID...")],
    json: JsonFlag = False,
) -> None:
    """Remove users' ids and sessions from a store and its runs, and keep them out from now on."""
    from mgmi.cli import updating

    done = updating.forget(out, user_ids)
    if json:
        print_json(vars(done) | {"note": WEIGHTS})
        return
    print(
        printable(
            f"Users found in {out}: {done.users:,} of {len(set(user_ids)):,}. Sessions removed: "
            f"{done.sessions:,}. Runs rewritten: {len(done.runs):,}.\n"
            f"Later updates and builds of this store leave them out.\n{WEIGHTS}"
        )
    )
