"""The scikit-learn estimator."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hmmkit.saved import Saved

from .arrays import Array
from .corpus import Corpus, as_sentences, tag_sentences
from .cutter import Cutter
from .dictionary import Source, read_dictionary
from .lexicon import listed_facts
from .metrics import Scores, word_scores
from .pretrained import pretrained_weights, pretrained_words
from .scorers import SCORERS, Scorer


class Segmenter(Saved, BaseEstimator):
    """Cut Chinese text into words, by tagging its characters B, M, E or S.

    Parameters
    ----------
    scorer : {"perceptron", "context", "hmm"} or Scorer, default="perceptron"
        The names stand for `Perceptron`, `ContextHMM` and `PlainHMM`, from the most accurate down.
    word_list : path-like or list of str, optional
        Words that the perceptron learns to weigh as evidence, in the format of `user_dict`.
    user_dict : path-like or list of str, optional
        Words that always come out whole. A file has lines of ``word [frequency] [tag]``.
    granularity : {"fine", "coarse"}, default="fine"
        Fine words follow the corpus. Coarse ones also join dates, and neighbours that make a
        common word of `word_list`. This and `user_dict` can be changed without fitting again.
    n_jobs : int, optional
        Threads for `predict`. By default, large inputs use up to three cores.

    Attributes
    ----------
    model_ : callable
        What the scorer learnt.
    vocabulary_ : list of str
        The words of the training corpus.
    """

    def __init__(
        self,
        scorer: str | Scorer = "perceptron",
        *,
        word_list: Source | None = None,
        user_dict: Source | None = None,
        granularity: str = "fine",
        n_jobs: int | None = None,
    ) -> None:
        self.scorer = scorer
        self.word_list = word_list
        self.user_dict = user_dict
        self.granularity = granularity
        self.n_jobs = n_jobs

    @classmethod
    def pretrained(cls, granularity: str = "coarse", *, user_dict: Source | None = None) -> Self:
        """Load the model that ships with hmmkit, for simplified and traditional text.

        Parameters
        ----------
        granularity : {"coarse", "fine"}, default="coarse"
            Coarse gives 科学院 and 2000年; fine gives 科学/院 and 2000/年, as the treebank does.
        user_dict : path-like or list of str, optional

        Returns
        -------
        Segmenter
        """
        segmenter = cls(user_dict=user_dict, granularity=granularity)
        segmenter.model_, segmenter.vocabulary_ = pretrained_weights(), pretrained_words()
        return segmenter._ready()

    def fit(self, X: Iterable[Iterable[str]], y: None = None) -> Self:
        """Learn from sentences.

        Parameters
        ----------
        X : list of lists of str
            The words of each sentence.
        y : None
            Ignored.

        Returns
        -------
        Segmenter
        """
        scorer = self.scorer
        if isinstance(scorer, str) and scorer in SCORERS:
            scorer = SCORERS[scorer]()
        if not isinstance(scorer, Scorer):
            raise ValueError(f"scorer is a Scorer or one of {', '.join(SCORERS)}, not {scorer!r}.")
        sentences = as_sentences(X)
        listed = {} if self.word_list is None else listed_facts(read_dictionary(self.word_list))
        self.model_ = scorer.learn(Corpus(*tag_sentences(sentences), listed))
        self.vocabulary_ = sorted({word for sentence in sentences for word in sentence})
        self.__dict__.pop("_user_words", None)
        return self._ready()

    def cut(self, text: str) -> list[str]:
        """Give the words of one text. Joined, they are the text again, white space included."""
        return self._cutter.cut(_checked(text))

    def offsets(self, text: str) -> Array:
        """Give the start and end of each word as an array of shape (n_words, 2)."""
        return self._cutter.offsets(_checked(text))

    def predict(self, X: Iterable[str | Iterable[str]]) -> list[list[str]]:
        """Cut many texts, faster than one at a time.

        Parameters
        ----------
        X : list of str
            A list of words counts as their joined text, so that cross-validation can pass one.

        Returns
        -------
        list of lists of str
        """
        if isinstance(X, str | bytes) or not isinstance(X, Iterable) or hasattr(X, "columns"):
            raise ValueError("predict takes a list or one column of texts. For one text, use cut.")
        texts = [x if isinstance(x, str) else _joined(x) for x in X]
        return self._cutter.cut_many(texts, effective_n_jobs(self.n_jobs or -1))

    def evaluate(self, X: Iterable[Iterable[str]]) -> Scores:
        """Cut the joined words of each sentence, and give precision, recall and more."""
        sentences = as_sentences(X)
        return word_scores(sentences, self.predict(sentences), set(self.vocabulary_))

    def score(self, X: Iterable[Iterable[str]], y: None = None) -> float:
        """Give the word F1, from 0 to 1, on sentences that are lists of words."""
        return self.evaluate(X).f1

    @property
    def user_words_(self) -> list[str]:
        """The words of `user_dict`."""
        return list(self._user_words)

    @cached_property
    def _user_words(self) -> list[str]:
        """The user's words, which a saved model keeps so that it needs no file."""
        entries = [] if self.user_dict is None else read_dictionary(self.user_dict)
        return [entry.word for entry in entries]

    @cached_property
    def _cutter(self) -> Cutter:
        check_is_fitted(self, msg="Call fit first, or use Segmenter.pretrained().")
        return Cutter(self.model_, self.granularity, self._user_words)

    def _ready(self) -> Self:
        """Build the cutter now, so that a bad setting is reported at once."""
        _ = self._cutter
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "user_dict" and (isinstance(value, Iterator) or hasattr(value, "read")):
            # An open file can be read only once, may soon be closed, and cannot be saved or cloned.
            value = [entry.word for entry in read_dictionary(value)]
        super().__setattr__(name, value)
        self.__dict__.pop("_cutter", None)
        if name == "user_dict":
            self.__dict__.pop("_user_words", None)

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "model_"):
            self._ready()
        state = super().__getstate__()
        attributes = state["attributes"]
        if hasattr(self, "model_"):
            attributes["_user_words"] = self._user_words
        for name in ("word_list", "user_dict"):  # A Path is not plain data.
            if isinstance(attributes[name], os.PathLike):
                attributes[name] = os.fspath(attributes[name])
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise ValueError(f"A text is a str, not {text!r:.40}.")
    return text


def _joined(words: Any) -> str:
    is_list = isinstance(words, Iterable) and not isinstance(words, bytes)
    return "".join(map(_checked, words if is_list else [words]))
