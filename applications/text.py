"""Opening users' text files and streams, whatever their encoding."""

import io
import os
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TextIO

from chardetng_py import EncodingDetector

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

CHINESE = ("UTF-8", "gb18030", "Big5")

_SAMPLE_BYTES = 200_000
_MARK = "\ufeff"
# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8", "gb18030")
# The detector uses the web's names, which stand for Windows' code pages.
_CODECS = {"Big5": "cp950", "Shift_JIS": "cp932", "EUC-KR": "cp949", "windows-874": "cp874"}


class EncodingError(ValueError):
    """A source's encoding is unknown or wrong. `problem` says so without naming an option."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem} Name its encoding with --encoding, or save it as UTF-8 text."


class _Arrivals(io.RawIOBase):
    """A binary stream that gives what has arrived so far, and leaves its source open."""

    def __init__(self, source: BinaryIO) -> None:
        self._read = getattr(source, "read1", source.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._read(len(view))
        view[: len(data)] = data
        return len(data)


def _detect(sample: bytes, candidates: Container[str] | None) -> str | None:
    """Give the codec that a byte order mark declares, or else the one that chardetng finds."""
    for codec in _MARKED:
        if sample.startswith(_MARK.encode(codec)):
            return codec
    detector = EncodingDetector()
    detector.feed(sample, last=False)
    found = detector.guess(tld=None, allow_utf8=True)
    # The detector names an encoding for any bytes, even a spreadsheet's.
    if b"\0" in sample or (candidates is not None and found not in candidates):
        return None
    return _CODECS.get(found, found)


@contextmanager
def open_text(
    source: str | os.PathLike[str] | BinaryIO,
    encoding: str | None = None,
    *,
    candidates: Container[str] | None = None,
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
    candidates : tuple of str, optional
        The only encodings to accept from detection, by the web's names, such as `CHINESE`.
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
        sample = data.peek()
        if (encoding := encoding or _detect(sample, candidates)) is None:
            raise EncodingError(f"{name} is not text, or its encoding cannot be told.")
        try:
            mark = _MARK.encode(encoding, "ignore")
        except LookupError:
            raise ValueError(f"{encoding!r} is not the name of an encoding.") from None
        data.read(len(mark) if sample.startswith(mark) else 0)
        try:
            yield stack.enter_context(io.TextIOWrapper(data, encoding, errors))
        except UnicodeDecodeError as error:
            raise EncodingError(f"{name} is not all {encoding} text.") from error
