"""A check for the authors of chain plugins."""

import pickle
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial

import joblib
import numpy as np
from sklearn.base import clone

from hmmkit import engine
from hmmkit.analysis.information import Likelihood
from hmmkit.chains.base import Chain
from hmmkit.data.batch import Batch, Encoded
from hmmkit.data.sequences import Data, Sequences
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats, dense
from hmmkit.learning import steps
from hmmkit.learning.em import Run
from hmmkit.model import trellis
from hmmkit.model.component import Statistics, slots
from hmmkit.model.model import Model
from hmmkit.testing.failures import doing, require

_OFFSETS = np.arange(0, 601, 150)  # Of the sequences, if the chain reads no columns.
_PASSES, _MOST_VALUES = 300, 60  # Of EM, and of the free values that are nudged one by one.


class _Scores(Emission):
    """Rows that are their own log-likelihoods, so that only the chain is on trial."""

    learns = ()

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        pass

    def log_likelihood(self, X: Floats) -> Floats:
        return X

    def expected_statistics(self, X: Floats, weights: Floats) -> Statistics:
        return {}

    def expected_gradient(self, X: Floats, weights: Floats) -> dict[str, Floats]:
        return {}

    def maximize(self, stats: Statistics) -> None:
        pass


def check_chain(chain: Chain, X: Data = None, n_states: int = 3) -> None:
    """Check that a chain follows the protocol.

    This covers the declared parameters, the shapes and sums of the probabilities, statistics that
    add up over chunks, gradients, EM that reaches an optimum, renumbering, cloning and pickling.

    Parameters
    ----------
    chain : Chain
    X : sequence or list of sequences, optional
        Typical data of a few hundred steps, if the chain reads columns. The others are not used.
    n_states : int, default=3

    Raises
    ------
    AssertionError
        With words that say what is wrong.
    """
    require(isinstance(chain, Chain), "A chain must subclass hmmkit.chains.Chain.")
    with doing("clone, which needs __init__ to store each argument under its own name,"):
        plugin = clone(chain)
    require(plugin.columns is None or X is not None, "This chain reads columns, so pass an X.")
    rng = np.random.default_rng(0)
    with doing("Reading X with encode"):
        batch = _read(plugin, X)
    before = joblib.hash(rows := batch.covariate_rows())
    with doing("initialize"):
        plain = plugin.plain_chain(range(n_states), False, None, None)
        plain.initialize(
            rng.uniform(1, 2, (n_states, n_states)) + 4 * n_states * np.eye(n_states), None
        )
        plugin = plugin.refined(plain, rows)
    _check_parameters(plugin, n_states, "After initialize")
    _check_probabilities(plugin, rows, "After initialize")
    model = Model(plugin, _Scores())
    batch.observations = _noisy_scores(model, batch, rng)
    _check_chunks(plugin, rows, rng)
    _check_gradient(model, batch)
    model = _check_em(model, batch)
    _check_parameters(model.chain, n_states, "After update")
    _check_probabilities(model.chain, rows, "After update")
    _check_copies(model, batch)
    require(joblib.hash(rows) == before, "The chain changes X in place.")


def _read(plugin: Chain, X: Data) -> Batch:
    if plugin.columns is None:
        return Batch(None, None, _OFFSETS)
    sequences = Sequences(X)
    encoded, everything = (
        Encoded(sequences, plugin, plugin.positions(sequences.rows)),
        slice(0, sequences.n_steps),
    )
    if (found := encoded.apply(plugin.survey, everything)) is not None:
        plugin.prepare(found)
    return Batch(None, encoded[everything], sequences.offsets)


def _noisy_scores(model: Model, batch: Batch, rng: np.random.Generator) -> Floats:
    """Draw states from the chain, and give log-likelihoods that mostly point to them."""
    start, moves = trellis.of_chain(model.chain, batch, predicting=True)
    path = engine.sample_states(start, moves, batch.n_steps, rng, batch.offsets)
    marks = np.eye(model.n_states)[
        path if model.chain.labels_ is None else model.chain.labels_[path]
    ]
    return np.asarray(3 * rng.normal(3 * marks))


def _check_parameters(plugin: Chain, n_states: int, when: str) -> None:
    for parameter in plugin.learns:
        name, axes = parameter.attribute, parameter.axes
        require(hasattr(plugin, name), f"{when}, {name} is declared but not set.")
        values = slots(plugin)[parameter.name].values
        sizes = [size for axis, size in zip(axes, values.shape, strict=False) if axis == "state"]
        require(
            values.ndim == len(axes) and set(sizes) <= {n_states},
            f"{when}, {name} has the shape {values.shape}, which does not match its axes {axes}.",
        )
        if parameter.name not in plugin.implied():
            with doing(f"{when}, the check of the domain"):
                parameter.check(values)


def _check_probabilities(plugin: Chain, rows: Floats | None, when: str) -> None:
    state, size = (
        joblib.hash(plugin),
        len(plugin.startprob_ if plugin.labels_ is None else plugin.labels_),
    )
    with doing(f"{when}, transitions or start"):
        moves = dense(plugin.transitions(rows))
        start = plugin.start(rows if plugin.start_varies() else None)
    shape = (size, size) if rows is None else (len(rows), size, size)
    require(moves.shape == shape, f"{when}, transitions gives {moves.shape}, and not {shape}.")
    for name, probs in ("transitions", moves), ("start", start):
        require((probs >= 0).all(), f"{when}, {name} gives negative values or NaN.")
        require(np.allclose(probs.sum(axis=-1), 1), f"{when}, the rows of {name} do not sum to 1.")
    require(joblib.hash(plugin) == state, "transitions changes the chain, which threads share.")
    if rows is not None:
        with doing(f"{when}, transitions on a few rows"):
            pieces = [plugin.transitions(part) for part in np.split(rows, [1, len(rows) // 3])]
        require(np.allclose(np.vstack(pieces), moves), "A row's transitions depend on other rows.")
    if plugin.labels_ is not None:
        require(
            plugin.collapse((moves > 0).astype(float)).max() <= 1,
            "A state of the engine can move to two that have the same label.",
        )


def _check_chunks(plugin: Chain, rows: Floats | None, rng: np.random.Generator) -> None:
    if rows is None:
        return
    with doing("statistics, or adding them up over chunks,"):
        moves, cut = plugin.weights(rows), len(rows) // 3
        moves = moves * rng.random(moves.shape)
        # The same rows twice, since a statistic that only steers a step may pool similar rows.
        once = plugin.statistics(rows[:cut], moves[:cut])
        twice = plugin.statistics(*(np.concatenate([part[:cut]] * 2) for part in (rows, moves)))
        wrong = [
            n
            for n in once
            if not np.allclose(2 * once[n], twice[n], 1e-3, 1e-3 * np.abs(twice[n]).max())
        ]
    require(not wrong, f"The statistics {wrong} do not add up over chunks. Use sums, not means.")


def _directions(likelihood: Likelihood) -> Floats:
    """Give a step in each of some free values, a thousandth of its size or of one."""
    numbers = np.concatenate([part.free_numbers() for part in likelihood.parts])
    return np.diag(1e-3 * np.where(numbers == 0, 1e-2, np.abs(numbers)))[:_MOST_VALUES]


def _check_gradient(model: Model, batch: Batch) -> None:
    with doing("expected_gradient"):
        steps.gradient(model, batch)
    likelihood = Likelihood(model.copy(), batch, 1)
    nudges = _directions(likelihood) / 100
    claimed = nudges @ likelihood.gradient(np.zeros(likelihood.size))
    found = [(likelihood.value(step) - likelihood.value(-step)) / 2 for step in nudges]
    require(
        np.allclose(claimed, found, 1e-2, 1e-8),
        "expected_gradient does not match the change in the log-likelihood.",
    )


def _check_em(model: Model, batch: Batch) -> Model:
    with doing("update"):
        steps.maximize(model.copy(), steps.expect(model, batch))
        run = Run(model, partial(steps.expect, batch=batch))
        run.run(_PASSES, 1e-6)
    likelihood = Likelihood(run.model.copy(), batch, 1)

    def height(step: Floats) -> float:
        with likelihood.moved(step):
            prior = likelihood.model.chain.log_prior()
        return likelihood.value(step) + prior

    nudges = _directions(likelihood)
    heights = [height(size * step) for step in nudges for size in (-100, -10, 10, 100)]
    gain = np.nanmax([*heights, -np.inf]) - height(np.zeros(likelihood.size))
    require(
        gain < 0.05,
        f"EM stops where a small step still gains {gain:.2f} nats. update must maximise the "
        "expected log-likelihood of the moves, plus any log_prior.",
    )
    return run.model


def _check_copies(model: Model, batch: Batch) -> None:
    def total(chain: Chain, data: Batch) -> float:
        return float(engine.log_likelihood(*Model(chain, model.emission).inputs(data)[:4]).sum())

    expected, order = total(model.chain, batch), np.roll(np.arange(model.n_states), 1)
    with doing("reorder"), suppress(NotImplementedError):
        (twin := model.chain.twin()).reorder(order)
        require(
            np.isclose(total(twin, replace(batch, observations=batch.rows()[:, order])), expected),
            "Renumbering the states changes the likelihood. Name each array that runs over the "
            "states in learns or keeps, or define reorder(order).",
        )
    with doing("pickle"):
        local = "<locals>" in type(twin).__qualname__  # Such a class cannot be found by name.
        pickled = pickle.dumps(vars(model.chain) if local else model.chain)
        twin = deepcopy(model.chain) if local else pickle.loads(pickled)
    require(total(twin, batch) == expected, "The chain gives other transitions after pickle.")
