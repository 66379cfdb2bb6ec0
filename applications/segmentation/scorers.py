"""The scorers: ways to learn how well each pair of tags suits each step."""

from collections.abc import Callable
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator
from tqdm import trange

from hmmkit.saved import Saved

from . import generative, perceptron
from .arrays import Floats, Ints, Numbers
from .corpus import Corpus
from .features import feature_rows
from .tags import N_ARCS
from .weights import Vocabulary, Weights, index, index_grams, quantise

_DISCOUNT = 0.85


class Scorer(Saved, BaseEstimator):
    """The base of scorers. A plugin takes its settings in ``__init__`` and defines `learn`."""

    def learn(self, corpus: Corpus) -> Callable[[Ints], Numbers]:
        """Learn from tagged text.

        Parameters
        ----------
        corpus : Corpus

        Returns
        -------
        callable
            It takes symbols of shape (n_steps,) and returns finite additive scores of shape
            (n_steps, 8), for entering each step by the pairs BM, BE, MM, ME, EB, ES, SB and SS.
        """
        raise NotImplementedError(f"{type(self).__name__} must define learn(corpus).")


def _counted(corpus: Corpus, estimate: Callable[..., Floats], *settings: float) -> Weights:
    (grams, n_rows), no_words = index_grams(corpus.symbols), Vocabulary.of({})
    rows = feature_rows(corpus.symbols, index(grams, no_words)[0])
    return Weights(quantise(estimate(rows, corpus.tags, n_rows, *settings)), grams, no_words)


class PlainHMM(Scorer):
    """The textbook model: P(tag | previous tag) P(character | tag)."""

    def learn(self, corpus: Corpus) -> Weights:
        """Count tags and characters."""
        return _counted(corpus, generative.plain_table)


class ContextHMM(Scorer):
    """A generative model of P(character, tag | previous character, previous tag).

    Parameters
    ----------
    discount : float, default=0.85
        What Kneser-Ney smoothing takes from each count; above 0 and at most 1.
    """

    def __init__(self, discount: float = _DISCOUNT) -> None:
        self.discount = discount

    def learn(self, corpus: Corpus) -> Weights:
        """Count pairs of tagged characters."""
        if not 0 < self.discount <= 1:
            raise ValueError(f"discount is above 0 and at most 1, not {self.discount!r}.")
        return _counted(corpus, generative.context_table, self.discount)


class Perceptron(Scorer):
    """An averaged perceptron on characters and known words, mixed with `ContextHMM`.

    Parameters
    ----------
    epochs : int, default=12
        Passes over the corpus.
    margin : float, default=30
        By how many updates the right tag must win.
    dropout : float, default=0.2
        The share of features hidden in each pass.
    generative_weight : float, default=0.2
        The weight of `ContextHMM`'s log-probabilities; 0 leaves the perceptron alone.
    random_state : int or Generator, default=0
    verbose : bool, default=False
        Whether to show a progress bar.
    """

    def __init__(
        self,
        *,
        epochs: int = 12,
        margin: float = 30,
        dropout: float = 0.2,
        generative_weight: float = 0.2,
        random_state: int | np.random.Generator | None = 0,
        verbose: bool = False,
    ) -> None:
        self.epochs = epochs
        self.margin = margin
        self.dropout = dropout
        self.generative_weight = generative_weight
        self.random_state = random_state
        self.verbose = verbose

    def learn(self, corpus: Corpus) -> Weights:
        """Train on the corpus, with features from its words and from the word list."""
        if not (isinstance(self.epochs, Integral) and self.epochs > 0):
            raise ValueError(f"epochs is a whole number above 0, not {self.epochs!r}.")
        if not (self.margin > 0 and 0 <= self.dropout < 1 and self.generative_weight >= 0):
            raise ValueError(
                "margin is above 0, dropout from 0 to below 1, and generative_weight at least 0."
            )
        grams, n_rows = index_grams(corpus.symbols)
        rows, lexicon = perceptron.held_out_rows(corpus, grams)
        epochs = trange(self.epochs, desc="Training", unit="pass", disable=not self.verbose)
        rng = np.random.default_rng(self.random_state)
        start = np.zeros((n_rows, N_ARCS), np.float32)
        table = perceptron.train(corpus, rows, start, epochs, float(self.margin), self.dropout, rng)
        counted = generative.context_table(rows, corpus.tags, n_rows, _DISCOUNT)
        return Weights(quantise(table + self.generative_weight * counted), grams, lexicon)


SCORERS = {"perceptron": Perceptron, "context": ContextHMM, "hmm": PlainHMM}
