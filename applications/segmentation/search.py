"""The parts of words, which a search index should also hold."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from .arrays import Ints, to_codes
from .cutter import Cutter
from .dictionary import Entries
from .lexicon import LONGEST, facts_by_word
from .units import find_units

_REMEMBERED = 2**16  # Words whose parts are kept at hand


class Parts:
    """Finds the words inside longer words.

    Parameters
    ----------
    fine : Cutter
        Gives fine words, without the user's entries.
    entries : mapping
    """

    def __init__(self, fine: Cutter, entries: Entries) -> None:
        self._fine, self._entries = fine, entries
        self._spans = lru_cache(_REMEMBERED)(self._find_spans)

    def _find_spans(self, word: str) -> list[tuple[int, int]]:
        """Give the fine words in a word, and the known ones that share an edge with a fine one."""
        edges = [0, *self._fine.offsets(word)[:, 1].tolist()]
        starts = find_units(to_codes(word)).starts[1:].tolist()
        fine = set(pairwise(edges))
        spans = [
            (begin, end)
            for k, begin in enumerate(starts)
            for end in starts[k + 1 : k + 1 + LONGEST]
            # 华人 is in 中华/人民 only by chance.
            if 1 < end - begin < len(word) and (begin in edges or end in edges)
        ]
        parts = [word[begin:end] for begin, end in spans]
        known = facts_by_word(self._fine.lexicon, parts) > 0
        return [
            span
            for span, part, is_known in zip(spans, parts, known, strict=True)
            if self._entries.get(part, (is_known or span in fine,))[0] and not part.isspace()
        ]

    def add_to(self, words: list[str]) -> tuple[list[str], Ints]:
        """Put each word's parts before it, and give all with their offsets, of shape (n, 2)."""
        found, offsets, start = [], [], 0
        for word in words:
            for begin, end in *(self._spans(word) if len(word) > 2 else ()), (0, len(word)):
                found.append(word[begin:end])
                offsets.append((start + begin, start + end))
            start += len(word)
        return found, np.array(offsets, np.intp).reshape(-1, 2)
