"""Models as files: joblib's pickle, then a checksum, and optionally compressed."""

import io
import os
import pickle
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib

from hmmkit.persistence.atomic import atomic_file
from hmmkit.persistence.format import NewerFormatError
from hmmkit.persistence.unpickler import RefusedError, Trusted, Unpickler

# joblib's suffixes, with each format's first bytes and the module that reads it.
_CODECS = {
    ".z": (b"\x78", "zlib"),
    ".gz": (b"\x1f\x8b", "gzip"),
    ".bz2": (b"BZ", "bz2"),
    ".xz": (b"\xfd7zXZ", "lzma"),
    ".lzma": (b"\x5d\x00", "lzma"),
    ".lz4": (b"\x04\x22\x4d\x18", "lz4.frame"),
}
# A pickle ends by itself, so joblib.load never sees this mark or the four bytes that follow it.
_MARK = b"\nhmmkit crc32 "


def _seal(pickled: bytes) -> bytes:
    return _MARK + zlib.crc32(pickled).to_bytes(4)


def save(model: object, path: str | os.PathLike[str]) -> None:
    """Write a model as ``joblib.dump`` does, but whole or not at all, and with a checksum.

    Parameters
    ----------
    model : estimator or pipeline
    path : path-like
        A suffix such as ``.gz`` compresses the file.
    """
    joblib.dump(model, buffer := io.BytesIO())
    content = buffer.getvalue()
    content += _seal(content)
    if codec := _CODECS.get(Path(path).suffix):
        content = import_module(codec[1]).compress(content)
    with atomic_file(path) as file:
        file.write(content)


def load(path: str | os.PathLike[str], *, trusted: Trusted = False) -> Any:
    """Read a model written by `save` or ``joblib.dump``.

    Parameters
    ----------
    path : path-like
    trusted : bool or list of classes and functions, default=False
        By default only hmmkit's classes, scikit-learn's estimators and plain data are admitted,
        and anything else is refused before it runs. A list admits more; True admits everything.

    Returns
    -------
    estimator or pipeline

    Raises
    ------
    ValueError
        If the file is truncated or damaged, is not an hmmkit model, comes from a newer release or
        holds something that is not admitted.
    """
    with Path(path).open("rb") as file:
        head = file.peek()
        codec = next((name for first, name in _CODECS.values() if head.startswith(first)), None)
        if not (codec or head.startswith(pickle.PROTO)):
            problem = "is not an hmmkit model" if head else "is empty; it may be truncated"
            raise ValueError(f"{path} {problem}.")
        content = file.read()
    try:
        content = import_module(codec).decompress(content) if codec else content
        pickled, seal = content[: -len(_MARK) - 4], content[-len(_MARK) - 4 :]
        if seal.startswith(_MARK) and seal != _seal(pickled):
            raise ValueError("its checksum is wrong")
        unpickler = Unpickler(io.BytesIO(content), trusted)
        model = unpickler.load()
    except (RefusedError, NewerFormatError, ImportError) as error:
        raise ValueError(f"Cannot load {path}: {error}") from error
    except Exception as error:  # Broken bytes can raise nearly anything.
        raise ValueError(f"{path} is truncated or damaged: {error}.") from error
    if not (unpickler.found_model or unpickler.trust_all):
        raise ValueError(f"{path} is not an hmmkit model. It holds a {type(model).__name__}.")
    return model
