"""Writing a file whole or not at all."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_MOST_LINKS = 40
_WRITABLE = 0o222
_NEW_FILE = 0o666  # Less the umask.


@contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that replaces `path` if the block ends without an error.

    Parameters
    ----------
    path : path-like
        A link is followed, an existing file keeps its permissions, and a read-only one is refused.
        A pipe, a device or an open descriptor such as ``/dev/stdout`` is written in place.

    Yields
    ------
    binary file
    """
    if _descriptor(path := Path(path)) is not None or _is_device(path):
        with _in_place(path) as file:
            yield file
        return
    check_writable(path)
    target = path.resolve()
    scratch = target.with_name(f".hmmkit-{secrets.token_hex(6)}")
    try:
        with _named_when_done(scratch) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise the `OSError` with which `atomic_file` would refuse `path`, before any work is done.

    Parameters
    ----------
    path : path-like
    """
    if _descriptor(Path(path)) is not None or _is_device(Path(path)):
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if target.exists() and not (target.stat().st_mode & _WRITABLE and os.access(target, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: it is read-only.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: its folder is read-only.")


def _is_device(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _descriptor(path: Path) -> int | None:
    """Give the open descriptor that a path such as /dev/stdout leads to, if it does."""
    for _ in range(_MOST_LINKS):
        if found := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", os.path.abspath(path)):  # noqa: PTH100
            return int(found[1])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _in_place(path: Path) -> BinaryIO:
    """Open what a rename would destroy. A descriptor is reused, to keep its position and mode."""
    if (descriptor := _descriptor(path)) is None:
        return path.open("wb")
    sys.stdout.flush()
    return os.fdopen(os.dup(descriptor), "wb")


@contextmanager
def _named_when_done(path: Path) -> Iterator[BinaryIO]:
    """Write a file that, on Linux, has no name until it is whole: a kill leaves nothing behind."""
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, _NEW_FILE)
    except (AttributeError, OSError):
        with path.open("xb") as file:
            yield file
        return
    with os.fdopen(descriptor, "wb") as file:
        yield file
        # Only with a folder's descriptor does Python follow the link; this path ignores it.
        os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
