"""Writing a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a scratch path that replaces `path` if the block ends without an error.

    Parameters
    ----------
    path : path-like
        The file to write. A link is followed, and an existing file keeps its permissions.

    Yields
    ------
    pathlib.Path
        Where to write. It has the name of `path`, for writers that go by the suffix.
    """
    if Path(path).is_char_device() or Path(path).is_fifo():
        # Replacing /dev/stdout or a pipe would destroy it.
        yield Path(path)
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".hmmkit-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
