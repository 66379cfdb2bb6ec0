"""An analysis on the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .analysis import Analysis
from .sheets import colours, sheets
from .wording import basis, notes, scope, verdict

_MOST_HOLDINGS = 15  # The report and the JSON have them all.


def print_summary(analysis: Analysis, console: Console) -> None:
    """Print an analysis."""
    palette, regime = colours(list(analysis.regimes.index)), analysis.labels.iloc[-1]
    first, *more = verdict(analysis)
    console.print(plain(analysis.name, "bold"), plain(scope(analysis), "dim"), "", sep="\n")
    now = ("Now: ", "bold"), (regime, f"bold {palette[regime]}"), f", {first}"
    console.print(Text.assemble(*now), *map(plain, more), "", sep="\n")
    for sheet in sheets(analysis, _MOST_HOLDINGS).values():
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim")
        for position, heading in enumerate(sheet.header):
            table.add_column(heading, justify="right" if position else "left", overflow="fold")
        for name, *cells in sheet.rows:
            table.add_row(plain(name, palette.get(name, "")), *cells)
        console.print(plain(sheet.title, "bold"), table, "")
    for note in (basis(analysis), *notes(analysis)):
        console.print(plain(note))


def plain(text: str, style: str = "") -> Text:
    """Keep a user's text from being read as markup or as the terminal's control codes."""
    return Text("".join(c if c.isprintable() else " " for c in text), style)
