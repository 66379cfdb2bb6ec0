"""A generalised linear model in each state."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hmmkit.alphabet import count_symbols, in_order
from hmmkit.checks import check_amount, check_count
from hmmkit.data import design
from hmmkit.data.clustering import cluster, standardise
from hmmkit.data.sequences import as_array
from hmmkit.data.tables import (
    ColumnChoice,
    Table,
    as_floats,
    encode_columns,
    positions,
    refuse,
    select,
)
from hmmkit.emissions import starting
from hmmkit.emissions.base import Marginal
from hmmkit.emissions.blend import Choices
from hmmkit.emissions.conditional import LINES, Conditional
from hmmkit.emissions.exponential import narrowest
from hmmkit.emissions.family import shape_statistics, shape_step
from hmmkit.emissions.responses import RESPONSES, Response
from hmmkit.engine.arrays import Array, Floats, Ints, Mask
from hmmkit.model import constraints
from hmmkit.model.component import Labels, Statistics
from hmmkit.model.linear import Scaling, softmax, softmax_derivatives
from hmmkit.model.parameter import Parameter

_LARGEST_SHAPE = 1e8
_SHAPES = Parameter("shapes", ("state", "output"), "positive", limits=(1e-3, _LARGEST_SHAPE))
_LARGEST_STEP = 2.0  # In a standardised coefficient, beyond which a quadratic is a poor guide.
_MOST_SYMBOLS = 200  # The curvature grows with the square of the symbols times the inputs.
# A start is fitted to so many rows of each state, until its predictors change by so little.
_START_ROWS, _START_STEPS, _SETTLED = 1000, 20, 0.2
_BLUR = 0.1  # Clusters of bounded outcomes are separable, so a start mixes in the other rows.


class GLM(Conditional):
    """Each state has its own generalised linear model of some columns on others: the GLM-HMM.

    A row with a missing input counts as missing. A faint ridge keeps the coefficients finite where
    the inputs separate the outcomes.

    Parameters
    ----------
    family : {"bernoulli", "categorical", "binomial", "poisson", "negative_binomial", "gamma"}
        The first three have the logit for their link, and the others the logarithm.
    outputs : name, position or list of those, default=0
        Several are independent given the state and the inputs. "categorical" takes one column of
        any labels. "binomial" without `trials` takes two: the successes and the failures.
    inputs : name, position or list of those, optional
        By default, all other columns. Strings and pandas categoricals get an indicator for each
        level but the first.
    offset : name or position, optional
        A column that is added to the predictor, such as the logarithm of an exposure.
    trials : int, name, or list of one position, optional
        For "binomial": the number of trials, or the column that holds it.
    penalty : float, default=0
        The precision of a normal prior on each level's effect and each standardised slope. Every
        level then has an indicator, and a new level gets the average.
    symbols : list, optional
        For "categorical": the labels, the reference first. By default those in the data, sorted.
    intercepts_init, coefs_init, shapes_init : array, optional
        Starting values, shaped as the attributes; for one output, its axis may be left out.

    Attributes
    ----------
    intercepts_ : ndarray of shape (n_states, n_outputs)
    coefs_ : ndarray of shape (n_states, n_outputs, n_inputs)
        For "categorical" the outputs are the symbols, and the first has zeros.
    shapes_ : ndarray of shape (n_states, n_outputs)
        For "gamma", whose variance is ``mean**2 / shapes_``, and for "negative_binomial", whose
        variance is the mean more than that.
    symbols_ : ndarray of shape (n_symbols,)

    References
    ----------
    Bengio and Frasconi (1995). An input output HMM architecture.
    Ashwood et al. (2022). Mice alternate between discrete strategies during perceptual
    decision-making.
    """

    keeps = {"levels_": (), "n_outputs_": (), "symbols_": (), "centre_": (), "scale_": ()}
    intercepts_: Floats
    shapes_: Floats

    def __init__(
        self,
        family: str,
        outputs: ColumnChoice = 0,
        inputs: ColumnChoice = None,
        *,
        offset: ColumnChoice = None,
        trials: ColumnChoice = None,
        penalty: float = 0.0,
        symbols: Sequence[Hashable] | None = None,
        intercepts_init: ArrayLike | None = None,
        coefs_init: ArrayLike | None = None,
        shapes_init: ArrayLike | None = None,
    ) -> None:
        self.family = family
        self.outputs = outputs
        self.inputs = inputs
        self.offset = offset
        self.trials = trials
        self.penalty = penalty
        self.symbols = symbols
        self.intercepts_init = intercepts_init
        self.coefs_init = coefs_init
        self.shapes_init = shapes_init

    @classmethod
    def from_params(
        cls,
        family: str,
        intercepts: ArrayLike,
        coefs: ArrayLike,
        shapes: ArrayLike | None = None,
        **settings: object,
    ) -> Self:
        """Build from known values, and the constructor's other arguments by name."""
        given = {"intercepts_init": intercepts, "coefs_init": coefs, "shapes_init": shapes}
        glm = cls(family, **settings, **given)  # type: ignore[arg-type]
        glm._check_settings()
        if glm._response.has_shape and shapes is None:
            raise ValueError(f"GLM({family!r}) needs shapes as well.")
        n, p = glm.adopt_given().coefs_.shape[1:]
        glm.n_outputs_, glm.centre_, glm.scale_ = n, np.zeros(p), np.ones(p)
        if glm._symbolic:
            glm.symbols_ = as_array([*(range(n) if glm.symbols is None else glm.symbols)])
            if len(glm.symbols_) != n or n < 2:
                raise ValueError("intercepts and coefs need an entry for each of the symbols.")
        return glm

    @property
    def _response(self) -> Response:
        if self.family not in RESPONSES:
            hint = " For normal noise, use Regression." * (self.family in ("gaussian", "normal"))
            raise ValueError(f"family must be one of {[*RESPONSES]}, not {self.family!r}.{hint}")
        return RESPONSES[self.family]

    @property
    def _symbolic(self) -> bool:
        return self.family == "categorical"

    @property
    def _with_failures(self) -> bool:
        return self.family == "binomial" and self.trials is None

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        """Whether the outputs are counts."""
        return self._response.discrete

    @property
    def learns(self) -> tuple[Parameter, ...]:
        """The intercepts, the coefficients and perhaps the shapes."""
        return (*LINES, _SHAPES) if self._response.has_shape else LINES

    def implied(self) -> dict[str, Mask]:
        """Mark the reference symbol's values."""
        if not self._symbolic:
            return {}
        first = np.indices(self.intercepts_.shape)[1] == 0
        return {"intercepts": first, "coefs": first[:, :, None].repeat(len(self.centre_), axis=2)}

    def _check_settings(self) -> None:
        check_amount("penalty", self.penalty)
        takes = {
            "shapes_init": self._response.has_shape,
            "trials": self.family == "binomial",
            "symbols": self._symbolic,
            "offset": not self._symbolic,
        }
        for name, allowed in takes.items():
            if getattr(self, name) is not None and not allowed:
                raise ValueError(f"GLM({self.family!r}) takes no {name}.")

    def _other_columns(self) -> list[ColumnChoice]:
        trials = None if isinstance(self.trials, Integral) else self.trials
        return [column for column in (self.offset, trials) if column is not None]

    def _every_level(self) -> bool:
        return self.penalty > 0

    def survey(self, X: Table) -> Statistics:
        """Find the inputs' levels, and any symbols."""
        found, outputs = super().survey(X), self._columns(X)[0]
        if self._symbolic:
            found["symbols"] = count_symbols(np.asarray(select(X, outputs)).ravel())
        return found

    def prepare(self, found: Statistics) -> None:
        """Settle the levels and the symbols, on the first batch of data."""
        self._check_settings()
        if "coefs_" not in vars(self):
            super().prepare(found)
            if self._symbolic:
                symbols = in_order(found["symbols"]) if self.symbols is None else [*self.symbols]
                self.symbols_ = as_array(symbols)
                self.n_outputs_ = check_count(
                    "The number of symbols", len(symbols), 2, _MOST_SYMBOLS
                )
            self.n_outputs_ -= self._with_failures

    def encode(self, X: Table) -> Floats:
        """Give the outcomes, the offset, the trials and the inputs, as floats."""
        outputs, rest = self._columns(X)[0], np.tile([0.0, 1.0], (X.shape[0], 1))
        if self._with_failures and len(outputs) != 2:
            raise ValueError('GLM("binomial") needs trials=, or outputs=[successes, failures].')
        y = encode_columns(self._outcomes, X, outputs)
        if self.offset is not None:
            rest[:, :1] = encode_columns(as_floats, X, positions(X, self.offset))
        if self._with_failures:
            y, rest[:, 1] = y[:, :1], y.sum(axis=1)
        elif isinstance(self.trials, Integral):
            rest[:, 1] = check_count("trials", self.trials)
        elif self.trials is not None:
            rest[:, 1:] = encode_columns(self._outcomes, X, positions(X, self.trials))
        if self.trials is not None:
            rule = "There cannot be more successes than trials"
            encode_columns(lambda _: refuse(y, y > rest[:, 1:], rule), X, outputs)
        if y.shape[1] != self.n_outputs_:
            raise ValueError(f"X has {y.shape[1]} outputs, but coefs has {self.n_outputs_}.")
        return np.hstack((y, rest, self._design(X)))

    def _outcomes(self, table: Table) -> Floats:
        if not self._symbolic:
            self._response.check(y := as_floats(table))
            return y
        if table.shape[1] != 1:
            raise ValueError(f'GLM("categorical") takes one output, not {table.shape[1]}.')
        others = design.design_matrix(table, [self.symbols_.tolist()])
        return np.c_[1 - others.sum(axis=1), others]

    @property
    def _scaling(self) -> Scaling:
        return Scaling(self.centre_, self.scale_, self.penalty)

    @property
    def _lines(self) -> Floats:
        """The intercepts and then the coefficients: a model for each state, or for each output."""
        lines = np.concatenate((self.intercepts_[:, :, None], self.coefs_), axis=2)
        return lines if self._symbolic else lines.reshape(-1, 1, lines.shape[2])

    def _unpacked(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """Give the outcomes, the predictors and what else the response is given."""
        n, m, p = self.coefs_.shape
        eta = (self.coefs_.reshape(n * m, p) @ X[:, m + 2 :].T).reshape(n, m, len(X))
        eta += self.intercepts_[:, :, None]
        if self.offset is not None:
            eta += X[:, m]
        given = self.shapes_[:, :, None] if self._response.has_shape else X[:, m + 1].copy()
        return X[:, :m].T.copy(), eta, given

    def initialize(self, X: Floats, n_states: int, rng: np.random.Generator) -> None:
        """Start from clusters of one model's residuals, unless all values are given."""
        m, inputs = self.n_outputs_, X[:, self.n_outputs_ + 2 :]
        levels = self.levels_ or [None] * inputs.shape[1]
        indicators = design.are_indicators(levels, self._every_level())
        self.centre_, self.scale_ = design.centre_and_scale(inputs, indicators)
        self.intercepts_ = np.zeros((n_states, m))
        self.coefs_ = np.zeros((n_states, m, inputs.shape[1]))
        if self._response.has_shape:
            self.shapes_ = np.ones((n_states, m))
        if not starting.is_given(self):
            self.fit_labels(X, cluster(self.features(X), n_states, rng), n_states, rng)

    def features(self, X: Floats) -> Floats:
        """Give what tells such models apart: one model's residuals, alone and times the inputs."""
        constraints.release(one := self.twin())
        one.reorder(np.zeros(1, np.intp))
        one.fit_labels(X, np.zeros(len(X), np.intp), 1, np.random.default_rng(0))
        y, eta, given = one._unpacked(X)
        if self._response.bounded:
            residuals = self._response.derivatives(y, eta, given)[0][0] / np.maximum(given, 1)
        else:
            residuals = np.log(y + self.discrete / 2) - np.log(np.exp(eta[0]) + self.discrete / 2)
        inputs = self._scaling.inputs(X[:, len(y) + 2 :])[1:]
        return standardise(np.vstack((residuals, residuals[-1] * inputs)).T)

    def fit_labels(self, X: Floats, labels: Ints, n_states: int, rng: np.random.Generator) -> None:
        """Take Newton steps on some labelled rows of each state, from a model without slopes."""
        sizes = np.bincount(labels + 1)[labels + 1]
        rows = np.flatnonzero((labels >= 0) & (rng.random(len(labels)) < _START_ROWS / sizes))
        X, blur = X[rows], _BLUR / n_states * self._response.bounded
        weights = (np.eye(n_states) + blur + 1e-9).take(labels[rows], axis=0)
        self.intercepts_, self.coefs_ = (
            np.zeros(self.intercepts_.shape),
            np.zeros(self.coefs_.shape),
        )
        if not self._response.bounded:
            y, offsets, _ = self._unpacked(X)
            totals = _means(y + 0 * offsets, weights) + self.discrete / len(X) + 1e-300
            ratios = totals / (_means(np.exp(offsets) + 0 * y, weights) + 1e-300)
            self.intercepts_ = self.pooled("intercepts", np.log(ratios))
            self.intercepts_ /= self.pooled("intercepts", np.ones(ratios.shape))
        self.restore_held()
        for _ in range(_START_STEPS):
            before = self._scaling.standardised(self._lines)
            self._update_lines(self._line_statistics(X, weights, *self._unpacked(X)))
            if np.abs(self._scaling.standardised(self._lines) - before).max() < _SETTLED:
                break
        if self._response.has_shape:
            excess = _means(self._response.excess(*self._unpacked(X)[:2]), weights)
            excess = self.pooled("shapes", excess) / self.pooled("shapes", np.ones(excess.shape))
            self.shapes_ = 1 / excess.clip(0.02 if self.discrete else 1e-6, 20)
            self.restore_held()

    def log_likelihood(self, X: Floats) -> Floats:
        """Give the log-density of each row's outputs in each state, given its inputs."""
        scores = _without_gaps(self._response.log_density(*self._unpacked(X)))
        return (scores[:, 0] if scores.shape[1] == 1 else scores.sum(axis=1)).T

    def _line_statistics(
        self, X: Floats, weights: Floats, y: Floats, eta: Floats, given: Floats
    ) -> Statistics:
        inputs, shares = self._scaling.inputs(X[:, len(y) + 2 :]), weights.T.copy()[:, None]
        if self._symbolic:
            counts, probs = _without_gaps(shares * y + 0 * eta), _without_gaps(softmax(eta))
            found = [softmax_derivatives(*pair, inputs) for pair in zip(probs, counts, strict=True)]
            return self._scaling.quadratic(self._lines, *map(np.array, zip(*found, strict=True)))
        slopes, bends = self._response.derivatives(y, eta, given)
        if np.isnan(slopes.sum()):
            gaps = np.isnan(slopes)
            bends[gaps] = slopes[gaps] = 0
        slopes, bends = ((part * shares).reshape(-1, len(X)) for part in (slopes, bends))
        curvature = np.array([inputs * bend @ inputs.T for bend in bends])
        return self._scaling.quadratic(self._lines, curvature, slopes @ inputs.T)

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the quadratic that matches the weighted log-likelihood at the present values."""
        unpacked = self._unpacked(X)
        stats = {"lines": self._line_statistics(X, weights, *unpacked)}
        if self._response.has_shape:
            scores = _without_gaps(self._response.shape_scores(*unpacked)).transpose(2, 0, 1)
            stats["shapes"] = shape_statistics(weights[:, :, None], scores, self.shapes_)
        return stats

    def solves_constraints(self) -> bool:
        """Tell that it does, by a Newton step in the free values."""
        return True

    def _update_lines(self, stats: Statistics) -> None:
        lines, scaling = self._lines, self._scaling
        # Steep slopes, as on separable data, may grow in proportion.
        reach = np.abs(scaling.standardised(lines)[:, :, 1:]).max(initial=0) / 2 + _LARGEST_STEP
        index = self._line_index().reshape(lines.shape)
        lines = scaling.step(lines, stats, index, not (self.held_ or self.ties_), reach)
        lines = lines.reshape(*self.intercepts_.shape, -1)
        self.intercepts_, self.coefs_ = lines[:, :, 0].copy(), lines[:, :, 1:].copy()

    def update(self, stats: Statistics) -> None:
        """Take a bounded Newton step."""
        self._update_lines(stats["lines"])
        if self._response.has_shape:
            self.shapes_ = shape_step(self, _SHAPES, stats["shapes"])

    def expected_gradient(self, X: Floats, weights: Floats) -> dict[str, Floats]:
        """Differentiate by the intercepts, the coefficients and the shapes' logarithms."""
        stats = self.statistics(X, weights)
        slopes = self._scaling.gradient(self._lines, stats["lines"])
        slopes = slopes.reshape(*self.intercepts_.shape, -1)
        found = {"intercepts": slopes[:, :, 0], "coefs": slopes[:, :, 1:]}
        if shapes := stats.get("shapes"):
            found["shapes"] = shapes["pull"] - shapes["curvature"] * np.log(self.shapes_)
        return found

    def log_prior(self) -> float:
        """Give the log-density of the ridge."""
        return self._scaling.log_prior(self._lines)

    def collapsed(self, counts: Floats) -> Mask | bool:
        """Mark the states of a gamma response whose shape is on its way to the limit."""
        return not self.discrete and narrowest(self.shapes_, _LARGEST_SHAPE / 100)

    def fill(
        self, X: pd.DataFrame, states: Ints, ages: Ints, rng: np.random.Generator
    ) -> dict[Hashable, Array]:
        """Draw the outputs at each row's inputs; they are missing where an input is."""
        rows = self.encode(X if self._with_failures else self._blanked(X))
        labels, (_, eta, given) = self._output_labels(X), self._unpacked(rows)
        eta, given = (np.broadcast_to(a, eta.shape)[states, :, range(len(X))] for a in (eta, given))
        if self._with_failures and np.isnan(given).all():
            raise ValueError("The rows need successes and failures, whose sums are the trials.")
        known = ~np.isnan(eta + given).any(axis=1)
        if self._symbolic:
            drawn = self.symbols_[(eta + rng.gumbel(size=eta.shape)).argmax(axis=1), None][known]
        else:
            trials: Array = (
                given[known] if self._response.has_shape else given[known].astype(np.int64)
            )
            drawn = self._response.marginal(eta[known], trials).rvs(trials.shape, rng)
            drawn = np.c_[drawn, trials - drawn] if self._with_failures else drawn
        table = pd.DataFrame(drawn, np.flatnonzero(known)).reindex(range(len(X)))
        return {label: table[at].to_numpy() for at, label in enumerate(labels)}

    def marginals(self, X: pd.DataFrame) -> dict[Hashable, Marginal]:
        """Give each output's distribution at each row's inputs."""
        labels, (_, eta, given) = self._output_labels(X), self._unpacked(self.encode(X))
        if self._symbolic:
            return {labels[0]: Choices(pd.Index(self.symbols_), softmax(eta).transpose(2, 0, 1))}
        outputs = zip(
            labels,
            eta.T.swapaxes(0, 1),
            np.broadcast_to(given, eta.shape).T.swapaxes(0, 1),
            strict=False,
        )
        return {label: self._response.marginal(*values) for label, *values in outputs}

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Label the parameters by the outputs or the symbols, and by the inputs."""
        labels = super().axis_labels(columns)
        outputs = self.symbols_.tolist() if self._symbolic else labels.get("output", [])
        return labels | {"output": outputs[: self.n_outputs_]}


def _without_gaps(values: Floats) -> Floats:
    values[np.isnan(values)] = 0
    return values


def _means(values: Floats, weights: Floats) -> Floats:
    """Average the values of shape (n_states, n_outputs, n_steps) that are not missing."""
    seen = np.einsum("kmt,tk->km", values == values, weights)
    return np.einsum("kmt,tk->km", _without_gaps(values), weights) / (seen + 1e-300)
