"""mgmi tags fit | compare | recommend | show"""

from pathlib import Path
from typing import Annotated

import typer

from mgmi.cli.commands.options import JsonFlag, SeedOption, option
from mgmi.cli.render.output import note, print_json, print_table
from mgmi.cli.render.tag_scores import MEASURES, UNSCORED

app = typer.Typer(
    help="Find communities of tags, and recommend resources from them.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

METHODS = "louvain, leiden, label-propagation, infomap, fast-greedy, walktrap"
TEST_TITLE = "\nTest: the latest fifth of the resources of {:,} users, in percent"
TagFolder = Annotated[Path, typer.Argument(metavar="OUT", help="A folder from mgmi tags fit.")]


@app.command()
def fit(
    raw: Annotated[Path, typer.Argument(metavar="RAW", help="A file, or a folder of files.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write.")],
    user: Annotated[str | None, option("COL", "Who tagged.")] = None,
    item: Annotated[str | None, option("COL", "The resource.")] = None,
    tag: Annotated[str | None, option("COL", "The tag, or its id.")] = None,
    time: Annotated[list[str] | None, option("COL", "One column, or year,month,day.")] = None,
    tag_names: Annotated[Path | None, typer.Option(help="A file of tag ids and names.")] = None,
    time_format: Annotated[str | None, typer.Option(help="As in mgmi etl.")] = None,
    encoding: Annotated[str, typer.Option(help="Of every file, such as latin-1.")] = "utf-8",
    method: Annotated[str, typer.Option(help=f"One of {METHODS}.")] = "leiden",
    seed: SeedOption = 0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a tag folder.")] = False,
    json: JsonFlag = False,
) -> None:
    """Build the tag graph, its communities and the profiles, and score the recommender."""
    from mgmi.etl import read_tags
    from mgmi.model.tags.fit import fit_tags

    tag_log = read_tags(
        raw,
        user=user,
        item=item,
        tag=tag,
        time=",".join(time or []),
        tag_names=tag_names,
        time_format=time_format,
        encoding=encoding,
    )
    manifest = fit_tags(tag_log, out, method=method, seed=seed, overwrite=overwrite).manifest
    if json:
        print_json({"out": str(out), **manifest.model_dump(mode="json", exclude={"files"})})
        return
    counts = manifest.counts | {"communities": manifest.graph["communities"]}
    print(", ".join(f"{name} {count:,}" for name, count in counts.items()))
    for reason, rows in manifest.dropped.items():
        print(f"Dropped, {reason}: {rows:,}")
    if not manifest.test["users"]:
        note(UNSCORED)
        return
    scores = {method: manifest.test} | manifest.baselines
    print_table(
        ["method", *MEASURES],
        ([name, *map(each.get, MEASURES)] for name, each in scores.items()),
        TEST_TITLE.format(manifest.test["users"]),
    )


@app.command()
def compare(
    out: TagFolder,
    methods: Annotated[str, typer.Option(help="Separated by commas.")] = METHODS,
    seeds: Annotated[int, typer.Option(help="How many seeds to average.")] = 3,
    json: JsonFlag = False,
) -> None:
    """Compare the methods: their communities, their time, and the recommender built on each."""
    from mgmi.model.tags.fit import compare_tags

    rows = compare_tags(out, methods=methods, seeds=seeds)
    if json:
        print_json(rows)
        return
    scored = [row for row in rows if "skipped" not in row]
    graph = ["modularity", "communities", "single_tags", "median_size", "largest_size", "seconds"]
    print_table(
        ["method", *(name.replace("_", " ") for name in graph)],
        ([row["method"], *map(row["graph"].get, graph)] for row in scored if "graph" in row),
        f"Communities without the test resources, mean of {seeds} seed{'s' * (seeds > 1)}",
    )
    if users := scored[0]["test"]["users"]:
        print_table(
            ["method", "valid Recall@20", *MEASURES],
            (
                [row["method"], row["valid"]["Recall@20"], *map(row["test"].get, MEASURES)]
                for row in scored
            ),
            TEST_TITLE.format(users),
        )
    else:
        note(UNSCORED)
    for row in rows[len(scored) :]:
        print(f"Skipped {row['method']}: {row['skipped']}.")


@app.command()
def recommend(
    out: TagFolder,
    user: Annotated[str, typer.Argument(metavar="USER", help="A user's id.")],
    k: Annotated[int, typer.Option("-k", help="How many to recommend.")] = 20,
    json: JsonFlag = False,
) -> None:
    """Recommend resources that a user has not tagged, each with the interest behind it."""
    from mgmi.model.tags.recommender import TagRecommender

    rows = TagRecommender.load(out).recommend(user, k)
    if len(rows) < k:
        note(f"The list has {len(rows):,}: no other resource shares a tag with this user's.")
    if json:
        print_json(rows)
        return
    columns = ["rank", "item_id", "score", "community"]
    print_table(
        [*columns, "leading tags"],
        ([*map(row.get, columns), ", ".join(row["leading_tags"])] for row in rows),
    )


@app.command()
def show(
    out: TagFolder,
    k: Annotated[int, typer.Option("-k", min=1, help="How many communities to list.")] = 20,
    json: JsonFlag = False,
) -> None:
    """List the most used communities by their leading tags."""
    from mgmi.features.tag_store import TagStore

    communities = TagStore.open(out).table("communities")
    if len(communities) > k:
        note(f"The {k:,} most used of {len(communities):,} communities. Use -k for more.")
    rows = communities.head(k).to_dicts()
    if json:
        print_json(rows)
        return
    counts = ["tags", "users", "items", "taggings"]
    print_table(
        ["community", *counts, "leading tags"],
        (
            [row["community_num"], *map(row.get, counts), ", ".join(row["leading_tags"])]
            for row in rows
        ),
    )
