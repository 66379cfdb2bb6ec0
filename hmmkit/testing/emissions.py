"""A check for the authors of emission plugins."""

import pickle
from contextlib import suppress
from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
from scipy.sparse import issparse
from scipy.special import logsumexp
from sklearn.base import clone

from hmmkit.data.sequences import Data, Sequences
from hmmkit.data.tables import Table, take
from hmmkit.emissions.base import Emission
from hmmkit.emissions.starting import begin, is_given
from hmmkit.engine.arrays import Floats, Sums, add
from hmmkit.model.component import Statistics, slots
from hmmkit.model.parameter import STATE
from hmmkit.testing.failures import doing, require

_MOST_HALVINGS = 12
_QUADRATIC = {"curvature", "pull"}


def check_emission(emission: Emission, X: Data, n_states: int = 3) -> None:
    """Check that an emission follows the protocol.

    This covers declarations, shapes, statistics that add up over chunks, any gradient, missing
    values, EM that never falls, sampling, cloning and pickling.

    Parameters
    ----------
    emission : Emission
    X : sequence or list of sequences
        Typical data, of a few hundred steps.
    n_states : int, default=3
        An emission with given values keeps its own number.

    Raises
    ------
    AssertionError
        With words that say what is wrong.
    """
    require(isinstance(emission, Emission), "An emission must subclass hmmkit.emissions.Emission.")
    with doing("clone, which needs __init__ to store each argument under its own name,"):
        plugin = clone(emission)
    rng, table = np.random.default_rng(0), Sequences(X).table()
    with doing("Starting with encode and initialize"):
        with suppress(ValueError):  # It has no values yet.
            n_states = (emission.n_states() if is_given(emission) else None) or n_states
        if (found := plugin.survey(table)) is not None:
            plugin.prepare(found)
        rows = plugin.encode(table)
        before = joblib.hash(rows)
        begin(plugin, rows, n_states, rng)
        if plugin.needs_labels:
            plugin.fit_labels(rows, rng.integers(n_states, size=rows.shape[0]), n_states, rng)
    _check_declarations(plugin)
    scores = _scores(plugin, rows, n_states, "After initialize")
    require(
        n_states == 1 or not np.allclose(scores, scores[:, :1]),
        "initialize makes all states the same, and EM can never tell them apart.",
    )
    weights = rng.dirichlet(np.ones(scores.shape[1]), size=len(scores))
    _check_chunks(plugin, rows, weights, n_states)
    _check_gradient(plugin, rows, weights)
    _check_missing(plugin, table, rows, weights, n_states)
    plugin = _check_em(plugin, rows, n_states)
    _check_copies(plugin, rows, n_states)
    _check_sample(plugin, table, n_states)
    require(joblib.hash(rows) == before, "The emission changes X in place.")


def _scores(plugin: Emission, rows: Table, n_states: int, when: str) -> Floats:
    with doing(f"{when}, log_likelihood"):
        scores = plugin.log_likelihood(rows)
    shape = rows.shape[0], n_states ** (1 + plugin.memory)
    require(
        isinstance(scores, np.ndarray) and scores.shape == shape,
        f"{when}, log_likelihood must give an array of shape {shape}, not {np.shape(scores)}.",
    )
    require((scores < np.inf).all(), f"{when}, log_likelihood gives NaN or +inf.")
    return scores


def _differing(a: Statistics, b: Statistics) -> list[str]:
    def same(x: Sums, y: Sums) -> bool:
        if isinstance(x, dict):
            return not _differing(x, y)
        scale = 1e-9 * np.abs(x).max(initial=0)
        return np.shape(x) == np.shape(y) and np.allclose(x, y, rtol=1e-7, atol=scale)

    # The numerical M-step suits its curvature to each chunk, which changes only EM's path.
    names = (a | b).keys() - _QUADRATIC
    return [
        name
        for name in sorted(names, key=str)
        if name not in a or name not in b or not same(a[name], b[name])
    ]


def _check_chunks(plugin: Emission, rows: Table, weights: Floats, n_states: int) -> None:
    n_steps = len(weights)
    parts = slice(0, 1), slice(1, n_steps // 3), slice(n_steps // 3, n_steps)
    whole = _scores(plugin, rows, n_states, "On all rows")
    pieces = np.vstack([_scores(plugin, take(rows, at), n_states, "On a few rows") for at in parts])
    require(np.allclose(whole, pieces), "A row's log_likelihood depends on the other rows.")
    with doing("statistics, or adding them up over chunks,"):
        stats, summed = plugin.statistics(rows, weights), None
        require(isinstance(stats, dict), "statistics must give a dict of arrays.")
        for at in parts:
            summed = add(summed, plugin.statistics(take(rows, at), weights[at]))
        wrong = _differing(stats, summed or {})
    require(not wrong, f"The statistics {wrong} do not add up over chunks. Use sums, not means.")


def _check_missing(
    plugin: Emission, table: Table, rows: Table, weights: Floats, n_states: int
) -> None:
    if issparse(table):
        return
    period = 4 * (1 + plugin.lookback)
    gaps = np.arange(len(weights)) % period == 1
    holed = pd.DataFrame(table).astype(object)
    holed.iloc[gaps] = np.nan
    with doing("Encoding missing rows"):
        plain = holed.to_numpy().reshape(np.shape(table))
        holes = plugin.encode(holed if isinstance(table, pd.DataFrame) else plain)
    scores = _scores(plugin, holes, n_states, "With missing rows")
    require(np.allclose(scores[gaps], 0), "log_likelihood must give zeros for a missing row.")
    # A missing row may also count as its own expected value, so the fits are compared at rest.
    fits = []
    for data, shares in ((holes, weights), (take(holes, ~gaps), weights[~gaps])):
        twin = deepcopy(plugin)
        with doing("With missing rows, statistics or update"):
            twin.maximize(twin.statistics(data, shares))
            first = _scores(twin, rows, n_states, "After an update with missing rows")
            for _ in range(60):
                twin = _updated(twin, data, shares)[0]
        fits.append((first, _scores(twin, rows, n_states, "After updates with missing rows")))
    heights = [np.vdot(weights[~gaps], np.maximum(last[~gaps], -1e3)) for _, last in fits]
    require(
        np.allclose(fits[0][0], fits[1][0])
        or abs(heights[0] - heights[1]) < 0.01 * np.sqrt(len(gaps)),
        "Missing rows change the fit. statistics must leave them out.",
    )


def _updated(plugin: Emission, rows: Table, weights: Floats) -> tuple[Emission, Statistics]:
    """Take an M-step. A numerical one may overshoot, and is then shortened as EM would do."""

    def height(emission: Emission) -> float:
        scores = np.where(weights > 0, emission.log_likelihood(rows), 0)
        return float(np.vdot(weights, scores)) + emission.log_prior()

    twin, stats = deepcopy(plugin), plugin.statistics(rows, weights)
    twin.maximize(deepcopy(stats))
    if not _takes_steps(stats):
        return twin, stats
    before = height(plugin)
    for _ in range(_MOST_HALVINGS):
        if height(twin) >= before:
            return twin, stats
        for slot, start in zip(slots(twin).values(), slots(plugin).values(), strict=True):
            slot.assign(
                start.values + slot.parameter.range.difference(slot.values, start.values) / 2
            )
    return plugin, stats


def _takes_steps(stats: Statistics) -> bool:
    """Tell whether statistics are of a quadratic approximation, in any part."""
    parts = (part for part in stats.values() if isinstance(part, dict))
    return stats.keys() >= _QUADRATIC or any(map(_takes_steps, parts))


def _check_gradient(plugin: Emission, rows: Table, weights: Floats) -> None:
    """Compare the `gradient` hook with finite differences."""
    with doing("gradient"):
        if plugin.gradient(rows) is None:
            return
        found = plugin.expected_gradient(rows, weights)
    plain = deepcopy(plugin)
    plain.gradient = lambda X: None  # type: ignore[method-assign]
    for name, expected in plain.expected_gradient(rows, weights).items():
        # A difference across a kink is wrong for a row or two.
        close = np.allclose(found[name], expected, 0.02, 0.02 * np.abs(expected).max(initial=0))
        require(close, f"gradient is not the derivative of log_likelihood by {name}.")


def _check_em(plugin: Emission, rows: Table, n_states: int) -> Emission:
    """Run EM for a mixture, which needs the same of an emission as an HMM does."""
    height = -np.inf
    for step in range(12):
        scores = _scores(plugin, rows, n_states, f"After {step} updates")
        totals = logsumexp(scores, axis=1, keepdims=True)
        require(np.isfinite(totals).all(), f"After {step} updates, no state can give some row.")
        before, height = height, totals.sum() + plugin.log_prior()
        require(
            height >= before - 1e-8 * (1 + abs(height)),
            f"EM is not monotone: update {step} lowered the log-likelihood from {before:.4f} to "
            f"{height:.4f}. update must maximise the weighted log_likelihood.",
        )
        with doing("update"):
            plugin, stats = _updated(plugin, rows, weights := np.exp(scores - totals))
    require(
        not stats
        or not np.array_equal(scores, plugin.log_likelihood(rows))
        or _responds(plugin, rows, weights),
        "update does not change the parameters.",
    )
    return plugin


def _check_declarations(plugin: Emission) -> None:
    """Check that `initialize` has set what the emission says that it `learns`."""
    for name, slot in slots(plugin).items():
        attribute, axes = slot.parameter.attribute, slot.parameter.axes
        require(hasattr(slot.owner, attribute), f"initialize must set {attribute}.")
        shape = slot.values.shape
        wanted = [
            slot.owner.n_states_ if a == STATE else n for a, n in zip(axes, shape, strict=False)
        ]
        require(
            len(shape) == len(axes) and list(shape) == wanted,
            f"{name} is declared with the axes {axes}, but has the shape {shape}.",
        )
    if type(plugin).update is Emission.update:
        require(plugin.learns, "Declare what the emission learns, or define statistics and update.")
        for parameter in plugin.learns:
            with doing("Checking the values that initialize sets"):
                parameter.check(np.asarray(getattr(plugin, parameter.attribute), float))


def _responds(plugin: Emission, rows: Table, weights: Floats) -> bool:
    twin = deepcopy(plugin)
    twin.update(twin.statistics(rows, np.random.default_rng(0).random(weights.shape)))
    return not np.array_equal(twin.log_likelihood(rows), plugin.log_likelihood(rows))


def _check_copies(plugin: Emission, rows: Table, n_states: int) -> None:
    scores = plugin.log_likelihood(rows)
    with doing("pickle"):
        try:
            twin = pickle.loads(pickle.dumps(plugin))
        except (pickle.PicklingError, AttributeError):
            if "<locals>" not in type(plugin).__qualname__:
                raise
            twin = deepcopy(plugin)  # A class defined in a function cannot be found by name.
            pickle.dumps(vars(plugin))
    require(
        np.array_equal(_scores(twin, rows, n_states, "After pickle"), scores),
        "The emission gives other log-likelihoods after pickle.",
    )


def _check_sample(plugin: Emission, table: Table, n_states: int) -> None:
    states = np.arange(20) % n_states
    with doing("sample"):
        try:
            drawn = plugin.sample(states, np.random.default_rng(0))
        except NotImplementedError:
            return
        require(len(drawn) == len(states), "sample must give one row for each state given.")
        scores = _scores(plugin, plugin.encode(drawn), n_states, "On its own samples")
    require(np.isfinite(scores[np.arange(20), states]).all(), "sample draws impossible values.")
