"""The file of the pretrained model: plain arrays, which open without scikit-learn."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Ints, to_codes, to_text
from .trie import spell
from .weights import Vocabulary, Weights

SHIPPED = Path(__file__).with_name("pretrained.npz")


def write_pretrained(file: BinaryIO, models: Mapping[str, Weights], seen: list[str]) -> None:
    """Store a model for each granularity, and the words of the fine corpus."""
    lexicons = {name: model.lexicon.to_dict() for name, model in models.items()}
    words = sorted(set().union(*lexicons.values()))
    arrays: dict[str, ArrayLike] = {"words": spell(words), "seen": to_codes("\n".join(seen))}
    for name, model in models.items():
        used = model.table.any(axis=1)  # Inflating the rows of zeros would slow the start.
        arrays |= {
            f"{name}_used": used,
            f"{name}_table": model.table[used],
            f"{name}_grams": model.grams.spelling,
            f"{name}_gram_rows": np.diff(model.grams.values, prepend=np.int32(0)),
            f"{name}_facts": np.array([lexicons[name].get(word, 0) for word in words], np.uint16),
        }
    np.savez_compressed(file, allow_pickle=False, **arrays)


@cache
def _words(path: Path) -> Ints:
    return _read(path, "words")


def _read(path: Path, name: str) -> Ints:
    with np.load(path) as arrays:
        return np.asarray(arrays[name])


@cache
def pretrained_weights(granularity: str, path: Path = SHIPPED) -> Weights:
    """Load the model of coarse or of fine words, once for all segmenters."""
    used, rows, grams, gram_rows, facts = (
        _read(path, f"{granularity}_{part}")
        for part in ("used", "table", "grams", "gram_rows", "facts")
    )
    table = np.zeros((len(used), rows.shape[1]), rows.dtype)
    table[used] = rows
    gram_rows = np.cumsum(gram_rows, dtype=np.int32)
    return Weights(table, Vocabulary(grams, gram_rows), Vocabulary(_words(path), facts))


def pretrained_words() -> list[str]:
    """Load the words of the model's training corpus."""
    return to_text(_read(SHIPPED, "seen")).split("\n")
