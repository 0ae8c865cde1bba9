"""The store's own charts: the ledger, session lengths, and prices."""

import altair as alt
import numpy as np
import polars as pl

from mgmi.cli.render.output import Table
from mgmi.cli.reporting.charts import BLUE, GREEN, ORANGE, PALE, bars, colours, plot
from mgmi.cli.reporting.page import Card, Section
from mgmi.features.errors import InputError
from mgmi.features.items.price_levels import STATISTICS, curve
from mgmi.features.store.store import Store

LONGEST = 20
"""Sessions of this many events or more share the last bar."""
POINTS = 150
"""The most prices that one chart draws."""


def data_section(store: Store, category: str | None) -> Section:
    counts = store.manifest.counts
    kept = {f"kept for {name}": split.events for name, split in counts.splits.items()}
    splits = Table(
        ["split", "sessions", "events", "targets", "known items"],
        [(name, *split.model_dump().values()) for name, split in counts.splits.items()],
    )
    cards = [ledger(kept, counts.dropped, splits), lengths(store)]
    cards += [prices(store, row) for row in categories_to_draw(store, category).iter_slices(1)]
    text = "What was read, and what was made of it."
    return Section("Data", text if cards[2:] else f"{text} It has no prices to draw.", cards)


def ledger(kept: dict[str, int], dropped: dict[str, int], *more: Table) -> Card:
    rows = [(label, count, BLUE) for label, count in kept.items()]
    rows += [(f"dropped: {reason}", count, PALE) for reason, count in dropped.items()]
    return Card(
        "The ledger",
        f"Where each of the {sum(row[1] for row in rows):,} rows that were read went.",
        [bars(rows, "{:,}")],
        [Table(["", "rows"], [row[:2] for row in rows]), *more],
    )


def lengths(store: Store) -> Card:
    sizes = store.history("test").sessions.lengths
    counts = np.bincount(np.minimum(sizes, LONGEST)).tolist()
    rows = [
        {"events": f"{size}+" if size == LONGEST else str(size), "sessions": counts[size]}
        for size in range(min(int(sizes.min()), LONGEST), len(counts))
    ]
    chart = plot(rows).mark_bar(color=BLUE, cornerRadiusEnd=3)
    events = alt.X("events:O").sort(None).title("events in a session").axis(labelOverlap=True)
    return Card(
        "Session lengths",
        f"The median session has {np.median(sizes):g} events, and the longest {sizes.max():,}.",
        [chart.encode(events, y="sessions:Q")],
        [Table(["events", "sessions"], [list(row.values()) for row in rows])],
    )


def categories_to_draw(store: Store, category: str | None) -> pl.DataFrame:
    """Return the rows of the categories whose prices are drawn.

    Without a name, they are the two largest with a curve of their own, or else the whole catalogue.
    """
    name = pl.col("category_id")
    priced = store.categories.filter(pl.col("greatest") > pl.col("least"))
    priced = priced.sort("priced_items", descending=True, maintain_order=True)
    if category is None:
        own = priced.filter(name.is_not_null() & pl.col("own_statistics"))
        return own.head(2) if len(own) else priced.filter(name.is_null())
    if not len(named := priced.filter(name == category)):
        others = ", ".join(priced["category_id"].drop_nulls().head(10)) or "none"
        raise InputError(f'no category "{category}" has prices. The largest that do: {others}.')
    return named


def prices(store: Store, category: pl.DataFrame) -> Card:
    fitted = category.row(0, named=True)
    name, edges = fitted["category_id"], fitted["edges"] or []
    items = store.items if name is None else store.items.filter(pl.col("category_id") == name)
    known, least, greatest = items["price"].drop_nulls().sort(), fitted["least"], fitted["greatest"]
    shown = known.filter(known.is_between(least, greatest))
    shown = shown.gather_every(len(shown) // POINTS + 1).unique(maintain_order=True)
    shares = known.search_sorted(shown, side="right") / max(len(known), 1)
    points = pl.DataFrame({"price": shown, "share": shares})
    line = category.select(STATISTICS).join(
        pl.DataFrame({"price": np.linspace(least, greatest, 60)}), how="cross"
    )
    line = line.select("price", share=curve(pl.col("price")))
    kinds = {"items": BLUE, "fitted curve": ORANGE, "level edges": GREEN}

    def layer(frame: pl.DataFrame, kind: str) -> alt.Chart:
        return plot(frame.with_columns(kind=pl.lit(kind)).to_dicts()).encode(
            alt.X("price:Q").scale(domain=[least, greatest], nice=False).axis(grid=False),
            colours("kind", kinds).legend(symbolOpacity=1, symbolType="circle"),
        )

    share = alt.Y("share:Q").title("items at or below").scale(domain=[0, 1]).axis(format="%")
    chart = alt.layer(
        layer(pl.DataFrame({"price": edges}), "level edges").mark_rule(opacity=0.45),
        layer(line, "fitted curve").mark_line(strokeWidth=2.5).encode(share),
        layer(points, "items").mark_circle(size=30, opacity=0.85).encode(share),
    )
    notes = []
    if outside := int((~known.is_between(least, greatest)).sum()):
        notes.append(f"Prices outside the fitted range, and not drawn: {outside:,}.")
    if not fitted["own_statistics"]:
        notes.append("With too few prices of its own, it uses the whole catalogue's curve.")
    return Card(
        "Prices of the whole catalogue" if name is None else f"Prices in category {name}",
        f"{len(known):,} items. Equal steps up a logistic curve make {len(edges) + 1:,} "
        "price levels, from cheap to dear.",
        [chart],
        [Table(["level", "from the price"], list(enumerate([least, *edges])))],
        notes,
    )
