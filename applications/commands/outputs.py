"""Checking where a command will write, before it does any work."""

from collections.abc import Iterable
from pathlib import Path


def check_outputs(inputs: Iterable[Path | None], outputs: Iterable[Path | None]) -> None:
    """Refuse an output that would overwrite an input or another output, or has no folder."""
    taken = [path.resolve() for path in inputs if path]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is named twice, and would be overwritten.")
        if not path.resolve().parent.is_dir():
            raise ValueError(f"Cannot write {path}: its folder does not exist.")
        taken.append(path.resolve())
