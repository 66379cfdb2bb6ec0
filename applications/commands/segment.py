"""The ``hmmkit segment`` command."""

import typer

app = typer.Typer()
