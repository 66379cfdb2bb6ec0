"""Sequences in a Dask bag. They stay on the workers; parameters and statistics travel."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, TypeAlias, cast

import numpy as np

from hmmkit.data.batch import Batch, merge
from hmmkit.data.sequences import Data, Sequences, Shaped, object_array
from hmmkit.engine.arrays import Sums, add
from hmmkit.learning import steps
from hmmkit.learning.data import misfit_limit, outlying_stretches
from hmmkit.model.component import Statistics
from hmmkit.model.model import Model

# Dask is an extra.
Bag: TypeAlias = Any
Delayed: TypeAlias = Any
OnSequences = Callable[[Data], Sums]

_FAN_IN = 16


def is_bag(X: Data) -> bool:
    """Tell whether `X` is a Dask bag, without importing Dask."""
    return type(X).__module__.startswith("dask.bag")


def _apply(function: OnSequences, partition: Iterable[Data]) -> Sums:
    """Call `function` on a partition's sequences, unless it has no steps."""
    items = object_array(list(partition))
    return function(items) if any(np.shape(item)[0] for item in items) else None


def _sum(results: list[Sums]) -> Sums:
    return reduce(add, results, None)


def _add_up(function: OnSequences, parts: list[Delayed]) -> Sums:
    """Sum `function` over delayed parts in a fixed tree, so that any cluster gives one answer."""
    from dask import delayed

    shared = delayed(function, traverse=False)
    results = [delayed(_call)(shared, part) for part in parts]
    while len(results) > _FAN_IN:
        results = [delayed(_sum)(results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
    if (total := delayed(_sum)(results).compute()) is None:
        raise ValueError("X is empty: the bag holds no observations.")
    return total


def _call(function: OnSequences, part: object) -> Sums:
    return None if part is None else function(part)


def add_up(function: OnSequences, bag: Bag) -> Sums:
    """Sum what `function` gives for the sequences of each partition."""
    return _add_up(partial(_apply, function), bag.to_delayed())


def _results(method: OnSequences, partition: Iterable[Data]) -> list[Shaped]:
    items = list(partition)
    results = _apply(method, items)
    return [np.empty(0) for _ in items] if results is None else list(results)


def for_each_partition(method: Callable[[Data], Shaped], bag: Bag) -> Bag:
    """Give a lazy bag of a method's result for each sequence."""
    return bag.map_partitions(partial(_results, method))


def _describe(model: Model, sequences: Sequences) -> Statistics:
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

    def __init__(self, model: Model, bag: Bag, weights: object, n_jobs: int | None) -> None:
        from dask import delayed, persist

        if weights is not None:
            raise ValueError("sequence_weight does not work with a Dask bag.")
        pooled = persist(*(delayed(_apply)(Sequences, part) for part in bag.to_delayed()))
        described = _add_up(partial(_describe, model), list(pooled))
        model.prepare(described["found"])
        self.first: Sequences = described["heads"][0]
        if len({tuple(head.frame().columns) for head in described["heads"]}) > 1:
            raise ValueError("The sequences in the bag must have the same columns, in one order.")
        self.n_steps, self.n_jobs = sum(described["sizes"]), n_jobs
        read = delayed(partial(_read, model.copy()), traverse=False)
        self.batches = list(persist(*(delayed(_call)(read, part) for part in pooled)))

    def sample(self, size: int, *, cut: bool = True) -> Batch:
        """Bring about `size` steps to this process, evenly from the partitions."""
        return merge(_add_up(partial(_sample, size / self.n_steps, cut), self.batches))

    def outliers(self, model: Model, sample: Batch) -> Batch | None:
        """Bring here some stretches that `model` explains much worse than any of `sample`."""
        found = _add_up(
            partial(outlying_stretches, model, misfit_limit(model, sample)), self.batches
        )
        return merge(found[:_FAN_IN]) if found else None

    def expect(self, model: Model) -> Statistics:
        """Run on each partition the E-step that runs locally."""
        return cast(
            Statistics, _add_up(partial(steps.expect, model, n_jobs=self.n_jobs), self.batches)
        )
