"""Sequences in a Dask bag. They stay on the workers; parameters and statistics travel."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial, reduce, wraps
from typing import Any, TypeVar, cast

import numpy as np

from hmmkit.component import Statistics
from hmmkit.data.batch import Batch, merge
from hmmkit.data.sequences import Sequences, object_array
from hmmkit.engine.arrays import add
from hmmkit.learning.data import misfit_limit, odd_stretches
from hmmkit.model import Model

Method = TypeVar("Method", bound=Callable[..., Any])

_FAN_IN = 16


def is_bag(X: Any) -> bool:
    """Tell whether `X` is a Dask bag, without importing Dask."""
    return type(X).__module__.startswith("dask.bag")


def _apply(function: Callable[[Any], Any], partition: Any) -> Any:
    """Call `function` on a partition's sequences, unless it has no steps."""
    items = object_array(list(partition))
    return function(items) if any(np.shape(item)[0] for item in items) else None


def _sum(results: list[Any]) -> Any:
    return reduce(add, results, None)


def _add_up(function: Callable[[Any], Any], parts: list[Any]) -> Any:
    """Sum `function` over delayed parts in a fixed tree, so that any cluster gives one answer."""
    from dask import delayed

    shared = delayed(function, traverse=False)
    results = [delayed(_call)(shared, part) for part in parts]
    while len(results) > _FAN_IN:
        results = [delayed(_sum)(results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
    if (total := delayed(_sum)(results).compute()) is None:
        raise ValueError("X is empty: the bag holds no observations.")
    return total


def _call(function: Callable[[Any], Any], part: Any) -> Any:
    return None if part is None else function(part)


def add_up(function: Callable[[Any], Any], bag: Any) -> Any:
    """Sum what `function` gives for the sequences of each partition."""
    return _add_up(partial(_apply, function), bag.to_delayed())


def _results(method: Callable[[Any], Any], partition: Any) -> list[Any]:
    items = list(partition)
    results = _apply(method, items)
    return [np.empty(0) for _ in items] if results is None else list(results)


def on_bags(method: Method) -> Method:
    """Let a method that gives a result for each sequence take a bag, and give a lazy bag."""

    @wraps(method)
    def dispatch(self: Any, X: Any, **options: Any) -> Any:
        if not is_bag(X):
            return method(self, X, **options)
        return X.map_partitions(
            partial(_results, partial(getattr(deepcopy(self), method.__name__), **options))
        )

    return cast(Method, dispatch)


def _describe(model: Model, sequences: Sequences) -> dict[str, Any]:
    return {
        "found": model.survey(sequences),
        "sizes": [sequences.n_steps],
        "heads": [sequences.head()],
    }


def _read(model: Model, sequences: Sequences) -> Batch:
    return model.read(sequences).keep()


def _sample(share: float, cut: bool, batch: Batch) -> list[Batch]:
    return [merge([batch.sample(round(share * batch.n_steps), cut=cut)])]


class BagData:
    """A bag of sequences, read once on the workers by a model that has surveyed them."""

    def __init__(self, model: Model, bag: Any, weights: Any, n_jobs: int | None) -> None:
        from dask import delayed, persist

        if weights is not None:
            raise ValueError("sequence_weight does not work with a Dask bag.")
        pooled = persist(*(delayed(_apply)(Sequences, part) for part in bag.to_delayed()))
        described = _add_up(partial(_describe, model), list(pooled))
        if described["found"] is not None:
            model.emission.prepare(described["found"])
        self.first: Sequences = described["heads"][0]
        if len({tuple(head.frame().columns) for head in described["heads"]}) > 1:
            raise ValueError("The sequences in the bag must have the same columns, in one order.")
        model.read(self.first).rows()  # An emission may learn its layout from the first row.
        self.n_steps, self.n_jobs = sum(described["sizes"]), n_jobs
        read = delayed(partial(_read, model.copy()), traverse=False)
        self.batches = list(persist(*(delayed(_call)(read, part) for part in pooled)))

    def sample(self, size: int, *, cut: bool = True) -> Batch:
        """Bring about `size` steps to this process, evenly from the partitions."""
        return merge(_add_up(partial(_sample, size / self.n_steps, cut), self.batches))

    def oddities(self, model: Model, sample: Batch) -> Batch | None:
        """Bring here some stretches that `model` explains much worse than any of `sample`."""
        found = _add_up(partial(odd_stretches, model, misfit_limit(model, sample)), self.batches)
        return merge(found[:_FAN_IN]) if found else None

    def expect(self, model: Model) -> Statistics:
        """Run on each partition the E-step that runs locally."""
        return cast(Statistics, _add_up(partial(model.expect, n_jobs=self.n_jobs), self.batches))
