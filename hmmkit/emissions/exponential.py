"""Exponential families, whose log-likelihood is one matrix product and whose statistics another."""

from abc import abstractmethod

import numpy as np

from hmmkit.data.tables import refuse
from hmmkit.emissions.family import Family
from hmmkit.engine.arrays import Floats, Mask
from hmmkit.model import priors
from hmmkit.model.component import EMPTY, Extras, Statistics

_NEVER = -1e290  # Stands in for the logarithm of zero, which a count of zero must cancel.


def check_counts(X: Floats, family: object) -> None:
    """Refuse values that are negative or not whole."""
    rule = f"{type(family).__name__} takes whole numbers from 0 up"
    refuse(X, (X < 0) | (np.floor(X) < X), rule)


def check_spread(spreads: Floats, least: float, family: object) -> None:
    """Refuse columns so narrow that rounding errors would outweigh their log-densities."""
    if ((spreads > 0) & (spreads < least)).any():
        raise ValueError(
            f"X varies by less than {least:g} of its size, which {type(family).__name__} cannot "
            "resolve. Use Gaussian, which is the same distribution there."
        )


def narrowest(concentrations: Floats, limit: float) -> Mask:
    """Mark the states that reach a limit in a column in which another state does not."""
    reached = concentrations > limit / 2
    return np.asarray((reached & ~reached.all(axis=0)).any(axis=1))


class Exponential(Family):
    """Independent columns, each with the log-density Σ η t(x) - A + h(x).

    The hooks see columns as rows: arrays of shape (n_features, n_steps), without gaps.

    Attributes
    ----------
    prior_ : ndarray of shape (n_terms, 1 or n_states, n_features), or None
        A conjugate prior, as the sums of 1 and of each t(x) over imagined steps.
    """

    keeps: Extras = {"prior_": ()}
    prior_: Floats | None = None

    @abstractmethod
    def _sufficient(self, x: Floats) -> list[Floats]:
        """Give the sufficient statistics t(x)."""

    @abstractmethod
    def _natural(self) -> list[Floats]:
        """Give -A and then each η, all of shape (n_states, n_features)."""

    @abstractmethod
    def _estimate(self, *averages: Floats) -> dict[str, Floats]:
        """Give the most likely parameters by name, from the averages of t(x)."""

    def _log_base(self, x: Floats, seen: Floats) -> Floats | None:
        """Give h(x), summed over the features that are seen."""
        return None

    def _terms(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """Give 1 and t(x) as the rows of one matrix, zero where missing; and x, and where seen."""
        x = X.T.copy()
        gaps = np.isnan(x)
        x[gaps] = 1.0  # In every family's support.
        seen = 1.0 - gaps
        return np.concatenate([seen, *(term * seen for term in self._sufficient(x))]), x, seen

    def _set_defaults(self, X: Floats, n_states: int) -> None:
        terms = self._terms(np.vstack((X, np.ones(X.shape[1]))))[0]
        counts, *sums = np.tile(terms.sum(axis=1).reshape(-1, 1, X.shape[1]), (n_states, 1))
        for name, value in self._estimate(*(total / counts for total in sums)).items():
            setattr(self, name + "_", value)

    def log_likelihood(self, X: Floats) -> Floats:
        """Give each row's log-density in each state, over the values that it has."""
        terms, x, seen = self._terms(X)
        natural = np.hstack(self._natural())
        out: Floats = terms.T @ np.maximum(natural, _NEVER).T
        if (base := self._log_base(x, seen)) is not None:
            out += base[:, None]
        if natural.min() == -np.inf:
            out[out < _NEVER / 2] = -np.inf
        return out

    def statistics(self, X: Floats, weights: Floats) -> Statistics:
        """Give the weighted sums of 1 and of the sufficient statistics."""
        sums = self._terms(X)[0] @ weights
        return {"sums": sums.reshape(-1, X.shape[1], weights.shape[1]).mT}

    def solves_constraints(self) -> bool:
        """Tell whether all parameters are shared alike, so that the sums can be pooled."""
        groups = [self.ties_.get(parameter.name) for parameter in self.learns]
        alike = all(np.array_equal(each, groups[0]) for each in groups)  # type: ignore[arg-type]
        return alike and not (self.ties_ and self.held_)

    def _unless_held(self, name: str, values: Floats) -> Floats:
        held = self.held_.get(name)
        return values if held is None else np.where(np.isnan(held), values, held)

    def _imagined(self) -> Floats:
        """Give the prior's sums for each state, with states that share their values as one."""
        first = self.learns[0]
        n_states = len(getattr(self, first.attribute))
        sums = priors.for_states(np.swapaxes(self.prior_, 0, 1), n_states).swapaxes(0, 1)  # type: ignore[arg-type]
        return sums * priors.shares(self, first.name, n_states)[:, None]

    def _posterior(self, stats: Statistics) -> Floats:
        """Add the prior's sums to the data's, and pool those of states that share their values."""
        totals = stats["sums"] if self.prior_ is None else stats["sums"] + self._imagined()
        name = self.learns[0].name
        return np.array([self.pooled(name, each) for each in totals]) if self.ties_ else totals

    def log_prior(self) -> float:
        """Give the log-likelihood of the imagined steps, up to a constant."""
        if self.prior_ is None:
            return 0.0
        return float(np.vdot(np.maximum(self._natural(), _NEVER), self._imagined()))

    def update(self, stats: Statistics) -> None:
        """Set the parameters. Those of a state or column without any weight stay as they are."""
        totals = stats["sums"] if self.prior_ is None else stats["sums"] + self._imagined()
        counts, *sums = (self.pooled(self.learns[0].name, each) for each in totals)
        filled = counts > EMPTY
        averages = (np.where(filled, total, 1) / np.where(filled, counts, 1) for total in sums)
        for name, value in self._estimate(*averages).items():
            setattr(self, name + "_", np.where(filled, value, getattr(self, name + "_")))
