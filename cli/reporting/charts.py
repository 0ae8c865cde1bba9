"""The report's look, and the kinds of chart that several of its parts draw.

Charts are drawn to SVG here, so the page needs no script. They are as wide as a card on a phone,
so that their text never shrinks. A wider screen shows more cards side by side.
"""

from collections.abc import Iterable, Mapping, Sequence
from textwrap import wrap
from typing import Any, NamedTuple

import altair as alt
import vl_convert

from mgmi.model.runs.scores import Measure

Chart = alt.TopLevelMixin
Rows = Iterable[Mapping[str, object]]

INK, MUTED, GRID, PALE = "#1e293b", "#64748b", "#e8edf3", "#b6c2d2"
BLUE, ORANGE, GREEN = "#3457d5", "#c75f14", "#1a9e8f"
MEASURES: dict[Measure, str] = {"P@20": BLUE, "MRR@20": ORANGE}
WIDTH, HEIGHT, ROW = 320, 170, 38
LINE, LETTER = 15, 7.5
"""The height of a row's label, and the mean width of its letters in a wide font."""
POINT_FORMATS = {8: ".1f", 11: ".0f"}
"""The format of a line's labels, by the most points that have room for it."""

TEXT = {"labelColor": MUTED, "titleColor": MUTED, "labelFontSize": 12, "titleFontSize": 12}
LOOK = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "background": "transparent",
    "aria": False,
    "autosize": {"type": "fit-x", "contains": "padding"},
    "padding": {"left": 2, "top": 2, "bottom": 2, "right": 6},  # A browser's font may be wider.
    "view": {"stroke": None},
    "axis": TEXT | {"gridColor": GRID, "domain": False, "ticks": False, "labelPadding": 7},
    "axisX": {
        "labelAngle": 0,
        "titleFontWeight": "normal",
        "titlePadding": 8,
        "labelSeparation": 6,
    },
    "axisY": {"titleFontWeight": "normal", "titlePadding": 8},
    "axisQuantitative": {"tickCount": 5},
    "legend": TEXT | {"orient": "top", "title": None, "offset": 10, "columnPadding": 18},
    "text": {"fontSize": 12, "color": INK},
    "title": {"fontSize": 13, "color": INK, "anchor": "start"},
}


class Estimate(NamedTuple):
    """A labelled score, with half the width of its 95% interval."""

    label: str
    value: float
    margin: float
    colour: str


def svg(chart: Chart) -> str:
    spec = chart.to_dict(validate=False)  # Checking it takes half as long as drawing it.
    return vl_convert.vegalite_to_svg(spec | {"config": LOOK}, allowed_base_urls=[])


def plot(rows: Rows, width: int = WIDTH, height: Any = HEIGHT) -> alt.Chart:
    return alt.Chart({"values": list(rows)}, width=width, height=height)


def colours(field: str, by_value: Mapping[str, str], legend: bool = True) -> alt.Color:
    colour = alt.Color(f"{field}:N").scale(domain=list(by_value), range=list(by_value.values()))
    return colour if legend else colour.legend(None)


def labelled_rows(rows: Rows) -> tuple[alt.Chart, alt.LayerChart | alt.FacetChart]:
    """Return a plot with a band for each row, and the layer of its `label` and `text`.

    The two stand at the ends of a line above the band's mark, so no mark can run into them.
    """
    listed = list(rows)
    room = WIDTH - 12 - 1.25 * LETTER * max(len(str(row["text"])) for row in listed)  # It is bold.
    lines = [wrap(str(row["label"]), int(room / LETTER), max_lines=2) or [""] for row in listed]
    step = ROW + LINE * (max(map(len, lines)) - 1)
    values = ({**row, "row": at, "label": lines[at]} for at, row in enumerate(listed))
    base = plot(values, height={"step": step}).encode(alt.Y("row:O").axis(None))
    raised = alt.expr(f"-9 - {LINE} * (length(datum.label) - 1)")
    labels = base.mark_text(align="left", dy=raised, limit=room, fontSize=13, lineHeight=LINE)
    texts = base.mark_text(align="right", dy=-9, fontWeight="bold", fontSize=13)
    return base, alt.layer(
        labels.encode(text="label:N", x=alt.value(0)),
        texts.encode(text="text:N", x=alt.value("width")),
    )


def bars(rows: Sequence[tuple[str, float, str]], form: str) -> Chart:
    """Draw a bar for each label, value and colour, with its value in the format `form`."""
    base, words = labelled_rows(
        {"label": label, "value": value, "text": form.format(value), "colour": colour}
        for label, value, colour in rows
    )
    longest = max(value for _, value, _ in rows) or 1
    bar = base.mark_bar(cornerRadiusEnd=3, height=11, yOffset=6).encode(
        alt.X("value:Q").axis(None).scale(domain=[0, longest], nice=False),
        alt.Color("colour:N").scale(None),
    )
    return alt.layer(bar, words)


def measures(scores: Mapping[str, Mapping[str, Any]], title: str) -> Chart:
    """Draw P@20 and MRR@20 as two lines over the labels of `scores`, in their order."""
    rows = [
        {"label": label, "measure": name, "value": each[name]}
        for label, each in scores.items()
        for name in MEASURES
    ]
    highest = max(row["value"] for row in rows) or 1
    room = 0.14 * highest  # For the labels above and below.
    base = plot(rows).encode(
        alt.X("label:O").sort(None).title(title).axis(labelOverlap=True),
        alt.Y("value:Q").title("percent").scale(domain=[-room, highest + room], nice=False),
        colours("measure", dict(MEASURES.items())),
    )
    layers = [base.mark_line(point={"size": 40, "opacity": 1}, strokeWidth=2)]
    if forms := [form for most, form in POINT_FORMATS.items() if len(scores) <= most]:
        # P@20 is never below MRR@20, so labels above the one and below the other cannot meet.
        layers += [
            base.transform_filter(alt.datum.measure == name)
            .mark_text(dy=dy)
            .encode(alt.Text("value:Q", format=forms[0]))
            for name, dy in zip(MEASURES, (-12, 13), strict=True)
        ]
    return alt.layer(*layers)


def intervals(title: str, estimates: Sequence[Estimate]) -> Chart:
    """Draw each estimate as a point, and its interval as a line through it."""
    base, words = labelled_rows(
        each._asdict()
        | {"low": each.value - each.margin, "high": each.value + each.margin}
        | {"text": f"{each.value:.2f}" + f" ±{each.margin:.2f}" * bool(each.margin)}
        for each in estimates
    )
    marks = base.encode(alt.Color("colour:N").scale(None))
    axis = alt.X("value:Q").scale(zero=False, padding=6).title("percent").axis(grid=False)
    return alt.layer(
        base.mark_rule(color=GRID, yOffset=7),
        marks.mark_rule(strokeWidth=2.5, yOffset=7).encode(x="low:Q", x2="high:Q"),
        marks.mark_circle(size=70, opacity=1, yOffset=7).encode(axis),
        words,
        title=title,
    )
