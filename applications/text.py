"""Opening users' text files, whatever their encoding."""

import io
import os
from pathlib import Path
from typing import TextIO

import chardet

_SAMPLE_BYTES = 200_000


def open_text(path: str | os.PathLike[str], encoding: str | None = None) -> TextIO:
    """Open a text file for reading, with any line ending read as a newline.

    Parameters
    ----------
    path : path-like
    encoding : str, optional
        Detected by default.

    Returns
    -------
    text stream
    """
    if encoding is None:
        with Path(path).open("rb") as file:
            encoding = chardet.detect(file.read(_SAMPLE_BYTES))["encoding"]
    if encoding is None:
        raise ValueError(f"{path} is not a text file.")
    return io.TextIOWrapper(Path(path).open("rb"), encoding=encoding)
