"""What a report is made of, and its HTML. All text is escaped."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from mgmi.cli.render.output import Table, cell_text
from mgmi.cli.reporting.charts import Chart, svg


@dataclass(frozen=True)
class Card:
    """Beneath a chart, its tables are folded away."""

    title: str
    caption: str
    chart: Chart | None = None
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    wide: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    cards: Sequence[Card] = ()


@dataclass
class Page:
    title: str
    subtitle: str
    figures: dict[str, object]
    """The few numbers at the top, by label."""
    sections: list[Section] = field(default_factory=list)

    def html(self) -> str:
        loader = PackageLoader("mgmi.cli", "pages")
        templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
        templates.filters |= {"cell": cell_text, "svg": svg}
        return templates.get_template("report.html").render(page=self, version=version("mgmi"))
