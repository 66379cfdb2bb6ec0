"""Cutting text of any length with a trained model. This imports no scikit-learn."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import numpy as np

from hmmkit.engine import kernel

from .arrays import Array, to_codes, to_text
from .coarse import coarsen
from .dictionary import LONGEST_ENTRY
from .lexicon import has_word_list
from .symbols import CLASSES, EDGE
from .tags import N_ARCS, E, best_tags
from .trie import EMPTY
from .units import find_units
from .weights import Weights, vocabulary

BLOCK = 2**13  # Characters decoded at once; their arrays fit the processor's cache.
LONGEST_WORD = 2**18
_MOST_THREADS = 3  # Making strings needs the GIL, so more would only wait.
_LOOKAHEAD = LONGEST_ENTRY + 24
_TEXT_BREAK, _WORD_BREAK = "\0", "\1"


class Cutter:
    """A model, a granularity and a user dictionary, ready to cut."""

    def __init__(
        self, model: Callable[[Array], Array], granularity: str, user_words: Sequence[str]
    ) -> None:
        if granularity not in ("coarse", "fine"):
            raise ValueError(f"granularity is 'coarse' or 'fine', not {granularity!r}.")
        self._model, self._is_plugin = model, not isinstance(model, Weights)
        self._user_words = vocabulary(user_words).trie if user_words else EMPTY
        self._lexicon = EMPTY  # Fine words need none.
        if granularity == "coarse":
            if not (isinstance(model, Weights) and has_word_list(model.lexicon.values)):
                raise ValueError("Coarse words need a perceptron trained with a word list.")
            self._lexicon = model.lexicon.trie

    def _decode(self, text: str) -> tuple[Array, Array]:
        """Give where each word ends, and whether a sentence ends there too."""
        symbols, starts, gaps = find_units(text, self._user_words)
        scores = self._model(symbols)
        if self._is_plugin:
            scores = np.ascontiguousarray(scores, float)
            if scores.shape != (len(symbols), N_ARCS) or not np.isfinite(scores).all():
                raise ValueError(f"A scorer must give {N_ARCS} finite scores for each step.")
        return _word_ends(scores, symbols, starts, gaps, CLASSES, self._lexicon)

    def stream(self, pieces: Iterable[str]) -> Iterator[tuple[str, Array]]:
        """Cut one text that arrives in pieces, in bounded memory.

        Yields consecutive stretches of it, each with the ends of its words.
        """
        text, begin, size = "", 0, BLOCK
        for piece in pieces:
            text, begin = text[begin:] + piece, 0
            while len(text) - begin > size:
                window = text[begin : begin + size]
                ends, final = self._decode(window)
                # Words near the end may change with what follows, so they are cut again. Starting
                # after a sentence loses no context.
                keep = int(np.searchsorted(ends, size - _LOOKAHEAD, side="right"))
                if not keep and size <= LONGEST_WORD:
                    size *= 2
                    continue
                if len(stops := np.flatnonzero(final[:keep])):
                    keep = stops[-1] + 1
                ends = ends[: keep or 1]
                yield window[: ends[-1]], ends
                begin, size = begin + int(ends[-1]), BLOCK
        if rest := text[begin:]:
            yield rest, self._decode(rest)[0]

    def cut(self, text: str) -> list[str]:
        """Give the words of a text."""
        if len(text) <= BLOCK:
            return split_at(text, self._decode(text)[0])
        return [word for part in self.stream([text]) for word in split_at(*part)]

    def offsets(self, text: str) -> Array:
        """Give the start and end of each word, of shape (n_words, 2)."""
        parts, done = [np.zeros(1, np.intp)], 0
        for stretch, ends in self.stream([text]):
            parts.append(ends + done)
            done += len(stretch)
        bounds = np.concatenate(parts)
        return np.column_stack([bounds[:-1], bounds[1:]])

    def cut_many(self, texts: Sequence[str], n_threads: int = 1) -> list[list[str]]:
        """Give the words of each text, decoding short ones together."""
        blocks = []
        begin = size = 0
        for end, text in enumerate(texts):
            size += len(text) + 1
            if size > BLOCK and end > begin:
                blocks.append(texts[begin:end])
                begin, size = end, len(text) + 1
        blocks.append(texts[begin:])
        n_threads = min(n_threads, _MOST_THREADS, len(blocks) // 2)
        if n_threads < 2 or self._is_plugin:
            return list(chain.from_iterable(map(self._cut_together, blocks)))
        with ThreadPoolExecutor(n_threads) as pool:
            return list(chain.from_iterable(pool.map(self._cut_together, blocks)))

    def _cut_together(self, texts: Sequence[str]) -> list[list[str]]:
        joined = _TEXT_BREAK.join(texts)
        if len(texts) < 2 or _WORD_BREAK in joined or joined.count(_TEXT_BREAK) >= len(texts):
            return [self.cut(text) for text in texts]
        marked = to_text(_mark(to_codes(joined), self._decode(joined)[0]))
        return [line.split(_WORD_BREAK) if line else [] for line in marked.split(_TEXT_BREAK)]


def split_at(text: str, ends: Array) -> list[str]:
    """Give the words that end at the given offsets."""
    if not text or _WORD_BREAK in text or _TEXT_BREAK in text:
        return [text[begin:end] for begin, end in pairwise([0, *ends.tolist()])]
    # One call of split makes strings several times faster than a slice for each.
    return to_text(_mark(to_codes(text), ends)).split(_WORD_BREAK)


@kernel
def _word_ends(
    scores: Array, symbols: Array, starts: Array, gaps: Array, classes: Array, lexicon: Array
) -> tuple[Array, Array]:
    tags = best_tags(scores, gaps)
    is_end = coarsen(tags, symbols, gaps, classes, lexicon) if len(lexicon) > 1 else tags >= E
    ends, final = np.empty(len(starts), np.intp), np.empty(len(starts), np.bool_)
    n = 0
    for t in range(1, len(starts) - 1):
        ends[n], final[n] = starts[t + 1], symbols[t] == EDGE
        n += is_end[t]
    return ends[:n], final[:n]


@kernel
def _mark(codes: Array, ends: Array) -> Array:
    """Put a word break after each word, except at the end and beside a text break."""
    breaks = np.zeros(len(codes), np.bool_)
    for end in ends[:-1]:
        breaks[end - 1] = codes[end - 1] != 0 and codes[end] != 0
    marked, n = np.empty(2 * len(codes), np.int32), 0
    for i, code in enumerate(codes):
        marked[n], marked[n + 1] = code, 1
        n += 1 + breaks[i]
    return marked[:n]
