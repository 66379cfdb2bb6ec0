"""Simulation-based calibration (Talts and others, 2018), for the tests and the benchmark.

If parameters are drawn from the prior and data from them, their ranks among the posterior's draws
are uniform. The quantities that are ranked do not depend on how the states are numbered.
"""

import warnings

import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from hmmkit import HMM, BayesianHMM, Parameter
from hmmkit.chains import Markov
from hmmkit.emissions import Categorical, Emission, Gaussian, Poisson

STICKINESS, N_STEPS, N_RANKS = 4, 40, 20


class Laplace(Emission):
    """A family without `draw`, `update` or `gradient`, and with a prior of its own."""

    learns = (Parameter("centres", ("state",), "real"), Parameter("widths", ("state",), "positive"))

    def initialize(self, X, n_states, rng):
        self.centres_ = np.quantile(X, (np.arange(n_states) + 0.5) / n_states)
        self.widths_ = np.full(n_states, X.std())

    def log_likelihood(self, X):
        return -np.abs(X - self.centres_) / self.widths_ - np.log(2 * self.widths_)

    def sample(self, states, rng):
        return rng.laplace(self.centres_[states], self.widths_[states])[:, None]

    def log_prior(self):
        """Normal(0, 3) centres, and gamma widths with the shape 4 and the rate 4."""
        return float((3 * np.log(self.widths_) - 4 * self.widths_ - self.centres_**2 / 18).sum())


def gaussian(rng):
    variances = 4 / rng.chisquare(6, 2)
    true = Gaussian.from_params(rng.normal(1, np.sqrt(variances / 0.1)), variances)
    prior = {"mean_prior": 1, "mean_precision_prior": 0.1, "covariance_prior": 4}
    return true, Gaussian(**prior, degrees_of_freedom_prior=6)


def poisson(rng):
    true = Poisson.from_params(rng.gamma(1 + 0.2 * 5, 1 / 0.2, 2))
    return true, Poisson(mean_prior=5, mean_precision_prior=0.2)


def categorical(rng):
    return Categorical.from_params(rng.dirichlet(np.ones(3), 2)), Categorical([0, 1, 2])


def laplace(rng):
    true = Laplace()
    true.centres_, true.widths_ = rng.normal(0, 3, 2), rng.gamma(4, 1 / 4, 2)
    return true, Laplace()


FAMILIES = {family.__name__: family for family in (gaussian, poisson, categorical, laplace)}


def quantities(hmm, X):
    """Each parameter's first entry in the lower state and in the higher, and the likelihood."""
    values = [*hmm.emission_.parameters().values(), hmm.transmat_.diagonal(), hmm.startprob_]
    table = np.array([each.reshape(2, -1)[:, 0] for each in values])
    return [*table[:, table[0].argsort()].ravel()[:-1], hmm.log_likelihood(X)]


def ranks(family, n_fits, thinning, seed=0):
    """Give the ranks, from 0 to N_RANKS - 1, in the shape (n_fits, n_quantities)."""
    found = []
    for rng in np.random.default_rng(seed).spawn(n_fits):
        emission, unfitted = FAMILIES[family](rng)
        transmat = [rng.dirichlet(row) for row in 1 + STICKINESS * np.eye(2)]
        true = HMM.from_params(rng.dirichlet([1, 1]), transmat, emission)
        X = true.sample(N_STEPS, rng)[0]
        model = BayesianHMM(unfitted, chain=Markov(stickiness=STICKINESS), random_state=rng)
        model.set_params(n_init=1, n_chains=1, n_warmup=8 * thinning)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(n_draws=(N_RANKS - 1) * thinning).fit(X)
        drawn = [quantities(hmm, X) for hmm in model.models(N_RANKS - 1)]
        found.append(np.less(drawn, quantities(true, X)).sum(axis=0))
    return np.array(found)


def p_values(found, n_bins):
    """Test each quantity's ranks for uniformity."""
    counts = [np.bincount(column * n_bins // N_RANKS, minlength=n_bins) for column in found.T]
    return stats.chisquare(counts, axis=1).pvalue
