"""mgmi recommend"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mgmi.cli.commands.filters import (
    CountOption,
    EncodingOption,
    ExcludeOption,
    ItemOption,
    OnlyOption,
    read_filters,
)
from mgmi.cli.commands.options import JsonFlag, RunArgument, option
from mgmi.cli.render.output import note, print_json, print_table
from mgmi.features.errors import InputError

if TYPE_CHECKING:
    from mgmi.model.serving.recommender import Recommendations, Recommender


def recommend(
    run: RunArgument,
    items: Annotated[
        list[str] | None, typer.Argument(metavar="[ITEM]...", help="Clicks, oldest first.")
    ] = None,
    k: CountOption = 20,
    only: OnlyOption = None,
    exclude: ExcludeOption = None,
    exclude_seen: Annotated[
        bool, typer.Option("--exclude-seen", help="Never recommend a session's own items.")
    ] = False,
    sessions: Annotated[Path | None, option("FILE", "A log of sessions, in place of ITEM.")] = None,
    output: Annotated[Path | None, option("FILE", "For --sessions: .parquet or .csv.")] = None,
    session: Annotated[str | None, option("COL,...", "What names a session.")] = None,
    user: Annotated[str | None, option("COL", "User ids. Pauses then end sessions.")] = None,
    gap: Annotated[str | None, option("30m", "The longest pause within a session.")] = None,
    item: ItemOption = None,
    time: Annotated[str | None, option("COL,...", "What orders a session's clicks.")] = None,
    time_format: Annotated[str | None, option("FORM", "As in mgmi etl.")] = None,
    event: Annotated[str | None, option("COL", "The column of event types.")] = None,
    events: Annotated[str | None, option("A,B", "The event types to keep.")] = None,
    encoding: EncodingOption = "utf-8",
    json: JsonFlag = False,
) -> None:
    """Recommend what comes next after some clicks, or for each session of a file."""
    named = {"session": session, "user": user, "gap": gap, "time": time}
    named |= {"time_format": time_format, "event": event, "events": events}
    reading: dict[str, Any] = {name: value for name, value in named.items() if value}
    if bool(items) == bool(sessions) or bool(sessions) != bool(output):
        raise InputError("give either some items, or --sessions FILE with --output FILE.")
    if items and reading:
        raise InputError(f"--{next(iter(reading)).replace('_', '-')} goes with --sessions.")

    from mgmi.model.serving.recommender import Recommender

    recommender = Recommender.load(run)
    filters = read_filters(recommender.numbers, only, exclude, item, encoding)
    filters["exclude_seen"] = exclude_seen
    if sessions and output:
        from mgmi.cli.bulk import recommend_file
        from mgmi.features.io import guard

        with guard.reading(only, exclude):
            counts = recommend_file(
                recommender, sessions, output, k, item=item, encoding=encoding, **filters, **reading
            )
        if json:
            print_json({"output": str(output), **counts})
        else:
            print(f"Wrote {counts['rows']:,} rows for {counts['sessions']:,} sessions to {output}")
        return
    result = recommender.recommend(items or [], k, **filters)
    if result.unknown:
        note(f"Skipped, as the run does not know them: {', '.join(result.unknown)}")
    if result.popular:
        note("No known item is left, so these are the most popular items.")
    if len(result) < k:
        note(f"There are only {len(result):,} items to choose from.")
    if json:
        print_json(result)
    else:
        print_recommendations(recommender, result)


def print_recommendations(recommender: "Recommender", result: "Recommendations") -> None:
    details = recommender.details(row["item_id"] for row in result)
    known = [column for column in details.select("title", "price") if column.is_not_null().any()]
    print_table(
        ["rank", "item_id", "score", *(column.name for column in known)],
        ([*row.values(), *rest] for row, *rest in zip(result, *known, strict=True)),
        "The most popular items" if result.popular else "",
    )
