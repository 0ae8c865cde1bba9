"""mgmi recommend"""

from typing import Annotated

import typer

from mgmi.cli.options import RunArgument
from mgmi.cli.output import JsonFlag, note, print_json, print_table


def recommend(
    run: RunArgument,
    items: Annotated[list[str], typer.Argument(metavar="ITEM...", help="Clicks, oldest first.")],
    k: Annotated[int, typer.Option("-k", help="How many to recommend.")] = 20,
    json: JsonFlag = False,
) -> None:
    """Recommend what comes next after some clicks."""
    from mgmi.model.recommender import Recommender

    result = Recommender.load(run).recommend(items, k)
    if result.unknown:
        note(f"Skipped, as the run does not know them: {', '.join(result.unknown)}")
    if result.popular:
        note("No known item is left, so these are the most popular items.")
    if json:
        print_json(result)
    else:
        print_table(["rank", "item_id", "score"], (list(row.values()) for row in result))
