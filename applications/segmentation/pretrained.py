"""The file of the pretrained model: plain arrays, which open without scikit-learn."""

from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np

from .arrays import Array, to_codes, to_text
from .weights import Vocabulary, Weights


def write_pretrained(path: Path, model: Weights, seen: list[str]) -> None:
    """Store a model and the words of its corpus."""
    used = model.table.any(axis=1)  # Most rows are zero, and inflating them would slow the start.
    np.savez_compressed(
        path,
        used=used,
        table=model.table[used],
        grams=model.grams.spelling,
        gram_rows=np.diff(model.grams.values, prepend=np.int32(0)),
        words=model.lexicon.spelling,
        facts=model.lexicon.values.astype(np.uint16),
        seen=to_codes("\n".join(seen)),
    )


def _read(*names: str) -> list[Array]:
    with files(__package__).joinpath("pretrained.npz").open("rb") as file, np.load(file) as arrays:
        return [arrays[name] for name in names]


@cache
def pretrained_weights() -> Weights:
    """Load the model, once for all segmenters."""
    used, rows, grams, gram_rows, words, facts = _read(
        "used", "table", "grams", "gram_rows", "words", "facts"
    )
    table = np.zeros((len(used), rows.shape[1]), rows.dtype)
    table[used] = rows
    return Weights(table, Vocabulary(grams, np.cumsum(gram_rows)), Vocabulary(words, facts))


def pretrained_words() -> list[str]:
    """Load the words of the model's training corpus."""
    return to_text(*_read("seen")).split("\n")
