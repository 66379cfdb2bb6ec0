"""The ``hmmkit casino`` command."""

import typer

app = typer.Typer()
