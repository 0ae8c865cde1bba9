"""What a report is made of, and its HTML. All text is escaped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from mgmi.cli.render.output import Table, cell_text
from mgmi.cli.reporting.charts import Chart, svg


@dataclass(frozen=True)
class Card:
    """One box of the page. The grid finds its place, so a section may have any number."""

    title: str
    caption: str
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    """They are folded away if the card has a chart."""
    notes: Sequence[str] = ()
    wide: bool = False
    """Whether it takes a whole row of the grid."""
    desktop_chart: Chart | None = None
    """A larger drawing, which replaces the charts on a screen that has room for it."""
    outcome: Literal["hit", "miss"] | None = None
    """It colours the caption and the tables' marked rows."""


@dataclass(frozen=True)
class Section:
    """A heading, its introduction and its cards."""

    title: str
    text: str
    cards: Sequence[Card] = ()
    terms: Mapping[str, str] = field(default_factory=dict)
    """The words that a newcomer needs explained, each with its meaning."""


@dataclass
class Page:
    """A whole report."""

    title: str
    subtitle: str
    figures: dict[str, object]
    """The few numbers at the top, by label."""
    sections: list[Section] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)
    """The main findings, which open the page."""

    def html(self) -> str:
        loader = PackageLoader("mgmi.cli", "pages")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        templates.filters |= {"cell": cell_text, "svg": svg}
        return templates.get_template("report.html").render(page=self, version=version("mgmi"))
