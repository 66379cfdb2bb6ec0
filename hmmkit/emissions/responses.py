"""The responses of generalised linear models, as functions of the linear predictor.

A predictor has the shape (n_states, n_outputs, n_steps) and the outcomes (n_outputs, n_steps). A
response may have one more `given`: each step's trials, or each state's and output's shape. NaN
passes through.

References
----------
McCullagh and Nelder (1989). Generalized Linear Models, chapters 2, 4, 6 and 8.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import stats
from scipy.special import betaln, digamma, expit, gammaln

from hmmkit.data.tables import refuse
from hmmkit.emissions.base import Marginal
from hmmkit.engine.arrays import Floats
from hmmkit.model.linear import softmax
from hmmkit.special import log_factorial

_FARTHEST = 200.0  # Of a predictor, so that its exponential can be squared.


def _exp(eta: Floats) -> Floats:
    found = eta.clip(-_FARTHEST, _FARTHEST)
    return np.exp(found, out=found)


class Response(ABC):
    """A distribution with its link. The default is one of counts, with the logarithm."""

    discrete, bounded, has_shape = True, False, False

    def check(self, y: Floats) -> None:
        """Refuse outcomes, of shape (n_steps, n_outputs), that are outside the support."""
        refuse(y, (y < 0) | (np.floor(y) < y), "This GLM takes whole numbers from 0 up")

    @abstractmethod
    def log_density(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        """Give the log-density of each outcome."""

    @abstractmethod
    def derivatives(self, y: Floats, eta: Floats, given: Floats) -> tuple[Floats, Floats]:
        """Give the log-density's slope by the predictor, and its curvature, which is positive."""

    @abstractmethod
    def marginal(self, eta: Floats, given: Floats) -> Marginal:
        """Give the frozen scipy distribution."""

    def shape_scores(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        """Give the log-density's slope by the logarithm of the shape, if it has one."""
        raise NotImplementedError

    def excess(self, y: Floats, eta: Floats) -> Floats:
        """Give values whose average estimates one over the shape, if it has one."""
        return (y / _exp(eta) - 1) ** 2 - self.discrete / _exp(eta)


class _Bernoulli(Response):
    bounded = True

    def check(self, y: Floats) -> None:
        rule = 'GLM("bernoulli") takes only 0 and 1, and GLM("categorical") any labels'
        refuse(y, np.abs(y * (1 - y)) > 0, rule)

    def log_density(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        against = eta * (1 - 2 * y)
        found = np.log1p(odds := _exp(against), out=odds)
        return np.negative(np.maximum(found, against, out=found), out=found)

    def derivatives(self, y: Floats, eta: Floats, given: Floats) -> tuple[Floats, Floats]:
        odds = _exp(eta)
        failure = 1 / (1 + odds)
        odds *= failure
        return y - given * odds, given * odds * failure

    def marginal(self, eta: Floats, given: Floats) -> Marginal:
        return stats.binom(given, expit(eta))


class _Binomial(_Bernoulli):
    check = Response.check

    def log_density(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        ways = -betaln(y + 1, given - y + 1) - np.log1p(given)
        return ways + y * eta - given * np.maximum(np.log1p(_exp(eta)), eta)


class _Categorical(Response):
    """The outputs are the symbols, and the outcomes their indicators."""

    bounded = True

    def log_density(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        eta = eta - eta.max(axis=1, keepdims=True)
        return y * (eta - np.log(_exp(eta).sum(axis=1, keepdims=True)))

    def derivatives(self, y: Floats, eta: Floats, given: Floats) -> tuple[Floats, Floats]:
        probs = softmax(eta.copy())
        return y - probs, probs * (1 - probs)

    def marginal(self, eta: Floats, given: Floats) -> Marginal:
        raise NotImplementedError("Symbols have no scipy distribution.")


class _Poisson(Response):
    def log_density(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        return y * np.minimum(eta, _FARTHEST) - _exp(eta) - log_factorial(y)

    def derivatives(self, y: Floats, eta: Floats, given: Floats) -> tuple[Floats, Floats]:
        return y - (mean := _exp(eta)), mean

    def marginal(self, eta: Floats, given: Floats) -> Marginal:
        return stats.poisson(_exp(eta))


class _NegativeBinomial(Response):
    has_shape = True

    def log_density(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        mean, (values, places) = _exp(eta), _distinct(y)
        ways = -betaln(given, values + 1) - np.log(given + values)
        return (
            _looked_up(ways, places) - given * np.log1p(mean / given) - y * np.log1p(given / mean)
        )

    def derivatives(self, y: Floats, eta: Floats, given: Floats) -> tuple[Floats, Floats]:
        share = given / (given + (mean := _exp(eta)))
        return (y - mean) * share, mean * share * (y + given) / (mean + given)

    def shape_scores(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        mean, (values, places) = _exp(eta), _distinct(y)
        rises = _looked_up(digamma(values + given) - digamma(given), places)
        return given * (rises - np.log1p(mean / given) + (mean - y) / (mean + given))

    def marginal(self, eta: Floats, given: Floats) -> Marginal:
        return stats.nbinom(given, given / (given + _exp(eta)))


def _distinct(y: Floats) -> tuple[Floats, Floats | None]:
    """Give the counts up to the largest and each outcome's place, unless that saves nothing."""
    places = np.nan_to_num(y)
    return (
        (np.arange(top + 1), places) if (top := places.max(initial=0)) < y.shape[1] else (y, None)
    )


def _looked_up(table: Floats, places: Floats | None) -> Floats:
    if places is None:
        return table
    rows = places.astype(np.intp) + table.shape[2] * np.arange(len(places))[:, None]
    return table.reshape(len(table), -1).take(rows, axis=1)


class _Gamma(Response):
    discrete, has_shape = False, True

    def check(self, y: Floats) -> None:
        refuse(y, y <= 0, 'GLM("gamma") takes only positive values')

    def log_density(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        ratio = (logs := np.log(y)) - eta
        return (
            given * (np.minimum(ratio, _FARTHEST) - _exp(ratio) + np.log(given))
            - gammaln(given)
            - logs
        )

    def derivatives(self, y: Floats, eta: Floats, given: Floats) -> tuple[Floats, Floats]:
        bend = given * y / _exp(eta)
        return bend - given, bend

    def shape_scores(self, y: Floats, eta: Floats, given: Floats) -> Floats:
        ratio = np.log(y) - eta
        return given * (ratio - _exp(ratio) + 1 + np.log(given) - digamma(given))

    def marginal(self, eta: Floats, given: Floats) -> Marginal:
        return stats.gamma(given, scale=_exp(eta) / given)


RESPONSES: dict[str, Response] = {
    "bernoulli": _Bernoulli(),
    "categorical": _Categorical(),
    "binomial": _Binomial(),
    "poisson": _Poisson(),
    "negative_binomial": _NegativeBinomial(),
    "gamma": _Gamma(),
}
