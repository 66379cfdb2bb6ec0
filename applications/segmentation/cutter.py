"""Cutting text of any length with a trained model. This imports no scikit-learn."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from hmmkit.engine import kernel

from .arrays import Flags, Ints, Numbers, Records, to_codes
from .coarse import coarsen
from .dictionary import FORCED, LONGEST_ENTRY, Entries
from .lexicon import OFTEN_SEEN, facts_by_word, has_word_list
from .matching import find_matches, force, index_words, unit_edges
from .strings import WordLists, split_at
from .symbols import CLASSES, EDGE, folding
from .tags import N_ARCS, best_bounds, typical_spread
from .units import Units, find_units, scan, tables
from .weighing import favour, part
from .weights import Weights, score

Model = Callable[[Ints], Numbers]

BLOCK = 2**12  # Characters decoded at once; their arrays fit the processor's cache.
LONGEST_WORD = 2**18
_MOST_THREADS = 3  # Making strings needs the GIL, so more would only wait.
_LOOKAHEAD = LONGEST_ENTRY + 24
_TEXT_BREAK = "\0"  # A word of its own, past which no feature looks

_best_bounds = kernel(best_bounds)


class Cutter:
    """A model and a user dictionary, ready to cut.

    Parameters
    ----------
    model : callable
    entries : mapping
        Each entry's frequency and tag.
    coarsened : bool
        Whether to join the model's words by its word list.
    """

    def __init__(self, model: Model, entries: Entries, *, coarsened: bool = False) -> None:
        self._model, self._weights = model, model if isinstance(model, Weights) else None
        if coarsened and not (self._weights and has_word_list(self._weights.lexicon.values)):
            raise ValueError("Coarse words need a perceptron trained with a word list.")
        self.entries, self._coarsened = entries, coarsened
        self.lexicon = self._weights.trie if self._weights else index_words([])
        self._tables: tuple[Ints, Ints, int, int, Ints, Ints, Records, Ints] | None = None
        self._forced: Records | None = None
        self._weighed: Records | None = None
        forced = [word for word, (frequency, _) in entries.items() if frequency == FORCED]
        if others := [word for word, (frequency, _) in entries.items() if frequency != FORCED]:
            self._frequencies = np.array([entries[word][0] for word in others], float)
            self._familiar, self._spread = self._find_familiar(others), typical_spread(self._scores)
            self._weighed = index_words(others)
        if forced:
            self._forced = index_words(forced)
        if self._weights and not (entries or coarsened):
            self._tables = *tables(), *self._weights.tables

    def _find_familiar(self, words: list[str]) -> Flags:
        """Tell which words the model has often seen, and keeps whole when they stand alone."""
        familiar = facts_by_word(self.lexicon, words) & OFTEN_SEEN == OFTEN_SEEN
        seen = np.flatnonzero(familiar)
        familiar[seen] = [len(cut) == 1 for cut in self.cut_many([words[k] for k in seen])]
        return familiar

    def _scores(self, symbols: Ints) -> Numbers:
        if self._weights:
            return self._weights(symbols)
        scores = np.ascontiguousarray(self._model(symbols), float)
        if scores.shape != (len(symbols), N_ARCS) or not np.isfinite(scores).all():
            raise ValueError(f"A scorer must give {N_ARCS} finite scores for each step.")
        return scores

    def _decode(self, text: str) -> Ints:
        """Give where each word ends."""
        if self._tables:
            return _plain_ends(to_codes(text), *self._tables)
        units = find_units(codes := to_codes(text))
        if self._forced is not None:
            units = force(codes, units, self._forced)
        scores = self._scores(units.symbols)
        bounds = self._bounds(scores, units)
        if self._weighed is not None:
            matches = find_matches(codes, unit_edges(units), self._weighed)
            bounds = self._weigh(matches, scores, units, bounds) if len(matches) else bounds
        return units.starts.take(bounds[1:])

    def _bounds(self, scores: Numbers, units: Units) -> Ints:
        bounds = _best_bounds(scores, units.gaps)
        if self._coarsened:
            return coarsen(bounds, units.symbols, units.gaps, CLASSES, self.lexicon)
        return bounds

    def _weigh(self, matches: Ints, scores: Numbers, units: Units, bounds: Ints) -> Ints:
        """Decode again, with the entries that suit their context and without unwanted words."""
        symbols, starts, gaps = units
        matches[:, :2] = starts.searchsorted(matches[:, :2], "right") - 1  # From offsets to steps
        evidence = matches, self._frequencies, self._familiar
        favour(*evidence, scores, self._spread, symbols, gaps, bounds, self.lexicon)
        bounds, unwanted = (
            self._bounds(scores, units),
            matches[self._frequencies[matches[:, 2]] == 0],
        )
        while len(unwanted) and part(unwanted, scores, gaps, bounds):
            bounds = self._bounds(scores, units)
        return bounds

    def stream(self, pieces: Iterable[str]) -> Iterator[tuple[str, Ints]]:
        """Cut one text that arrives in pieces, in bounded memory.

        Yields consecutive stretches of it, each with the ends of its words.
        """
        text, begin, size = "", 0, 2 * BLOCK
        for piece in pieces:
            text, begin = text[begin:] + piece, 0
            while len(text) - begin > size:
                window = text[begin : begin + size]
                ends = self._decode(window)
                # Words near the end may change with what follows, so they are cut again. Starting
                # after a sentence loses no context.
                keep = int(np.searchsorted(ends, size - _LOOKAHEAD, side="right"))
                if not keep and size <= LONGEST_WORD:
                    size *= 2
                    continue
                lasts = to_codes(window).take(ends[:keep] - 1)
                if len(stops := np.flatnonzero(folding().take(lasts) == EDGE)):
                    keep = stops[-1] + 1
                ends = ends[: keep or 1]
                yield window[: ends[-1]], ends
                begin, size = begin + int(ends[-1]), 2 * BLOCK
        if rest := text[begin:]:
            yield rest, self._decode(rest)

    def cut(self, text: str) -> list[str]:
        """Give the words of a text."""
        if len(text) <= 2 * BLOCK:
            return split_at(text, self._decode(text))
        lists = WordLists()
        for stretch, ends in self.stream([text]):
            lists.add(stretch, ends, np.array([0, len(ends)]))
        return list(chain.from_iterable(lists.take()))

    def offsets(self, text: str) -> Ints:
        """Give the start and end of each word, of shape (n_words, 2)."""
        parts, done = [np.zeros(1, np.intp)], 0
        for stretch, ends in self.stream([text]):
            parts.append(ends.astype(np.intp) + done)
            done += len(stretch)
        bounds = np.concatenate(parts)
        return np.column_stack([bounds[:-1], bounds[1:]])

    def cut_many(self, texts: Sequence[str], n_threads: int = 1) -> list[list[str]]:
        """Give the words of each text, decoding short ones together."""
        blocks = list(_blocks(texts))
        n_threads = min(n_threads, _MOST_THREADS, len(blocks) // 2) if self._weights else 1
        lists = WordLists()
        with ThreadPoolExecutor(max(n_threads, 1)) as threads:
            decoded = (threads.map if n_threads > 1 else map)(self._decode_together, blocks)
            for block, together in zip(blocks, decoded, strict=True):
                if together is None:
                    lists.append(self.cut(block[0]))
                else:
                    lists.add(*together, n_dropped=1)
        return lists.take()

    def _decode_together(self, texts: Sequence[str]) -> tuple[str, Ints, Ints] | None:
        """Give texts joined, the ends of the words, and how many words precede each text."""
        if len(texts[0]) > 2 * BLOCK:
            return None
        joined = _TEXT_BREAK.join(texts) + _TEXT_BREAK
        ends = self._decode(joined)
        breaks = np.cumsum(np.fromiter(map(len, texts), np.int32, len(texts)) + 1, dtype=np.int32)
        return joined, ends, np.append(0, ends.searchsorted(breaks, "right"))


@kernel
def _plain_ends(
    codes: Ints,
    program: Ints,
    masks: Ints,
    plain: int,
    mark: int,
    folded: Ints,
    classes: Ints,
    trie: Records,
    packed: Ints,
) -> Ints:
    """Cut without a dictionary in one call, since on a sentence each costs as much as its work."""
    symbols, starts, gaps = scan(codes, program, masks, plain, mark, folded)
    bounds = best_bounds(score(symbols, classes, trie, packed), gaps)
    for k in range(1, len(bounds)):
        bounds[k] = starts[np.uintp(bounds[k])]
    return bounds[1:]


def _blocks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Group texts into blocks. A longer text stands alone."""
    totals = np.cumsum(np.fromiter(map(len, texts), np.intp, len(texts)) + 1)
    begin = done = 0
    while begin < len(texts):
        end = max(int(totals.searchsorted(done + BLOCK)), begin + 1)
        yield texts[begin:end]
        begin, done = end, totals[end - 1]
