"""mgmi recommend"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mgmi.cli.commands.filters import (
    CategoriesOption,
    CountOption,
    ExcludeOption,
    ItemOption,
    MaxPriceOption,
    MinPriceOption,
    OnlyOption,
    PerCategoryOption,
    category_names,
    read_filters,
)
from mgmi.cli.commands.options import JsonFlag, RunArgument, option
from mgmi.cli.render.output import note, print_json, print_table
from mgmi.features.errors import InputError

if TYPE_CHECKING:
    from mgmi.model.serving.recommender import Recommendation, Recommendations, Recommender


def recommend(
    run: RunArgument,
    items: Annotated[
        list[str] | None, typer.Argument(metavar="[ITEM]...", help="Clicks, oldest first.")
    ] = None,
    k: CountOption = 20,
    user_id: Annotated[str | None, option("ID", "The visitor, whose past then counts.")] = None,
    predict: Annotated[str | None, option("EVENT", "Ask for this type, as purchase.")] = None,
    item_events: Annotated[str | None, option("A,B", "The type of each ITEM's click.")] = None,
    item_times: Annotated[str | None, option("T,T", "The time of each ITEM's click.")] = None,
    only: OnlyOption = None,
    exclude: ExcludeOption = None,
    categories: CategoriesOption = None,
    min_price: MinPriceOption = None,
    max_price: MaxPriceOption = None,
    per_category: PerCategoryOption = None,
    exclude_seen: Annotated[
        bool, typer.Option("--exclude-seen", help="Never recommend a session's own items.")
    ] = False,
    include_last: Annotated[
        bool, typer.Option("--include-last", help="Let the last click be recommended too.")
    ] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Give each item a reason.")] = False,
    sessions: Annotated[Path | None, option("FILE", "A log of sessions, in place of ITEM.")] = None,
    all_users: Annotated[
        bool, typer.Option("--all-users", help="A list for each user that the run knows.")
    ] = False,
    user_ids: Annotated[Path | None, option("FILE", "A list for each user in this file.")] = None,
    output: Annotated[Path | None, option("FILE", "For many lists: .parquet or .csv.")] = None,
    session: Annotated[str | None, option("COL,...", "What names a session.")] = None,
    user: Annotated[str | None, option("COL", "The column of user ids.")] = None,
    gap: Annotated[str | None, option("30m", "The longest pause within a session.")] = None,
    item: ItemOption = None,
    time: Annotated[str | None, option("COL,...", "What orders a session's clicks.")] = None,
    time_format: Annotated[str | None, option("FORM", "As in mgmi etl.")] = None,
    event: Annotated[str | None, option("COL", "The column of event types.")] = None,
    events: Annotated[str | None, option("A,B", "The event types to keep.")] = None,
    encoding: Annotated[str | None, option("NAME", "Of text files.")] = None,
    json: JsonFlag = False,
) -> None:
    """Recommend after some clicks or for a visitor, or for each session or user of a file.

    With no ITEM and no --user-id, the answer is what sells now.
    """
    named = {"session": session, "gap": gap, "time": time, "user": None if user_ids else user}
    named |= {"time_format": time_format, "event": event, "events": events}
    reading: dict[str, Any] = {name: value for name, value in named.items() if value}
    many = sum(map(bool, [sessions, all_users, user_ids]))
    if many + bool(items or user_id is not None) > 1 or bool(many) != bool(output):
        raise InputError(
            "give either ITEM and --user-id, or one of --sessions FILE, --user-ids FILE and "
            "--all-users with --output FILE."
        )
    if exclude_seen and many and not sessions:
        raise InputError(
            "--exclude-seen leaves out a session's clicks, and a user's list has none."
        )
    if reading and not sessions:
        raise InputError(f"--{next(iter(reading)).replace('_', '-')} goes with --sessions.")
    clicks = described(items or [], event=item_events, time=item_times)

    from mgmi.model.serving.recommender import Recommender

    recommender = Recommender.load(run)
    asked = read_filters(recommender.numbers, only, exclude, item, encoding or "utf-8")
    asked |= {"min_price": min_price, "max_price": max_price, "per_category": per_category}
    asked["categories"] = category_names(categories, recommender.catalog.categories)
    asked |= {"predict": predict, "explain": explain}
    if sessions or not output:
        asked |= {"exclude_seen": exclude_seen, "include_last": include_last}
    if not output:
        result = recommender.recommend(clicks, k, user_id=user_id, **asked)
        note_shortfalls(result, k, bool(items))
        if json:
            print_json(result)
        else:
            print_recommendations(recommender, result)
        return

    from mgmi.cli.bulk import recommend_file, recommend_users
    from mgmi.etl.inputs.id_list import read_user_ids
    from mgmi.features.io import guard

    with guard.reading(only, exclude, user_ids):
        if sessions:
            reading |= {"item": item, "encoding": encoding}
            counts = recommend_file(recommender, sessions, output, k, **asked, **reading)
        else:
            known = recommender.vocabulary.users
            users = read_user_ids(user_ids, known, user, encoding or "utf-8") if user_ids else None
            counts = recommend_users(recommender, output, k, user_ids=users, **asked)
    noun, lists = next(iter(counts.items()))
    if json:
        print_json({"output": str(output), **counts})
    else:
        print(f"Wrote {counts['rows']:,} rows for {lists:,} {noun} to {output}")


def described(items: list[str], **lists: str | None) -> list[Any]:
    """Return each item as a click, with its part of each list that is given."""
    from mgmi.features.io.frozen import split_commas

    clicks: list[dict[str, str | None]] = [{"item_id": item} for item in items]
    for key, text in lists.items():
        values = [] if text is None else split_commas(text)
        if values and len(values) != len(items):
            raise InputError(f"--item-{key}s has {len(values)} values. Give one for each ITEM.")
        for click, value in zip(clicks, values, strict=False):
            click[key] = value or None
    return clicks


def note_shortfalls(result: Recommendations, k: int, has_items: bool) -> None:
    from mgmi.model.serving.rules import unknown_note

    for rule, names in result.unknown_in_rules.items():
        note(unknown_note(f"--{rule}", names))
    if result.unknown:
        note(f"Skipped, as the run does not know them: {', '.join(result.unknown)}")
    if result.unknown_events:
        note(unknown_note("--item-events", result.unknown_events))
    if result.unknown_user:
        note("The run does not know this user, so the answer is for an anonymous visitor.")
    if result.popular:
        cause = "No known item is left" if has_items else "There is no click or past to go on"
        note(f"{cause}, so these are the most popular items now.")
    if len(result) < k:
        note(f"There are only {len(result):,} items to choose from.")


def print_recommendations(recommender: Recommender, result: Recommendations) -> None:
    details = recommender.details(row["item_id"] for row in result)
    known = [column for column in details.select("title", "price") if column.is_not_null().any()]
    columns = {name: [dict(row)[name] for row in result] for name in ("rank", "item_id", "score")}
    columns |= {column.name: column.to_list() for column in known}
    if result and "reason" in result[0]:
        columns["reason"] = [titled_reason(recommender, row) for row in result]
    print_table(
        list(columns),
        zip(*columns.values(), strict=True),
        "The most popular items" if result.popular else "",
    )


def titled_reason(recommender: Recommender, row: Recommendation) -> str:
    named = row["reason_item_id"]
    title = None if named is None else recommender.details(named)["title"][0]
    return row["reason"] + (f" ({title})" if title else "")
