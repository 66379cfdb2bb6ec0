"""Language-neutral features of raw tokens."""

import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property
from itertools import count
from numbers import Real
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from hmmkit.checks import check_count
from hmmkit.data.sequences import Data, Sequences
from hmmkit.engine.arrays import Array, Ints
from hmmkit.features.dicts import StepError
from hmmkit.features.strings import Strings, bounds_of, character_starts, utf8
from hmmkit.features.templates import Plan, Template, TokenTable
from hmmkit.persistence.format import Saved

Function = Callable[[str], str | float | None]

_EDGE = "<edge>"
_MOST = 20  # For affixes and the window
_WORD, _LOWER, _SHAPE = range(3)


class _Shapes(dict[int, str]):
    """A table for ``str.translate`` from characters to their classes, filled as they come."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category in ("Lo", "Lm"):  # Without case, the script is what tells words apart.
            shape = unicodedata.name(character, "L")[0]
        else:
            kinds = {"Lu": "X", "Lt": "X", "Ll": "x", "Mn": "x", "Mc": "x", "Nd": "d"}
            shape = kinds.get(category, character)
        self[code] = shape
        return shape


_SHAPES = _Shapes()


class TokenFeatures(Saved, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Describe each token by its spelling and its neighbours, for `CRFTagger`.

    The features are the word as written and in lower case, its prefixes and suffixes, its shape
    (``Xx-d`` for "Covid-19"), the same of its neighbours in less detail, and pairs of neighbours.
    Each is worked out once for a distinct word. Nothing is learned, so `fit` is optional.

    Parameters
    ----------
    prefixes, suffixes : int, default=5
        The length of the longest, in characters.
    window : int, default=2
        How many neighbours on each side are described.
    word_lists : dict, optional
        Named collections of words, such as ``{"city": ["Oslo", "Lima"]}``, matched in any case. A
        dict in place of a collection gives each word a class, such as its cluster.
    functions : dict or list of callables, optional
        Each takes a word and returns a string, a number, a bool or None. As with word lists, a
        token has its own result and those of its nearest neighbours.

    References
    ----------
    Ratnaparkhi (1996). A maximum entropy model for part-of-speech tagging. EMNLP.
    """

    def __init__(
        self,
        *,
        prefixes: int = 5,
        suffixes: int = 5,
        window: int = 2,
        word_lists: Mapping[str, Collection[str] | Mapping[str, str]] | None = None,
        functions: Mapping[str, Function] | Sequence[Function] | None = None,
    ) -> None:
        self.prefixes = prefixes
        self.suffixes = suffixes
        self.window = window
        self.word_lists = word_lists
        self.functions = functions

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def set_params(self, **params: object) -> Self:
        """Set constructor arguments."""
        self.__dict__.pop("_lookups", None)
        super().set_params(**params)
        return self

    def fit(self, X: Data, y: Data = None) -> Self:
        """Do nothing but read the word lists afresh."""
        return self.set_params()

    def transform(self, X: Data) -> TokenTable:
        """Give the features of a list of tokens, or of a list of such sentences.

        Returns
        -------
        sequence
            It reads as a dict for each token, nested as `X` is.
        """
        for name in ("prefixes", "suffixes", "window"):
            check_count(name, getattr(self, name), 0, _MOST)
        if isinstance(X, str):
            raise ValueError("X is a string. Pass a list of its tokens, such as X.split().")
        tokens = Sequences(X, check=False)
        codes, words = _distinct(tokens)
        lower = [*map(str.lower, words), _EDGE]
        extras: dict[str, tuple[Function, list[str]]]
        extras = {name: (found.get, lower[:-1]) for name, found in self._lookups.items()}
        extras |= {name: (function, words) for name, function in self._functions().items()}
        if len(extras) < len(self._lookups) + len(self._functions()):
            raise ValueError("A word list and a function cannot have the same name.")

        columns = [Strings.of([*words, _EDGE]), Strings.of(lower), _shapes(words)]
        columns += _affixes(columns[_LOWER], bounds_of(lower), self.prefixes, self.suffixes)
        plan = _plan(self.prefixes, self.suffixes, self.window, tuple(extras))
        amounts = []
        for name, (function, arguments) in extras.items():
            strings, values = _results(name, [*map(function, arguments), None], words)
            columns.append(strings)
            amounts.append(values)
        strings = _side_by_side(columns, Strings.of(plan.literals))
        weights = (strings.begins < strings.ends)[: len(lower) * len(columns)].view(np.int8)
        weights = weights.reshape(len(lower), -1)
        if any((values != 1).any() for values in amounts):
            weights = weights.astype(np.float32)
            weights[:, -len(amounts) :] *= np.transpose(amounts)
        return TokenTable(tokens, codes, strings, weights, plan)

    @cached_property
    def _lookups(self) -> dict[str, dict[str, str | float]]:
        """Each word list as a dict from words in lower case."""
        if not isinstance(lists := self.word_lists or {}, Mapping):
            raise TypeError('word_lists must be a dict, such as {"city": ["Oslo", "Lima"]}.')
        lookups: dict[str, dict[str, str | float]] = {}
        for name, words in lists.items():
            if isinstance(words, str) or not all(isinstance(word, str) for word in words):
                raise TypeError(f"The word list {name!r} must be a collection of strings.")
            if isinstance(words, Mapping):
                lookups[name] = {word.lower(): str(group) for word, group in words.items()}
            else:
                lookups[name] = dict.fromkeys(map(str.lower, words), True)
        return lookups

    def _functions(self) -> Mapping[str, Function]:
        if isinstance(given := self.functions or {}, Mapping):
            return given
        if callable(given):
            raise TypeError("functions must be a list or a dict of functions.")
        named: dict[str, Function] = {}
        for at, function in enumerate(given):
            name = getattr(function, "__name__", "function")
            named[f"{name}{at}" if name in named else name] = function
        return named


def _distinct(tokens: Sequences) -> tuple[Ints, list[str]]:
    """Give the number of each token, and the distinct words."""
    if tokens.n_columns != 1:
        raise ValueError(f"X must hold one token a step, but it has {tokens.n_columns} columns.")
    cells = np.asarray(tokens.table(), object).ravel()
    listed = cells.tolist()
    if not all(issubclass(kind, str) for kind in set(map(type, listed))):
        at = next(at for at, token in enumerate(listed) if not isinstance(token, str))
        problem = f"a token must be a string, not {listed[at]!r:.60}."
        raise StepError(problem, at).locate(tokens.offsets)
    firsts: dict[str, int] = {}  # Where each word first comes
    places = np.fromiter(map(firsts.setdefault, listed, count()), np.intp, len(listed))
    return (places == np.arange(len(listed))).cumsum()[places] - 1, list(firsts)


def _shapes(words: list[str]) -> Strings:
    """Give each word's classes of characters, with one for a run of the same."""
    joined, bounds = "".join(words), bounds_of(words)
    classes = np.frombuffer(joined.translate(_SHAPES).encode("utf-32-le", "surrogatepass"), "<u4")
    kept = np.ones(len(classes) + 1, bool)
    kept[1:-1] = classes[1:] != classes[:-1]
    kept[bounds] = True
    text = utf8(classes[kept[:-1]].tobytes().decode("utf-32-le", "surrogatepass") + _EDGE)
    cuts = np.append(character_starts(text)[kept.cumsum()[bounds] - 1], len(text))
    return Strings(text, cuts[:-1], cuts[1:])


def _affixes(words: Strings, bounds: Ints, n_prefixes: int, n_suffixes: int) -> list[Strings]:
    """Give the prefixes and then the suffixes, from the shortest up. The edge has none."""
    starts, (text, begins, ends) = character_starts(words.text), words
    lengths = np.append(np.diff(bounds[:-1]), 0)
    sizes = np.arange(1, max(n_prefixes, n_suffixes) + 1)[:, None]
    sizes = np.where(sizes <= lengths, sizes, 0)
    prefixes = [Strings(text, begins, cut) for cut in starts[bounds[:-1] + sizes[:n_prefixes]]]
    return prefixes + [Strings(text, cut, ends) for cut in starts[bounds[1:] - sizes[:n_suffixes]]]


def _results(name: str, results: list[object], words: list[str]) -> tuple[Strings, Array]:
    """Turn what a function gave for each word into the features' strings and values."""
    strings, values = [], np.ones(len(results), np.float32)
    for at, result in enumerate(results):
        if result is None or isinstance(result, str):
            strings.append(result or "")
        elif isinstance(result, Real | np.bool_) and abs(float(result)) < 1e18:
            strings.append("1" if result else "")
            values[at] = float(result) or 1
        else:
            raise TypeError(
                f"The function {name!r} gave {result!r:.60} for {words[at]!r}. It must give a "
                "string, a finite number, a bool or None."
            )
    return Strings.of(strings), values


def _side_by_side(columns: list[Strings], rest: Strings) -> Strings:
    """Put the strings in one text: those of `columns` word by word, and then the `rest`."""
    texts = {id(column.text): column.text for column in (*columns, rest)}
    firsts = dict(zip(texts, bounds_of(list(texts.values())).tolist(), strict=False))  # type: ignore[arg-type]
    shifts = np.array([firsts[id(column.text)] for column in columns])
    begins, ends = (
        np.append(
            np.array([c[side] for c in columns]).T + shifts, rest[side] + firsts[id(rest.text)]
        )
        for side in (1, 2)
    )
    return Strings(np.concatenate(list(texts.values())), begins, ends)


@cache
def _plan(n_prefixes: int, n_suffixes: int, window: int, extras: tuple[str, ...]) -> Plan:
    """Choose the templates."""
    names = ["word", "lower", "shape"]
    names += [f"prefix{n + 1}" for n in range(n_prefixes)]
    names += [f"suffix{n + 1}" for n in range(n_suffixes)]
    n_own, near = len(names), [distance for distance in (-1, 1) if window]
    described = [_SHAPE, *(names.index(n) for n in ("suffix3",) if n in names)]
    names += extras
    parts: list[tuple[tuple[int, int], ...]] = [((own, 0),) for own in range(len(names))]
    parts += [((_LOWER, at),) for at in range(-window, window + 1) if at]
    parts += [((own, at),) for own in (*described, *range(n_own, len(names))) for at in near]
    if window:
        parts += [((own, at), (own, at + 1)) for own in (_LOWER, _SHAPE) for at in (-1, 0)]
        parts += [((_SHAPE, -1), (_SHAPE, 0), (_SHAPE, 1))]

    def title(pieces: tuple[tuple[int, int], ...]) -> str:
        return " ".join(f"{names[own]}[{at:+}]" if at else names[own] for own, at in pieces)

    return Plan.of([Template(title(pieces), pieces) for pieces in parts])
