"""Opening users' text files and streams, whatever their encoding."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import chardet

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# A few words are too little evidence among all of chardet's encodings, so it gets a short list.
CHINESE = (*_UNICODE, "gb18030", "big5hkscs")
COMMON = (*CHINESE, "cp932", "cp949", "cp1250", "cp1251", "cp1252")

_SAMPLE_BYTES = 200_000
# Figures say nothing of the encoding, and in a table they drown the few words that do.
# They are cut by pairs of bytes, which keeps UTF-16 aligned.
_FIGURES = re.compile(rb'(?<![\x80-\xff])(?:[-\d\s.,;:/"]{2}){3,}')
_HARMLESS = bytes.maketrans(b"\x1a\x1b", b"  ")  # DOS's end of file, and terminal colours


class _Arrivals(io.RawIOBase):
    """A binary stream that gives what has arrived so far, and leaves its source open."""

    def __init__(self, source: BinaryIO) -> None:
        self._read = getattr(source, "read1", source.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def open_text(
    source: str | os.PathLike[str] | BinaryIO,
    encoding: str | None = None,
    *,
    candidates: Iterable[str] = COMMON,
    errors: str = "strict",
) -> Iterator[TextIO]:
    """Open text for reading in a ``with`` block, with any line ending read as a newline.

    The source is read once and never rewound, so pipes work and memory stays constant.

    Parameters
    ----------
    source : path-like or binary stream
        A stream, such as ``sys.stdin.buffer``, is left open.
    encoding : str, optional
        By default it is detected from the first 200 kB, or from a pipe's first delivery.
    candidates : iterable of str
        The encodings that detection chooses among.
    errors : str
        What to do with bytes that do not decode, as in :func:`open`.

    Yields
    ------
    text stream
        Without a byte order mark.

    Raises
    ------
    ValueError
        If the source cannot be opened, is not text, or does not decode.
    """
    with ExitStack() as stack:
        name = "The input"
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
            try:
                source = stack.enter_context(Path(source).expanduser().open("rb"))
            except OSError as error:
                raise ValueError(f"Cannot open {name}: {error.strerror}.") from error
        data = io.BufferedReader(_Arrivals(source), _SAMPLE_BYTES)
        if encoding is None:
            words = _FIGURES.sub(b"  ", data.peek()).translate(_HARMLESS)
            found = chardet.detect(words, include_encodings=candidates, no_match_encoding=None)
            encoding = found["encoding"]
        if encoding is None:
            raise ValueError(
                f"{name} is not text in a usual encoding. Unpack an archive, save a spreadsheet "
                "as CSV, or give the encoding option."
            )
        # What starts as ASCII may go on as UTF-8, and this codec also drops a byte order mark.
        codec = "utf-8-sig" if encoding.lower() in {"ascii", "utf-8", "utf8"} else encoding
        try:
            text = io.TextIOWrapper(data, encoding=codec, errors=errors)
        except LookupError:
            raise ValueError(f"{encoding!r} is not the name of an encoding.") from None
        try:
            yield stack.enter_context(text)
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{name} is not all {encoding} text. Name its encoding with the encoding option."
            ) from error
