"""Words, with a guess for those that training never saw."""

import re
from typing import Self

import numpy as np
import pandas as pd

from hmmkit.alphabet import Alphabet, in_order
from hmmkit.data.tables import Table
from hmmkit.emissions.base import Emission
from hmmkit.emissions.categorical import Categorical, one_column
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.model.component import TINY, Labels, Statistics

_RARE = 20  # Unknown words behave like words seen at most this often.
_PARENT_WEIGHT = 4.0  # How many words' worth of trust an ending puts in its shorter ending.
_CASE_WEIGHT = 1.5  # The trust in a word's tags in another letter case, against its kind's.
_ADDRESS = re.compile(r"://|www\.|\w@\w")


def _shape(word: str) -> str:
    """Sum up a word's kinds of character in one character."""
    if _ADDRESS.search(word):
        return "@"
    if any(map(str.isdigit, word)):
        return "d" if any(map(str.isalpha, word)) else "0"
    if not any(map(str.isalpha, word)):
        return "."
    return "X" if word.isupper() else "T" if word[0].isupper() else "-" if "-" in word else "x"


class Words(Categorical):
    """Words for tagging text. An unknown word is judged by its shape and its ending.

    The guesses are learned from the rare words in labelled text. They also smooth known words, so
    that these can take a tag that they never had in training.

    Parameters
    ----------
    max_suffix : int, default=5
        The longest ending, in characters.
    smoothing : float, default=0.2
        The weight of the guess for a known word, in occurrences.

    Attributes
    ----------
    symbols_ : ndarray of shape (n_words,)
    probs_ : ndarray of shape (n_states, n_words + n_guesses)
        The probabilities of the words, and then of the kinds of unknown word and of other cases.
    """

    keeps = {**Categorical.keeps, "kinds_": (), "cased_": ()}
    symbols, probs_init, pseudocount = None, None, 0.0

    def __init__(self, max_suffix: int = 5, smoothing: float = 0.2) -> None:
        self.max_suffix = max_suffix
        self.smoothing = smoothing

    @classmethod
    def from_params(cls, *values: object, **settings: object) -> Self:
        """Refuse: the guesses come from text. Use `Categorical` for a table of known values."""
        raise NotImplementedError("Words is learned from text. Use Categorical.from_params.")

    def _kinds_of(self, word: str) -> list[str]:
        """List a word's shape and ever longer endings, each spelled backward after the shape."""
        spelled = _shape(word) + word.lower()[::-1][: self.max_suffix]
        return [spelled[:length] for length in range(len(spelled) + 1)]

    def prepare(self, found: Statistics) -> None:
        """Settle the known words and the kinds of unknown word, on the first batch of text."""
        if "alphabet_" in vars(self):
            return
        if strangers := [word for word in found if not isinstance(word, str)]:
            raise ValueError(f"Words takes strings, but X holds {strangers[0]!r}.")
        super().prepare(found)
        rare = (word for word, count in found.items() if count <= _RARE)
        self.kinds_ = Alphabet(in_order({"", *(k for word in rare for k in self._kinds_of(word))}))
        self.cased_ = Alphabet(in_order({word.lower() for word in found}))

    def _kind(self, word: str) -> int:
        numbers = self.kinds_.numbers
        return next(numbers[kind] for kind in reversed(self._kinds_of(word)) if kind in numbers)

    def encode(self, X: Table) -> Ints:
        """Give each word's number. Unknown words have that of their other case or their kind."""
        words = one_column(X, self)
        codes, n = self.alphabet_.encode(words), len(self.alphabet_)
        for step in np.flatnonzero(codes < 0).tolist():
            if isinstance(word := words[step], str):
                lower = self.cased_.numbers.get(word.lower())
                codes[step] = n + (self._kind(word) if lower is None else len(self.kinds_) + lower)
        return codes[:, None]

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Name the words, and then the guesses: by shape and ending, or by another case."""
        kinds = [f"(unknown {kind[:1]} -{kind[:0:-1]})" for kind in self.kinds_.symbols]
        cased = [f"({word} in another case)" for word in self.cased_.symbols]
        return {"symbol": [*self.alphabet_.symbols, *kinds, *cased]}

    def _n_codes(self) -> int:
        return len(self.alphabet_) + len(self.kinds_) + len(self.cased_)

    def fit_labels(self, X: Ints, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Learn the guesses, and keep them as the prior for the words' counts."""
        words = self.alphabet_.symbols.tolist()
        counts = self._count_labels(X, labels, n_states)
        known = counts[: len(words)]
        kinds = np.array([self._kind(word) for word in words])
        guesses, sizes = self._guesses(known, kinds)

        # A word known only in another letter case adds its tags there to the guess.
        folds = self.cased_.encode(np.array([word.lower() for word in words], dtype=object))
        folded = np.zeros((len(self.cased_), n_states))
        np.add.at(folded, folds, known)
        titled = guesses[[self._kind(word.title()) for word in self.cased_.symbols]]
        cased = titled + _CASE_WEIGHT * folded / (folded.sum(axis=1, keepdims=True) + 1)
        # Unknown words together are about as common as the words seen once.
        unknown = np.vstack((guesses * sizes[:, None], cased))
        unknown *= (1 + np.sum(known.sum(axis=1) == 1)) / unknown.sum()
        self.prior_ = np.vstack((self.smoothing * guesses[kinds], unknown)) + TINY
        self.maximize({"counts": counts})

    def _guesses(self, known: Floats, kinds: Ints) -> tuple[Floats, Floats]:
        """Give each kind's distribution of states, and the number of words that it is last for."""
        numbers, totals = self.kinds_.numbers, known.sum(axis=1, keepdims=True)
        votes = np.zeros((len(numbers), known.shape[1]))
        np.add.at(votes, kinds, known / np.sqrt(np.maximum(totals, 1)) * (totals <= _RARE))
        sizes = votes.sum(axis=1) + 0.1
        parents = np.array([numbers[kind[:-1]] for kind in self.kinds_.symbols])
        depths = np.array([len(kind) for kind in self.kinds_.symbols])
        levels = [np.flatnonzero(depths == depth) for depth in range(1, depths.max() + 1)]
        for level in reversed(levels):
            np.add.at(votes, parents[level], votes[level])
        guesses = (votes + 0.1) / (votes + 0.1).sum(axis=1, keepdims=True)
        for level in levels:
            pooled = votes[level] + _PARENT_WEIGHT * guesses[parents[level]]
            guesses[level] = pooled / pooled.sum(axis=1, keepdims=True)
        return guesses, sizes

    def as_given(self) -> Self:
        """Give a copy whose clones keep its values, since no argument can hold the guesses."""
        return Emission.as_given(self)
