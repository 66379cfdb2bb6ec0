"""Segmented sentences: reading them, and tagging them for a scorer."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..text import CHINESE, open_text
from .arrays import Ints, to_codes
from .tags import from_cuts
from .units import CUT, find_units

_CONLLU_ROW = re.compile(
    r"(?P<index>\d+)((?P<kind>[-.])(?P<last>\d+))?\t(?P<form>[^\t]*)(\t[^\t]*){7}\t(?P<notes>[^\t]*)"
)
_NO_SPACE = "SpaceAfter=No"


class Corpus(NamedTuple):
    """What a scorer learns from: all sentences end to end, with the symbol 0 around each.

    Attributes
    ----------
    symbols : ndarray of shape (n_steps,)
        Folded code points. Codes below 7 stand for sentence edges, numbers and the like.
    tags : ndarray of shape (n_steps,)
        0 to 3 for B, M, E and S.
    words : dict
        The segmenter's word list, in the form that the built-in scorers use.
    """

    symbols: Ints
    tags: Ints
    words: dict[str, int]


def read_corpus(path: str | os.PathLike[str], encoding: str | None = None) -> list[list[str]]:
    """Read segmented text: CoNLL-U, or a sentence a line with spaces between the words.

    Parameters
    ----------
    path : path-like
    encoding : str, optional
        By default it is detected.

    Returns
    -------
    list of lists of str
        Where CoNLL-U marks a space between two words, as in New York, " " stands between them.
    """
    with open_text(path, encoding, candidates=CHINESE) as file:
        lines = [line.rstrip("\n").strip("\ufeff\x1a") for line in file]
    is_conllu = any(_CONLLU_ROW.fullmatch(line.strip()) for line in lines[:1000])
    found = _conllu_sentences(lines, path) if is_conllu else map(str.split, lines)
    if not (sentences := [words for words in found if words]):
        raise ValueError(f"{path} holds no sentences.")
    return sentences


def _conllu_sentences(lines: list[str], path: object) -> Iterator[list[str]]:
    # A file that never says where a space is missing does not record its spacing at all.
    is_spaced = any(_NO_SPACE in line for line in lines)
    words: list[str] = []
    spaced, range_end = False, 0
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith("#"):
            continue
        if not (row := _CONLLU_ROW.fullmatch(line)):
            raise ValueError(f"Line {number} of {path} lacks the ten columns of CoNLL-U.")
        if row["kind"] == ".":  # An empty node is not in the text.
            continue
        index = int(row["index"])
        if index == 1 and not range_end:
            yield words
            words, spaced = [], False
        if spaced:
            words.append(" ")
        if row["kind"] or not range_end:  # A range gives the spacing of all its words.
            space_after = is_spaced and _NO_SPACE not in row["notes"]
        if row["kind"]:
            range_end = int(row["last"])
        else:
            words.append(row["form"])
            range_end *= index < range_end
        spaced = space_after and not range_end
    yield words


def as_sentences(sentences: Iterable[Iterable[str]]) -> list[list[str]]:
    """Check that there are lists of words, and drop empty words."""
    checked = []
    for sentence in sentences if isinstance(sentences, Iterable) else [sentences]:
        is_list = isinstance(sentence, Iterable) and not isinstance(sentence, str)
        words = list(sentence) if is_list else []
        if not is_list or not all(isinstance(word, str) for word in words):
            raise ValueError(
                "Each sentence is a list of words, such as ['我们', '学习'], "
                f"not {sentence!r:.40}. Split text at its spaces, or use read_corpus."
            )
        checked.append([word for word in words if word])
    if not any(checked):
        raise ValueError("The sentences hold no words.")
    return checked


def tag_sentences(sentences: list[list[str]]) -> tuple[Ints, Ints]:
    """Give the symbols and tags of sentences, which are read just as raw text will be."""
    words = list(chain.from_iterable([*sentence, "\0"] for sentence in sentences))[:-1]
    units = find_units(to_codes("".join(words)))
    cuts = np.isin(units.starts, np.cumsum([len(word) for word in words]))
    return units.symbols, from_cuts(cuts | (units.gaps == CUT))
