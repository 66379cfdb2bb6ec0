"""A chain in continuous time, seen at irregular times."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hmmkit.chains import gaps, times
from hmmkit.chains.base import Chain
from hmmkit.chains.inputs import Values, WithInputs
from hmmkit.chains.markov import Markov, States
from hmmkit.chains.reachable import Reachable
from hmmkit.checks import check_amount, check_count, state_mask
from hmmkit.data.batch import INDEX
from hmmkit.data.tables import CellError, ColumnChoice, Table, encode_columns, listed, positions
from hmmkit.engine import stationary
from hmmkit.engine.arrays import Floats, Ints, Mask, dense
from hmmkit.engine.buffers import buffer
from hmmkit.model.component import Labels, Statistics
from hmmkit.model.linear import Scaling
from hmmkit.model.parameter import Parameter

_RATES = Parameter("rates", ("state", "state"), "positive")
_EFFECTS = Parameter("effects", ("state", "state", "input"))
_LARGEST_STEP = 2.0  # In the logarithm of a rate, beyond which a quadratic is a poor guide.
_LARGEST_EFFECT = 100.0  # In the same, so that no covariate makes a rate overflow.
MOST_STATES, MOST_RATES = 100, 1000  # A pass takes the square of their product.


class ContinuousTime(WithInputs):
    """States that jump at any moment, and rows that see them at irregular times.

    The move into a row has the probabilities ``expm(rates_ * gap)``, where the gap is the time
    since the row before. That earlier row's covariates hold throughout the gap.

    Parameters
    ----------
    column : name or position, optional
        The times: numbers, datetimes or timedeltas. By default they are the pandas index.
    base : Markov, optional
        Its `allowed` moves are the jumps that have a rate. Staying need not be listed, and a state
        without a jump is absorbing.
    exact : state or list of states, optional
        Absorbing states, such as death, whose first row is at the very time of entry. A row
        without an observation is in none of them.
    covariates : name, position or list of those, optional
        Columns in which the logarithm of each rate is linear. They are read as by `Covariates`.
    penalty : float, default=0
        The precision of a normal prior on each level's effect and each standardised slope.
    unit : str or timedelta, default="1D"
        The time that rates are per, if the times are not plain numbers.
    keep_columns : bool, default=False
        Whether the emission sees these columns too. It always sees the ones that it names.
    rates_init, effects_init : array, optional
        Starting values, shaped as the attributes. Zero rates stay zero, and the diagonal is
        not read.

    Attributes
    ----------
    rates_ : ndarray of shape (n_states, n_states)
        The generator: the rate of each jump, and on the diagonal minus the rate of leaving. It is
        that of the covariates' means, or of covariates at zero if `effects_init` is given.
    effects_ : ndarray of shape (n_states, n_states, n_inputs)
        With covariates, the log hazard ratio of each jump for one unit of each.
    durations_ : ndarray of shape (n_states,)
        The mean sojourn time, which is infinite in an absorbing state.
    transmat_ : ndarray of shape (n_states, n_states)
        The transitions over one unit of time.

    References
    ----------
    Kalbfleisch and Lawless (1985). The analysis of panel data under a Markov assumption.
    Jackson (2011). Multi-state models for panel data: the msm package for R.
    """

    keeps = {**WithInputs.keeps, "jumps_": ("state", "state"), "exact_": ("state",), "dated_": ()}
    lookback = 1
    rates_: Floats
    effects_: Floats
    jumps_: Mask
    exact_: Mask
    # Whether the fit's times were counted in `unit`; None for given values.
    dated_: bool | None = None

    def __init__(
        self,
        column: Hashable = None,
        base: Markov | None = None,
        *,
        exact: States = None,
        covariates: ColumnChoice = None,
        penalty: float = 0.0,
        unit: times.Duration = "1D",
        keep_columns: bool = False,
        rates_init: ArrayLike | None = None,
        effects_init: ArrayLike | None = None,
    ) -> None:
        self.column = column
        self.base = base
        self.exact = exact
        self.covariates = covariates
        self.penalty = penalty
        self.unit = unit
        self.keep_columns = keep_columns
        self.rates_init = rates_init
        self.effects_init = effects_init

    @property
    def learns(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """The rates, and the effects of any covariates."""
        return (_RATES,) if self.covariates is None else (_RATES, _EFFECTS)

    @property
    def columns(self) -> ColumnChoice:  # type: ignore[override]
        """The times, and then the covariates."""
        return [self.column, *listed(self._covariates())]

    @property
    def recorded_(self) -> Mask | None:  # type: ignore[override]
        """The `exact` states, whose entry would have been seen."""
        return self.exact_ if self.exact_.any() else None

    @property
    def durations_(self) -> Floats:
        """The mean sojourn times."""
        return np.asarray(self.durations_at({})[0])

    @property
    def transmat_(self) -> Floats:
        """The transitions over one unit of time."""
        return self.transmat_over(1)

    def rates_at(self, covariates: Values) -> Floats:
        """Give the generator at some values of the covariates.

        Parameters
        ----------
        covariates : DataFrame, dict, or array of shape (n_rows, n_covariates)
            In the user's units. A named column that is left out takes its mean.

        Returns
        -------
        ndarray of shape (n_rows, n_states, n_states)
        """
        return _with_diagonal(self._rates(self.inputs_at(covariates)))

    @np.errstate(divide="ignore")
    def durations_at(self, covariates: Values) -> Floats:
        """Give the mean sojourn times under `rates_at`, of shape (n_rows, n_states)."""
        return np.asarray(1 / self._rates(self.inputs_at(covariates)).sum(axis=2))

    def transmat_at(self, covariates: Values) -> Floats:
        """Give the transitions over one unit of time, in the shape of `rates_at`."""
        return self.transmat_over(1, covariates)

    def stationary_at(self, covariates: Values) -> Floats:
        """Give the long-run shares under `rates_at`, of shape (n_rows, n_states)."""
        return stationary(self._rates(self.inputs_at(covariates)), self.startprob_)

    def transmat_over(
        self, span: ArrayLike | times.Duration, covariates: Values | None = None
    ) -> Floats:
        """Give the probability of being in each state, a span of time after being in each.

        Parameters
        ----------
        span : number, timedelta, or array of those
        covariates : DataFrame, dict, or array of shape (n_rows, n_covariates), optional
            As for `rates_at`.

        Returns
        -------
        ndarray of shape (..., n_states, n_states)
            The leading axes are those of `span`, broadcast against any rows of `covariates`.
        """
        spans = times.in_units(span, self.unit)
        if not (np.isfinite(spans) & (spans >= 0)).all():
            raise ValueError(f"span must be finite and cannot be negative, but it is {span!r}.")
        inputs = self.centre_ if covariates is None else self.inputs_at(covariates)
        shape = np.broadcast_shapes(spans.shape, inputs.shape[:-1])
        rows = np.empty((*shape, 1 + len(self.centre_)))
        rows[..., 0], rows[..., 1:] = spans, inputs
        found = self.transitions(rows.reshape(-1, rows.shape[-1]))
        return found.reshape(*shape, *self.rates_.shape)

    def shares(self) -> Floats:
        """Give each state's share of the time in the long run; with covariates, of the rows."""
        return (
            np.asarray(self.stationary_at({})[0]) if self.covariates is None else super().shares()
        )

    def stays(self) -> Floats:
        """Give `durations_`."""
        return self.durations_

    def _covariates(self) -> ColumnChoice:
        return [] if self.covariates is None else self.covariates

    def positions(self, table: Table) -> list[int]:
        """Find the times and the covariates."""
        clock = [INDEX] if self.column is None else positions(table, self.column)
        if len(clock) != 1:
            raise ValueError(f"The times must be one column, not {self.column!r}.")
        return clock + positions(table, self._covariates())

    def survey(self, X: Table) -> Statistics:
        """Also find whether the times are plain numbers."""
        found = encode_columns(super().survey, X, [*range(1, X.shape[1])])
        return found | {"dated": int(times.read_times(X).dtype.kind in "mM")}

    def prepare(self, found: Statistics) -> None:
        """Also settle the kind of times, on the first batch of data."""
        times.check_unit(self.unit)
        super().prepare(found)
        if self.dated_ is None:
            self.dated_ = bool(found["dated"])

    def encode_steps(self, X: Table, ages: Ints) -> Floats:
        """Give the gap before each row, and the covariates at the beginning of that gap."""
        moments = times.read_times(X)
        if self.dated_ not in (None, moments.dtype.kind in "mM"):
            kind = "datetimes or timedeltas" if self.dated_ else "numbers"
            raise CellError(f"The times of the fit were {kind}, but X has {moments[0]}", 0, 0)
        inputs = encode_columns(self.encode, X, [*range(1, X.shape[1])])
        earlier = inputs.take(np.arange(len(ages)) - (ages > 0), axis=0)
        return np.column_stack((times.gaps_before(moments, ages, self.unit), earlier))

    def axis_labels(self, columns: pd.Index) -> dict[str, Labels]:
        """Label the effects by the covariates' names."""
        return {"input": self.input_labels(columns[1:])}

    def plain_chain(
        self,
        states: Sequence[Hashable],
        tied: bool,
        startprob: ArrayLike | None,
        transmat: ArrayLike | None,
    ) -> Markov:
        """Give a chain that ignores the times, and can make any move that the jumps add up to."""
        n, base = (
            check_count("For ContinuousTime, n_states", len(states), 1, MOST_STATES),
            self.plain_base(),
        )
        allowed, exact = base.allowed_moves(states), np.zeros(n, bool)
        if self.exact is not None and len(listed(self.exact)):
            exact = state_mask(self.exact, states, "exact")
        jumps = ~np.eye(n, dtype=bool) & (~exact[:, None] if allowed is None else allowed)
        for name, given in ("rates_init", self.rates_init), ("transmat_init", transmat):
            if given is not None:
                if np.shape(given) != (n, n):
                    raise ValueError(f"{name} must have the shape {(n, n)}, not {np.shape(given)}.")
                jumps &= dense(given) != 0
        if jumps[exact].any():
            raise ValueError("The states in exact must be absorbing, but base allows leaving one.")
        if tied and n > 1 and not jumps.any(axis=1).all():
            raise ValueError('start="stationary" cannot be combined with an absorbing state.')
        check_count("The number of rates", int(jumps.sum()), 0, MOST_RATES)
        plain = Reachable.of(base, jumps, states, tied, startprob)
        plain.exact_ = exact
        return plain

    def refined(self, plain: Markov, X: Floats | None) -> Chain:
        """Give a copy that starts from the chain of `plain_chain`, and has its jumps."""
        chain = self.twin()
        chain.jumps_, chain.exact_ = plain.jumps_, plain.exact_
        return Chain.refined(chain, plain, X)

    def initialize(self, transmat: Floats, X: Floats | None) -> None:
        """Start with rates at which the states are left as often as in the plain chain."""
        check_amount("penalty", self.penalty)
        if X is None and any(getattr(self, f"{p.name}_init") is None for p in self.learns):
            raise ValueError(
                "Give ContinuousTime its rates_init, and any covariates' effects_init."
            )
        if self.covariates is None and self.effects_init is not None:
            raise ValueError("effects_init needs covariates.")
        n_inputs = 0 if self.effects_init is None else np.size(self.effects_init) // transmat.size
        self.measure(None if X is None else X[:, 1:], n_inputs)
        if self.effects_init is not None:
            self.centre_ = np.zeros(len(self.centre_))
        self.effects_ = np.zeros((*transmat.shape, len(self.centre_)))
        self.rates_ = gaps.rough_rates(transmat, self.jumps_, np.ones(1) if X is None else X[:, 0])

    def implied(self) -> dict[str, Mask]:
        """Mark the diagonal and the jumps that are forbidden."""
        effects = np.broadcast_to(~self.jumps_[..., None], self.effects_.shape)
        return super().implied() | {"rates": ~self.jumps_, "effects": effects}

    def refresh(self) -> None:
        """Keep `rates_` a generator, and a stationary start so."""
        if self.ties_:
            raise ValueError("Each jump has its own rate and effects, so those cannot be shared.")
        self.rates_ = _with_diagonal(np.where(self.jumps_, self.rates_, 0))
        if self.tied_:
            self.startprob_ = stationary(self.rates_ * self.jumps_)

    def assign(self, name: str, values: ArrayLike) -> None:
        """Replace a parameter. New rates have the old ones' zeros."""
        if name == "transmat":
            raise AttributeError("ContinuousTime derives transmat_ from its rates_.")
        super().assign(name, values)

    def _centred(self, inputs: Floats) -> Floats:
        return np.where(np.isnan(inputs), 0, inputs - self.centre_)

    def _rates(self, inputs: Floats) -> Floats:
        """Give the rates for rows of covariates, with zeros on the diagonals."""
        effects = np.inner(self._centred(inputs), self.effects_)
        return self.rates_ * self.jumps_ * np.exp(effects.clip(-_LARGEST_EFFECT, _LARGEST_EFFECT))

    def _groups(self, X: Floats) -> list[gaps.Group]:
        return gaps.groups(
            X[:, 0], np.where(np.isnan(X[:, 1:]), self.centre_, X[:, 1:]), self.jumps_
        )

    def _matrices(self, X: Floats, exact: Mask) -> Floats:
        found, groups = buffer((len(X), *self.rates_.shape)), self._groups(X)
        for rows, inputs, spans in groups:
            part = gaps.weights(self._rates(inputs), spans, exact).reshape(-1, *found.shape[1:])
            if len(groups) == 1 and isinstance(rows, slice):
                return part
            found[rows] = part
        return found

    def transitions(self, X: Floats) -> Floats:  # type: ignore[override]
        """Give the probabilities over each row's gap."""
        return self._matrices(X, np.zeros_like(self.exact_))

    def weights(self, X: Floats) -> Floats:  # type: ignore[override]
        """Give the same, with the densities of entering the `exact` states."""
        return self._matrices(X, self.exact_)

    def start(self, X: Floats | None) -> Floats:
        """Give the first state's probabilities."""
        return self.startprob_ if X is None or not self.tied_ else stationary(self._rates(X[:, 1:]))

    @property
    def scaling(self) -> Scaling:
        """The standardisation and the penalty, for covariates that are centred already."""
        return Scaling(np.zeros(len(self.centre_)), self.scale_, self.penalty)

    def _coefficients(self) -> Floats:
        """Give each jump's log-rate and effects, as those of one generalised linear model."""
        return np.column_stack((np.log(self.rates_[self.jumps_]), self.effects_[self.jumps_]))[None]

    def _quadratic(self, inputs: Floats, curvatures: Floats, gradients: Floats) -> Statistics:
        """Turn derivatives by the log-rates at some covariates into those by the coefficients."""
        terms = self.scaling.inputs(self._centred(inputs))
        curvature = np.tensordot(curvatures[:, :, None] * terms.T[:, None, :, None], terms, (0, 1))
        return self.scaling.quadratic(self._coefficients(), curvature, (terms @ gradients).T)

    def statistics(self, X: Floats, moves: Floats) -> Statistics:
        """Give a quadratic with the exact gradient of the expected log-likelihood."""
        parts = []
        for rows, inputs, spans in self._groups(X):
            given = self._rates(inputs), spans, self.exact_, moves[rows], self.jumps_
            parts.append((inputs, gaps.curvature(*given), gaps.gradient(*given)))
        return self._quadratic(*map(np.concatenate, zip(*parts, strict=True)))

    def start_statistics(self, X: Floats, first: Floats) -> Statistics:
        """Give the same for stationary first states."""
        scores = gaps.scores(stationary, self._rates(X[:, 1:]), self.jumps_)
        weighted = scores * first[:, None]
        return self._quadratic(X[:, 1:], weighted @ scores.mT, weighted.sum(axis=2))

    def expected_gradient(self, X: Floats, moves: Floats) -> dict[str, Floats]:  # type: ignore[override]
        """Differentiate by the log-rates and the effects."""
        by_rate, by_effect = np.zeros(self.rates_.shape), np.zeros(self.effects_.shape)
        for rows, inputs, spans in self._groups(X):
            slopes = gaps.gradient(
                self._rates(inputs), spans, self.exact_, moves[rows], self.jumps_
            )
            by_rate[self.jumps_] += slopes.sum(axis=0)
            by_effect[self.jumps_] += slopes.T @ self._centred(inputs)
        return {"rates": by_rate, "effects": by_effect}

    def solves_constraints(self) -> bool:
        """Tell that it does, by a scoring step in the free values."""
        return True

    def update(self, stats: Statistics) -> None:
        """Take a bounded scoring step in the log-rates and the effects."""
        if not self.jumps_.any():
            return
        coefs, scaling = self._coefficients(), self.scaling
        # A rate on its way to zero has next to no curvature, and its step would dwarf the others'.
        brakes = np.abs(scaling.gradient(coefs, stats) / np.append(1, self.scale_)).ravel()
        braked = scaling.quadratic(coefs, np.diag(brakes / _LARGEST_STEP), np.zeros(coefs.shape))
        stats = {name: stats[name] + braked[name] for name in braked}
        free = np.ones(coefs.shape, bool)
        for name, part in ("rates", free[0, :, 0]), ("effects", free[0, :, 1:]):
            if name in self.held_:
                part[...] = np.isnan(self.held_[name][self.jumps_])
        index = np.where(free, free.cumsum().reshape(free.shape) - 1, -1)
        coefs = scaling.step(coefs, stats, index, True, _LARGEST_STEP)[0]
        self.rates_[self.jumps_], self.effects_[self.jumps_] = np.exp(coefs[:, 0]), coefs[:, 1:]

    def log_prior(self) -> float:
        """Give the log-density of the ridge."""
        return self.scaling.log_prior(self._coefficients())


def _with_diagonal(rates: Floats) -> Floats:
    return np.asarray(rates - rates.sum(axis=-1)[..., None] * np.eye(rates.shape[-1]))
