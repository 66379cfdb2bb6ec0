"""One self-contained HTML page."""

import base64
import io
import os
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
from matplotlib.figure import Figure

from hmmkit.saved import atomic_file

from . import charts, summary
from .analysis import Analysis


def write_report(analyses: Sequence[Analysis], path: str | os.PathLike[str]) -> None:
    """Write a page with a section for each analysis."""
    source = (files(__package__) / "report.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(sections=[_section(analysis) for analysis in analyses])
    with atomic_file(path) as file:
        file.write(page.encode())


def _section(analysis: Analysis) -> dict[str, Any]:
    checked = len(analysis.backtest) > 1
    return {
        "analysis": analysis,
        "scope": summary.scope(analysis),
        "verdict": summary.verdict(analysis),
        "sheets": summary.sheets(analysis),
        "colours": summary.colours(list(analysis.regimes.index)),
        "regimes": _embedded(charts.regimes_chart(analysis)),
        "returns": _embedded(charts.returns_chart(analysis)),
        "fan": _embedded(charts.fan_chart(analysis)),
        "coverage": checked and _embedded(charts.coverage_chart(analysis)),
        "breaches": checked and _breaches(analysis),
    }


def _breaches(analysis: Analysis) -> str:
    table = analysis.backtest
    seen = analysis.walk is None and analysis.models.forecaster.in_sample(table.index).any()
    return (
        f"The loss exceeded the value at risk in {table['breach'].sum():,} of "
        f"{analysis.periods(len(table))}: {table['breach'].mean():.1%}, against the "
        f"{100 * (1 - analysis.level):.4g}% intended. This is {'in' if seen else 'out of'} sample."
    )


def _embedded(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
