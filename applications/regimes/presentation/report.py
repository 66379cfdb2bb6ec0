"""One self-contained HTML page."""

import base64
import io
import os
from collections.abc import Sequence
from importlib.resources import files

import jinja2
from matplotlib.figure import Figure

from hmmkit.saved import atomic_file

from . import charts, sheets, wording
from .analysis import Analysis


def write_report(analyses: Sequence[Analysis], path: str | os.PathLike[str]) -> None:
    """Write a page with a section for each analysis."""
    source = (files(__package__) / "report.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(sections=[_section(analysis) for analysis in analyses])
    with atomic_file(path) as file:
        file.write(page.encode())


def _section(analysis: Analysis) -> dict[str, object]:
    figures = {
        "regimes": charts.regimes_chart,
        "returns": charts.returns_chart,
        "fan": charts.fan_chart,
    }
    if len(analysis.backtest.table) > 1:
        figures["coverage"] = charts.coverage_chart
    if analysis.holdings and len(analysis.holdings.contributions) > 1:
        figures["correlations"] = charts.correlations_chart
    return {
        "analysis": analysis,
        "scope": wording.scope(analysis),
        "verdict": wording.verdict(analysis),
        "basis": wording.basis(analysis),
        "notes": wording.notes(analysis),
        "sheets": sheets.sheets(analysis),
        "colours": sheets.colours(list(analysis.regimes.index)),
        "charts": {name: _embedded(draw(analysis)) for name, draw in figures.items()},
    }


def _embedded(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
