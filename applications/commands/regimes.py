"""The ``hmmkit regimes`` command."""

import typer

app = typer.Typer()
