"""Telling one sequence from many when a step may itself be a list."""

from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
import pandas as pd

from hmmkit.data.sequences import Data, Sequences, object_array
from hmmkit.features.dicts import LISTS
from hmmkit.features.strings import bounds_of
from hmmkit.features.templates import TokenTable

_TEXT = str, bytes


def _is_list(item: object) -> bool:
    return isinstance(item, (*LISTS, pd.Series)) and getattr(item, "ndim", 1) == 1


def _names_features(step: Data) -> bool:
    if _is_list(step):
        return all(isinstance(name, _TEXT) for name in step)
    return isinstance(step, Mapping)


class Steps(Sequences):
    """Sequences whose steps may also be lists of strings, or come from `TokenFeatures`.

    A list of lists of strings is one sequence if `lists` says that steps are such lists.
    """

    def __init__(self, X: Data, lists: bool = False) -> None:
        X = list(X) if isinstance(X, Iterator) else X
        if isinstance(X, TokenTable):
            vars(self).update(vars(X.tokens), rows=X)
        elif not (_is_list(X) and all(type(part) is list or _is_list(part) for part in X)):
            super().__init__(X)
        elif _names_features(first := next(chain.from_iterable(X), ())):
            self._hold(X, list(chain.from_iterable(X)), many=True)
        elif lists and isinstance(first, _TEXT):
            self._hold(X, list(X), many=False)
        else:
            super().__init__(X)

    def _hold(self, X: Data, steps: list[object], many: bool) -> None:
        self.given, self.many, self.library, self.names = X, many, None, None
        self.rows, self.offsets = object_array(steps), bounds_of(X if many else [X])
        self.n_steps, self.n_columns = len(steps), 1


def are_named(sequences: Sequences) -> bool:
    """Tell whether steps are meant as sets of named features, and not as rows of a table."""
    if isinstance(rows := sequences.rows, TokenTable) or not sequences.n_steps:
        return True
    flat = isinstance(rows, np.ndarray) and rows.ndim == 1
    return flat and isinstance(rows[0], (Mapping, *LISTS, *_TEXT))
