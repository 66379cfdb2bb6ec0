"""Opening the texts that a file holds, be it plain, compressed, an archive or a workbook."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import IO, BinaryIO, TextIO, cast

import pandas as pd

from ...text import open_text

File = str | os.PathLike[str] | TextIO | BinaryIO

MOST_UNPACKED = 10**9  # Bytes: some fifteen million bars.
MOST_WORKBOOK = 250 * 10**6  # Bytes of its XML, which is read whole: about a million bars.
_MOST_MEMBERS = 2_000
_MOST_CELLS = 30_000_000  # In a sheet, with the empty ones.
_SHEET_HEAD = 4096  # Bytes of a sheet's XML, within which it states its last cell.
_CORNER = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')

# Vendors name text files .xls and the like, so a file's first bytes say what it is.
_COMPRESSED: dict[bytes, Callable[[IO[bytes]], object]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
}
_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".prn", ".xls", ".xlsx", ".ods", ""}


def texts(file: File, encoding: str | None) -> Generator[tuple[str, TextIO], None, None]:
    """Yield each text in a file, with the name of its sheet or member if it has one."""
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            name = os.fspath(file)
            try:
                data: IO[bytes] = stack.enter_context(Path(file).expanduser().open("rb"))
            except OSError as error:
                raise ValueError(f"Cannot open {name}: {error.strerror}.") from error
        elif isinstance(file.read(0), str):
            yield "", cast(TextIO, file)
            return
        else:
            name, data = "The input", cast(BinaryIO, file)
        if not data.seekable():
            data = io.BytesIO(data.read())
        try:
            yield from _unpacked(name, data, encoding, in_archive=False)
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
            raise ValueError(f"{name} is damaged, and cannot be unpacked: {error}.") from error
        except RuntimeError as error:  # zipfile's word for a password or an unknown method.
            raise ValueError(f"{name} cannot be unpacked: {error}.") from error


def _unpacked(
    name: str, data: IO[bytes], encoding: str | None, in_archive: bool
) -> Iterator[tuple[str, TextIO]]:
    start = data.tell()
    head = data.read(4)
    data.seek(start)
    opener = next((known for first, known in _COMPRESSED.items() if head.startswith(first)), None)
    if opener and not in_archive:
        with cast(IO[bytes], opener(data)) as inner:
            # Seeking unpacks without keeping anything, a thousand times as fast as reading would.
            _check_size(name, inner.seek(MOST_UNPACKED + 1), MOST_UNPACKED)
            inner.seek(0)
            yield from _unpacked(name, inner, encoding, in_archive=True)
    elif head == _XLS:
        yield from _sheets(name, data)
    elif head == _ZIP:
        with zipfile.ZipFile(data) as archive:
            if any(member.header_offset < 0 for member in archive.infolist()):
                raise zipfile.BadZipFile("some of its bytes are missing")
            size = sum(member.file_size for member in archive.infolist())
            if _WORKBOOK_MEMBERS & set(archive.namelist()):
                _check_size(name, size, MOST_WORKBOOK)
                _check_extents(name, archive)
                yield from _sheets(name, data)
            elif in_archive:
                raise ValueError(f"{name} is an archive within an archive. Unpack it first.")
            else:
                _check_size(name, size, MOST_UNPACKED)
                yield from _members(name, archive, encoding)
    else:
        # A stray byte in a footer must not stop the prices, which are ASCII, from being read.
        with open_text(cast(BinaryIO, data), encoding, errors="replace") as text:
            yield "", text


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"{name} unpacks to more than the limit of {limit / 1e6:,.0f} MB.")


def _check_extents(name: str, workbook: zipfile.ZipFile) -> None:
    """Refuse a sheet whose empty cells, which the reader also holds, would exhaust the memory."""
    for member in workbook.namelist():
        with workbook.open(member) as data:
            if not (corner := _CORNER.search(data.read(_SHEET_HEAD))):
                continue
        width = reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, corner[1], 0)
        if width * int(corner[2]) > _MOST_CELLS:
            raise ValueError(
                f"A sheet of {name} reaches to {(corner[1] + corner[2]).decode()}, past the limit "
                f"of {_MOST_CELLS:,} cells. Delete any stray cells, or save the prices as CSV."
            )


def _members(
    name: str, archive: zipfile.ZipFile, encoding: str | None
) -> Iterator[tuple[str, TextIO]]:
    if len(archive.infolist()) > _MOST_MEMBERS:
        raise ValueError(f"{name} holds more than the limit of {_MOST_MEMBERS:,} files.")
    for member in archive.infolist():
        path = PurePosixPath(member.filename)
        if member.file_size and path.suffix.lower() in _TABLE_SUFFIXES and path.name[0] != ".":
            with archive.open(member) as data:
                for sheet, text in _unpacked(path.name, data, encoding, in_archive=True):
                    yield f"{path.stem} {sheet}".strip(), text


def _sheets(name: str, data: IO[bytes]) -> Iterator[tuple[str, TextIO]]:
    """Write each sheet as text, so that it is read like any other table."""
    from python_calamine import CalamineError

    data.seek(0)
    try:
        sheets = pd.read_excel(
            data, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except (CalamineError, ValueError) as error:
        raise ValueError(f"{name} is not a workbook that can be read: {error}.") from error
    for sheet, cells in sheets.items():
        yield sheet, io.StringIO(cells.to_csv(header=False, index=False, lineterminator="\n"))
