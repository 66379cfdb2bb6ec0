"""The scikit-learn estimator."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self, cast

from joblib import effective_n_jobs
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hmmkit.saved import Saved

from .arrays import Ints
from .corpus import Corpus, as_sentences, tag_sentences
from .cutter import Cutter, Model
from .dictionary import FORCED, Entries, Source, as_entry, by_word, read_dictionary
from .keywords import top_keywords
from .lexicon import listed_facts
from .metrics import Scores, word_scores
from .pretrained import pretrained_weights, pretrained_words
from .scorers import SCORERS, Scorer
from .search import Parts
from .tagging import WordTagger
from .tuning import fine_tune
from .weights import Weights

_DICTIONARIES = "word_list", "user_dict"


class Segmenter(Saved, BaseEstimator):
    """Cut Chinese text into words, by tagging its characters B, M, E or S.

    Parameters
    ----------
    scorer : {"perceptron", "context", "hmm"} or Scorer, default="perceptron"
        The names stand for `Perceptron`, `ContextHMM` and `PlainHMM`, from the most accurate down.
    word_list : path-like, open file or list, optional
        Words that the perceptron learns to weigh as evidence, in the format of `user_dict`.
    user_dict : path-like, open file, list or dict, optional
        Words that come out whole, except where they would break other words. A file has lines of
        ``word [frequency] [tag]``, and a list has words or tuples of those three. A word of
        frequency 0 is split.
    force : bool, default=False
        Whether the words of `user_dict` come out whole wherever they occur.
    granularity : {"fine", "coarse"}, default="fine"
        Fine words follow the corpus. Coarse ones also join dates, and neighbours that make a
        common word of `word_list`. This, `user_dict` and `force` apply without fitting again.
    n_jobs : int, optional
        Threads for `predict`. By default, large inputs use up to three cores.

    Attributes
    ----------
    model_ : callable
        What the scorer learnt.
    coarse_model_ : Weights or None
        The pretrained segmenter's second model, which learnt coarse words.
    vocabulary_ : list of str
        The words of the training corpus.
    """

    model_: Model
    coarse_model_: Weights | None

    def __init__(
        self,
        scorer: str | Scorer = "perceptron",
        *,
        word_list: Source | None = None,
        user_dict: Source | None = None,
        force: bool = False,
        granularity: str = "fine",
        n_jobs: int | None = None,
    ) -> None:
        self.scorer = scorer
        self.word_list = word_list
        self.user_dict = user_dict
        self.force = force
        self.granularity = granularity
        self.n_jobs = n_jobs

    @classmethod
    def pretrained(
        cls, granularity: str = "coarse", *, user_dict: Source | None = None, force: bool = False
    ) -> Self:
        """Load the model that ships with hmmkit, for simplified and traditional text.

        Parameters
        ----------
        granularity : {"coarse", "fine"}, default="coarse"
            Coarse gives 科学院 and 2000年; fine gives 科学/院 and 2000/年, as the treebank does.
        user_dict, force
            As in `Segmenter`.

        Returns
        -------
        Segmenter
        """
        segmenter = cls(user_dict=user_dict, force=force, granularity=granularity)
        segmenter.model_, segmenter.coarse_model_ = map(pretrained_weights, ("fine", "coarse"))
        segmenter.vocabulary_ = pretrained_words()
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
        self.coarse_model_, self.vocabulary_ = None, _distinct(sentences)
        self.__dict__.pop("_entries", None)
        return self._ready()

    def partial_fit(self, X: Iterable[Iterable[str]], y: None = None) -> Self:
        """Fine-tune on more sentences, such as a few hundred from your own field.

        Of the pretrained segmenter's two models, that of the present `granularity` changes. An
        unfitted segmenter learns as in `fit`.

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
        if not hasattr(self, "model_"):
            return self.fit(X)
        name, sentences = self._model_name(), as_sentences(X)
        if not isinstance(model := getattr(self, name), Weights):
            raise ValueError("Only the built-in scorers can be fine-tuned. Use fit.")
        setattr(self, name, fine_tune(model, *tag_sentences(sentences)))
        self.vocabulary_ = _distinct([self.vocabulary_, *sentences])
        return self._ready()

    def cut(self, text: str) -> list[str]:
        """Give the words of one text. Joined, they are the text again, white space included."""
        return self._cutter.cut(_checked(text))

    def cut_for_search(self, text: str) -> list[str]:
        """Give the words of one text, each after the shorter words that it holds."""
        words = self.cut(text)
        return self._parts.add_to(words)[0]

    def offsets(self, text: str, *, for_search: bool = False) -> Ints:
        """Give the start and end of each word, in characters.

        Parameters
        ----------
        text : str
        for_search : bool, default=False
            Whether to place the words of `cut_for_search` rather than those of `cut`.

        Returns
        -------
        ndarray of shape (n_words, 2)
        """
        if for_search:
            words = self.cut(text)
            return self._parts.add_to(words)[1]
        return self._cutter.offsets(_checked(text))

    def tag(self, text: str) -> list[tuple[str, str]]:
        """Give the words of one text, each with its universal part of speech, such as "NOUN".

        The tags come from the pretrained tagger, whichever model cuts the words, except where
        `user_dict` has one. White space gets "X".
        """
        words = self.cut(text)
        return list(zip(words, self._tagger.tag(words), strict=True))

    def keywords(
        self,
        text: str,
        n: int | None = 20,
        *,
        stop_words: Iterable[str] = (),
        idf: Mapping[str, float] | None = None,
    ) -> list[tuple[str, float]]:
        """Find the words that set a text apart, by TF-IDF.

        Single characters, numbers, dates, URLs and grammatical words are never keywords.

        Parameters
        ----------
        text : str
        n : int or None, default=20
            The most to give; None gives all.
        stop_words : list of str, optional
            More words to leave out.
        idf : dict, optional
            Inverse document frequencies from your own corpus. Those of other words are estimated
            from their frequencies in the pretrained word list.

        Returns
        -------
        list of (str, float)
            Words and their weights, the greatest first.
        """
        if isinstance(stop_words, str | os.PathLike):
            raise ValueError(f"stop_words is a list of words, not {stop_words!r:.40}.")
        return top_keywords(self.cut(text), n, self._entries, set(map(str.strip, stop_words)), idf)

    def add_word(
        self,
        word: str,
        frequency: float | None = None,
        tag: str | None = None,
        *,
        force: bool = False,
    ) -> Self:
        """Add an entry to the user dictionary, or replace one.

        `user_dict` becomes a dict of all the entries, so that a clone has them too.

        Parameters
        ----------
        word : str
        frequency : float, optional
            Of two entries that overlap and fit equally well, the more frequent wins.
        tag : str, optional
        force : bool, default=False
            Whether the word comes out whole wherever it occurs.

        Returns
        -------
        Segmenter
        """
        entries, entry = self._entries, as_entry(word, FORCED if force else frequency, tag)
        if not word:
            raise ValueError("A word cannot be empty.")
        entries[word] = entry.frequency, entry.tag or entries.get(word, (0, ""))[1]
        self.user_dict = entries
        self.__dict__["_entries"] = entries
        return self

    def remove_word(self, word: str) -> Self:
        """Split a word from now on, whether it came from the user dictionary or from the model."""
        return self.add_word(word, 0)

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

    def cutter(self) -> Cutter:
        """Give the object that cuts with the present settings, which can also stream a text."""
        return self._cutter

    @property
    def user_words_(self) -> list[str]:
        """The words of `user_dict`, except those of frequency 0."""
        return [word for word, (frequency, _) in self._entries.items() if frequency]

    @property
    def user_entries_(self) -> Entries:
        """Each entry's frequency, which is infinite if it is forced, and its tag or ""."""
        return {
            word: (FORCED if self.force and frequency else frequency, tag)
            for word, (frequency, tag) in self._entries.items()
        }

    @cached_property
    def _entries(self) -> Entries:
        return {} if self.user_dict is None else by_word(read_dictionary(self.user_dict))

    def _model_name(self) -> str:
        check_is_fitted(self, "model_", msg="Call fit first, or use Segmenter.pretrained().")
        if self.granularity not in ("coarse", "fine"):
            raise ValueError(f"granularity is 'coarse' or 'fine', not {self.granularity!r}.")
        return "coarse_model_" if self.granularity == "coarse" and self.coarse_model_ else "model_"

    @cached_property
    def _cutter(self) -> Cutter:
        model: Model = getattr(self, self._model_name())
        coarsened = self.granularity == "coarse" and not self.coarse_model_
        return Cutter(model, self.user_entries_, coarsened=coarsened)

    @cached_property
    def _parts(self) -> Parts:
        return Parts(Cutter(self._ready().model_, {}), self._entries)

    @cached_property
    def _tagger(self) -> WordTagger:
        return WordTagger(self._entries)

    def _ready(self) -> Self:
        """Build the cutter now, so that a bad setting is reported at once."""
        _ = self._cutter
        return self

    def __setattr__(self, name: str, value: object) -> None:
        if name in _DICTIONARIES and (isinstance(value, Iterator) or hasattr(value, "read")):
            # An open file can be read only once, may soon be closed, and cannot be saved or cloned.
            value = list(map(tuple, read_dictionary(cast(Source, value))))
        super().__setattr__(name, value)
        for cached in "_cutter", "_parts", "_tagger", *["_entries"] * (name == "user_dict"):
            self.__dict__.pop(cached, None)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        attributes = state["attributes"]
        if hasattr(self, "model_"):  # With its entries, a saved model needs no file.
            attributes["entries"] = dict(self._ready()._entries)
        for name in _DICTIONARIES:  # A Path differs between systems.
            if isinstance(attributes[name], os.PathLike):
                attributes[name] = os.fspath(attributes[name])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "entries" in self.__dict__:
            self.__dict__["_entries"] = self.__dict__.pop("entries")

    def migrate(self, attributes: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert format 1, in which every entry was forced and coarse words had no model."""
        attributes = attributes | {"force": attributes["user_dict"] is not None}
        if "model_" in attributes:
            entries = by_word(map(as_entry, attributes.pop("_user_words")))
            attributes |= {"entries": entries, "coarse_model_": None}
        return attributes

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise ValueError(f"A text is a str, not {text!r:.40}.")
    return text


def _joined(words: object) -> str:
    if isinstance(words, Iterable) and not isinstance(words, bytes):
        return "".join(map(_checked, words))
    return _checked(words)


def _distinct(sentences: list[list[str]]) -> list[str]:
    return sorted({word for sentence in sentences for word in sentence if not word.isspace()})
