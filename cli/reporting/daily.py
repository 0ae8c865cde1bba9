"""The daily figure: how each live run did on the sessions that came after it."""

import altair as alt

from mgmi.cli.render.output import Table
from mgmi.cli.reporting.charts import BLUE, ORANGE, Chart, plot
from mgmi.cli.reporting.page import Card, Section
from mgmi.model.runs.daily import Day

DRAWN, LISTED = 365, 30
"""The latest days."""


def daily_section(days: list[Day]) -> Section:
    text = (
        "Each update first scores the live run on the new sessions, which that run has never seen."
    )
    rows = [
        (str(day.day or ""), day.targets, day.p20, day.mrr20, "yes" if day.promoted else "no")
        for day in days[-LISTED:]
    ]
    caption = (
        "The band is the 95% interval. An orange point is a day whose new run was worse, and did "
        "not go live."
    )
    table = Table(["day", "targets", "P@20", "MRR@20", "went live"], rows)
    card = Card("P@20 of the live run", caption, [line(days[-DRAWN:])], [table])
    return Section("Day by day", text, [card])


def line(days: list[Day]) -> Chart:
    dated = all(day.day for day in days)
    base = plot(
        day.model_dump(mode="json") | {"update": number, "colour": BLUE if day.promoted else ORANGE}
        for number, day in enumerate(days, 1)
    )
    if dated:
        ticks = min(len(days), 4)
        x = alt.X("day:T").scale(type="utc").axis(format="%d %b", tickCount=ticks, grid=False)
        base = base.encode(x.title(None))
    else:
        base = base.encode(alt.X("update:Q").axis(format="d", tickMinStep=1, grid=False))
    y = alt.Y("p20:Q").title("percent")
    return alt.layer(
        base.mark_area(color=BLUE, opacity=0.15).encode(y="p20_low:Q", y2="p20_high:Q"),
        base.mark_line(color=BLUE, strokeWidth=2).encode(y),
        base.mark_circle(size=40 if len(days) <= LISTED else 12, opacity=1).encode(
            y, alt.Color("colour:N").scale(None)
        ),
    )
