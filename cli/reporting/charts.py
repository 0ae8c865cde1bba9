"""The report's look, and the kinds of chart that several of its parts draw.

Charts are drawn to SVG here, so the page needs no script.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import altair as alt
import vl_convert

Chart = alt.TopLevelMixin
Rows = Iterable[Mapping[str, object]]

INK, MUTED, GRID, PALE = "#1e293b", "#64748b", "#e8edf3", "#b6c2d2"
BLUE, ORANGE, GREEN = "#3457d5", "#e8833a", "#1a9e8f"
MEASURES = {"P@20": BLUE, "MRR@20": ORANGE}
WIDTH, HEIGHT, ROW = 440, 190, 26

TEXT = {"labelColor": MUTED, "titleColor": MUTED, "labelFontSize": 12, "titleFontSize": 12}
LOOK = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "background": "transparent",
    "aria": False,
    "view": {"stroke": None},
    "axis": TEXT | {"gridColor": GRID, "domain": False, "ticks": False, "labelPadding": 7},
    "axisX": {"labelAngle": 0, "titleFontWeight": "normal", "titlePadding": 8},
    "axisY": {"titleFontWeight": "normal", "titlePadding": 8, "labelLimit": 260},
    "axisQuantitative": {"tickCount": 5},
    "legend": TEXT | {"orient": "top", "title": None, "offset": 10},
    "text": {"fontSize": 12, "color": INK},
}


def svg(chart: Chart) -> str:
    spec = chart.to_dict(validate=False)  # Checking it takes half as long as drawing it.
    return vl_convert.vegalite_to_svg(spec | {"config": LOOK}, allowed_base_urls=[])


def plot(rows: Rows, width: int = WIDTH, height: Any = HEIGHT) -> alt.Chart:
    return alt.Chart({"values": list(rows)}, width=width, height=height)


def colours(field: str, by_value: Mapping[str, str], legend: bool = True) -> alt.Color:
    colour = alt.Color(f"{field}:N").scale(domain=list(by_value), range=list(by_value.values()))
    return colour if legend else colour.legend(None)


def bars(rows: Sequence[tuple[str, float, str]], form: str, width: int = 300) -> Chart:
    """A bar for each label, value and colour, with its value in the d3 format `form`."""
    values = ({"label": label, "value": value, "colour": colour} for label, value, colour in rows)
    base = plot(values, width, {"step": max(ROW, min(HEIGHT // len(rows), 44))}).encode(
        alt.Y("label:N").sort(None).title(None), alt.X("value:Q").axis(None)
    )
    return alt.layer(
        base.mark_bar(cornerRadiusEnd=3, height=18).encode(alt.Color("colour:N").scale(None)),
        base.mark_text(align="left", dx=6).encode(alt.Text("value:Q", format=form)),
    )


def measures(scores: Mapping[str, Mapping[str, Any]], title: str, width: int = WIDTH) -> Chart:
    """P@20 and MRR@20 along ordered labels."""
    rows = [
        {"label": label, "measure": name, "value": each[name]}
        for label, each in scores.items()
        for name in MEASURES
    ]
    highest = max(row["value"] for row in rows)
    base = plot(rows, width).encode(
        alt.X("label:O").sort(None).title(title).axis(labelOverlap=True),
        alt.Y("value:Q").title("percent").scale(domain=[0, min(1.12 * highest, 100) or 1]),
        colours("measure", MEASURES),
    )
    line = base.mark_line(point={"size": 45, "opacity": 1}, strokeWidth=2)
    values = base.mark_text(dy=-11, fontSize=11).encode(alt.Text("value:Q", format=".1f"))
    return alt.layer(line, values) if len(scores) <= 12 else line


def intervals(rows: Sequence[tuple[str, Mapping[str, Any], Mapping[str, float]]]) -> Chart:
    """For each label, scores and margins: a point and its interval, in a panel for each measure."""
    panels: list[Any] = []
    for name, colour in MEASURES.items():
        spans = [(label, scores[name], margins.get(name, 0)) for label, scores, margins in rows]
        values = ({"label": k, "value": v, "low": v - m, "high": v + m} for k, v, m in spans)
        labels = alt.Y("label:N").sort(None)
        base = plot(values, 400, {"step": ROW}).encode(
            labels.axis(title=None, labels=not panels, labelColor=INK, labelPadding=14, grid=True)
        )
        scale = alt.X("value:Q").scale(zero=False).title(f"{name} on test, percent")
        panels.append(
            alt.layer(
                base.mark_circle(color=colour, size=80, opacity=1).encode(scale),
                base.mark_rule(color=colour, strokeWidth=2).encode(x="low:Q", x2="high:Q"),
                base.mark_text(align="left", dx=9).encode(
                    alt.Text("value:Q", format=".2f"), x="high:Q"
                ),
            )
        )
    return alt.hconcat(*panels, spacing=30)
