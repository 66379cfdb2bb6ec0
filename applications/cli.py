"""The ``hmmkit`` command."""

import io
import sys
from typing import Annotated

import typer

import hmmkit

from .commands import casino, regimes, segment, tag

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (regimes, casino, segment, tag):
    app.add_typer(command.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hmmkit {hmmkit.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Label sequences with hidden Markov models.

    \b
    Examples:
      hmmkit regimes prices.csv
      hmmkit casino rolls.txt
      hmmkit segment chinese.txt
      hmmkit tag-train train.conllu --output tagger.joblib
    """  # noqa: D301


def main() -> None:
    """Run the command, and report bad input in one message instead of a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a ticker's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
    except (ValueError, MemoryError) as error:
        sys.exit(f"Error: {error}")
