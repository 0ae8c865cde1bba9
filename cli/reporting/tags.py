"""The report of a tag folder."""

import math
from typing import Any

import altair as alt
import polars as pl

from mgmi.cli.render.output import Table
from mgmi.cli.render.tag_scores import MEASURES, UNSCORED
from mgmi.cli.reporting.charts import BLUE, MUTED, PALE, WIDTH, Chart, bars, plot
from mgmi.cli.reporting.data import ledger
from mgmi.cli.reporting.page import Card, Page, Section
from mgmi.features.tag_store import TagManifest, TagStore

DRAWN, LISTED = 16, 100
COUNTS = ("tags", "users", "items", "taggings")


def tag_page(store: TagStore) -> Page:
    manifest, communities = store.manifest, store.table("communities")
    drawn = communities.head(DRAWN)
    listed = Table(
        ["community", *COUNTS, "leading tags"],
        communities.head(LISTED)
        .select("community_num", *COUNTS, pl.col("leading_tags").list.join(", "))
        .rows(),
    )
    used = [
        (f"{number}: {tags[0]}", count, BLUE)
        for number, tags, count in drawn["community_num", "leading_tags", "taggings"].rows()
    ]
    pairs = links(store)
    cards = [
        Card(
            "The map of communities",
            "A circle's area is its community's taggings. A line's width is the weight of the tag "
            "graph's edges between two communities.",
            [ring(drawn, pairs, small=True)],
            [listed],
            wide=True,
            desktop_chart=ring(drawn, pairs, small=False),
        )
    ]
    text = f"The {len(drawn)} most used of {len(communities):,}, found by {manifest.method}."
    data = [
        Card("Taggings by community", "Each by its leading tag.", [bars(used, "{:,}")]),
        ledger({"kept": manifest.counts["taggings"]}, manifest.dropped),
        accuracy(manifest),
    ]
    return Page(
        store.path.resolve().name,
        "Tag communities",
        manifest.counts | {"communities": len(communities)},
        [Section("Communities", text, cards), Section("Data and accuracy", "", data)],
    )


def links(store: TagStore) -> pl.DataFrame:
    """Return each pair of communities `a` and `b` that edges join, with their total `weight`."""
    community = store.table("tags")["community_num"]
    edges = store.table("tag_graph")
    ends = pl.DataFrame([community.gather(edges[f"tag_{end}"]).alias(end) for end in "ab"])
    return (
        ends.with_columns(edges["weight"])
        .filter(pl.col("a") != pl.col("b"))
        .group_by(a=pl.min_horizontal("a", "b"), b=pl.max_horizontal("a", "b"))
        .agg(pl.col("weight").sum())
        .sort("a", "b")
    )


def ring(communities: pl.DataFrame, pairs: pl.DataFrame, small: bool) -> Chart:
    """Draw the communities in a ring. The small one, for a phone, names only one tag of each."""
    size, reach, area, gap, limit = (
        ((WIDTH, 380), 2.8, 600, 15, 74) if small else ((1000, 480), 2.1, 3600, 36, 190)
    )
    nodes, each_side = {}, -(-len(communities) // 2)
    for place, row in enumerate(communities.iter_rows(named=True)):
        # Equal steps in height, not in angle, keep the labels apart.
        side, step = divmod(place, each_side)
        height = 1 - (2 * step + 1) / each_side
        first, *others = row["leading_tags"]
        nodes[row["community_num"]] = {
            "place": place,
            "x": math.sqrt(1 - height**2) * (1 - 2 * side),
            "y": height,
            "taggings": row["taggings"],
            "name": first,
            "others": ", ".join(others[:3]),
        }
    edges = [
        nodes[a] | {"x2": nodes[b]["x"], "y2": nodes[b]["y"], "weight": weight}
        for a, b, weight in pairs.rows()
        if a in nodes and b in nodes
    ]

    def layer(rows: list[dict[str, object]]) -> alt.Chart:
        return plot(rows, *size).encode(
            alt.X("x:Q").scale(domain=[-reach, reach], nice=False).axis(None),
            alt.Y("y:Q").scale(domain=[-1.02, 1.02], nice=False).axis(None),
        )

    width = alt.StrokeWidth("weight:Q").scale(range=[0, gap / 4]).legend(None)
    layers = [
        layer(edges).mark_rule(color=PALE, opacity=0.55).encode(width, x2="x2:Q", y2="y2:Q"),
        layer(list(nodes.values()))
        .mark_circle(opacity=1, stroke="white", strokeWidth=2)
        .encode(
            alt.Size("taggings:Q").scale(range=[0, area]).legend(None),
            alt.Color("place:N").scale(scheme="tableau20").legend(None),
        ),
    ]
    for align, dx in [("left", gap), ("right", -gap)]:
        labels = layer([node for node in nodes.values() if (node["x"] >= 0) == (dx > 0)])
        style: dict[str, Any] = {"align": align, "dx": dx, "limit": limit}
        if small:
            layers.append(labels.mark_text(**style).encode(text="name:N"))
            continue
        layers += [
            labels.mark_text(dy=-8, fontSize=14, fontWeight="bold", **style).encode(text="name:N"),
            labels.mark_text(dy=9, color=MUTED, **style).encode(text="others:N"),
        ]
    return alt.layer(*layers)


def accuracy(manifest: TagManifest) -> Card:
    if not manifest.test["users"]:
        return Card("Accuracy", UNSCORED)
    scores = {manifest.method: manifest.test} | manifest.baselines
    rows = [
        (k, v["Recall@20"], PALE if k in manifest.baselines else BLUE) for k, v in scores.items()
    ]
    return Card(
        "Recall@20 beside the baselines",
        f"On the fifth of the resources held out from {manifest.test['users']:,} users.",
        [bars(rows, "{:.2f}%")],
        [Table(["method", *MEASURES], [(k, *map(v.get, MEASURES)) for k, v in scores.items()])],
    )
