"""Checking where a command will write, before it does any work."""

from collections.abc import Iterable
from pathlib import Path

from hmmkit.saved import check_writable


def check_outputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse an output that would overwrite an input or another output, or cannot be written."""
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is named twice, and would be overwritten.")
        check_writable(path)
        taken.append(path.resolve())
