"""Kinds of planted model for `benchmarks.optimum`. Each draws its sizes and values at random."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone

from hmmkit import HMM
from hmmkit import emissions as e
from hmmkit.chains import ContinuousTime, Covariates, Markov, SecondOrder, SemiMarkov


@dataclass
class Case:
    """Data, the model that made them, and what a user who knows less would fit."""

    truth: HMM
    X: object
    emission: object
    settings: dict = field(default_factory=dict)

    def blank(self, seed):
        return HMM(clone(self.emission), self.truth.n_states, random_state=seed, **self.settings)


def moves(kind, n, rng):
    if kind == "cyclic":
        return 0.85 * np.roll(np.eye(n), 1, axis=1) + 0.15 * rng.dirichlet(np.ones(n), n)
    if kind == "sticky":
        return 0.5 * np.eye(n) + 0.5 * rng.dirichlet(np.full(n, 0.5), n)
    if kind == "persistent":
        stay = rng.uniform(0.85, 0.97)
        return stay * np.eye(n) + (1 - stay) * rng.dirichlet(np.ones(n), n)
    return rng.dirichlet(np.full(n, 0.6), n)


def plant(transmat, given, blank, n_steps, rng, chain=None, **settings):
    truth = HMM.from_params(np.full(len(transmat), 1 / len(transmat)), transmat, given, chain=chain)
    return Case(truth, truth.sample(int(n_steps), rng)[0], blank, settings)


def between(rng, least, most):
    return int(rng.integers(least, most, endpoint=True))


def normal(n, n_features, spread, rng, kind="diag", units=1.0):
    roots = rng.normal(size=(n, n_features, 3 * n_features + 3)) * np.reshape(units, (-1, 1))
    full = roots @ roots.mT / roots.shape[2]
    means = rng.normal(size=(n, n_features)) * spread * units
    return e.Gaussian.from_params(means, full if kind == "full" else full.diagonal(0, 1, 2), kind)


def gaussians(chain, states, features, spread, per_state, kind="diag"):
    def draw(rng):
        n = between(rng, *states)
        given = normal(n, between(rng, *features), spread, rng, kind)
        return plant(moves(chain, n, rng), given, e.Gaussian(kind), n * per_state, rng)

    return draw


def levels(chain, states, gap):
    def draw(rng):
        n = between(rng, *states)
        means = np.cumsum(gap * rng.uniform(0.8, 1.3, n))
        given = e.Gaussian.from_params(means, np.ones(n), "diag")
        return plant(moves(chain, n, rng), given, e.Gaussian("diag"), between(rng, 2000, 4000), rng)

    return draw


def symbols(chain, states, sizes, evenness, per_state):
    def draw(rng):
        n = between(rng, *states)
        given = e.Categorical.from_params(rng.dirichlet(np.full(between(rng, *sizes), evenness), n))
        return plant(moves(chain, n, rng), given, e.Categorical(), n * per_state, rng)

    return draw


def variances(rng):
    n = between(rng, 2, 4)
    given = e.Gaussian.from_params(np.zeros(n), 1e-5 * rng.uniform(4, 7) ** np.arange(n), "diag")
    return plant(moves("persistent", n, rng), given, e.Gaussian("diag"), 4000, rng)


def mixed_units(rng):
    given = normal(5, 3, 1.5, rng, "full", 10 ** rng.uniform(-5, 5, 3))
    return plant(moves("persistent", 5, rng), given, e.Gaussian(), 3000, rng)


def counts(rng):
    n = between(rng, 3, 6)
    given = e.Poisson.from_params(rng.gamma(2, 4, (n, 2)))
    return plant(moves("persistent", n, rng), given, e.Poisson(), 3000, rng)


def left_to_right(rng):
    n = between(rng, 12, 15)
    leave = np.r_[rng.uniform(0.04, 0.3, n - 1), 0]
    given = e.Gaussian.from_params(rng.normal(0, 1.5, (n, 3)), np.ones((n, 3)), "diag")
    truth = HMM.from_params(np.eye(n)[0], np.diag(1 - leave) + np.diag(leave[:-1], 1), given)
    X = [truth.sample(between(rng, 110, 170), rng)[0] for _ in range(40)]
    return Case(truth, X, e.Gaussian("diag"), {"chain": Markov("left-to-right")})


def rare_and_narrow(rng):
    n = between(rng, 3, 5)
    rare, visits, spreads = between(rng, 1, n - 2), rng.uniform(1, 2, n), np.ones(n)
    visits[rare], spreads[rare] = 0.02 * visits.sum(), rng.uniform(0.02, 0.1)
    means = 3.0 * (np.arange(n) - 0.5 * np.sign(np.arange(n) - rare))
    given = e.Gaussian.from_params(means, spreads, "diag")
    return plant(
        0.9 * np.eye(n) + 0.1 * visits / visits.sum(), given, e.Gaussian("diag"), 5000, rng
    )


def partly_known(rng):
    n = between(rng, 4, 7)
    visits, means = rng.dirichlet(np.ones(n)) * 0.88 + 0.12 / n, np.cumsum(rng.uniform(3, 5, n))
    one_mean = np.where(np.arange(n) == 0, means, np.nan)
    blank = [
        e.Gaussian("diag", covariances_init=np.linspace(0.9, 1.1, n)),
        e.Gaussian("diag", means_init=one_mean),
        e.Gaussian("diag", means_init=np.nan_to_num(one_mean, nan=8)),
    ][between(rng, 0, 2)]
    given = e.Gaussian.from_params(means, np.ones(n), "diag")
    return plant(0.9 * np.eye(n) + 0.1 * visits, given, blank, 4000, rng)


# The search was tuned on these.
TUNED = {
    "2 or 3 close levels": levels("persistent", (2, 3), 1),
    "2 to 4 variances": variances,
    "3 to 5 cyclic levels": levels("cyclic", (3, 5), 1.5),
    "4 to 6 unstructured levels": levels("unstructured", (4, 6), 2.5),
    "5 in mixed units": mixed_units,
    "6 to 9 unstructured": gaussians("unstructured", (6, 9), (2, 4), 2.5, 500),
    "8 to 12 full covariances": gaussians("persistent", (8, 12), (3, 5), 1.5, 600, "full"),
    "14 to 16 persistent": gaussians("persistent", (14, 16), (3, 5), 2, 500),
    "32 to 64 overlapping": gaussians("persistent", (32, 64), (4, 4), 1.5, 400),
    "90 to 100 states": gaussians("persistent", (90, 100), (16, 20), 0.8, 500),
    "3 to 5 symbol tables": symbols("persistent", (3, 5), (8, 16), 1, 1000),
    "3 or 4 cyclic symbol tables": symbols("cyclic", (3, 4), (6, 10), 0.7, 1000),
    "4 to 6 restless symbol tables": symbols("unstructured", (4, 6), (10, 16), 0.3, 1200),
    "14 to 20 tables of 200 symbols": symbols("sticky", (14, 20), (150, 250), 0.2, 3000),
    "3 to 6 Poisson pairs": counts,
    "12 to 15 left to right": left_to_right,
    "a rare, narrow state": rare_and_narrow,
    "some values known": partly_known,
}


def any_chain(draw, blank, states=(2, 5), n_steps=(2500, 5000)):
    """Plant an emission on a chain that persists or is cyclic."""

    def case(rng):
        n, kind = between(rng, *states), rng.choice(["persistent", "sticky", "cyclic"])
        return plant(moves(kind, n, rng), draw(n, rng), blank, between(rng, *n_steps), rng)

    return case


def with_inputs(draw, blank):
    def case(rng):
        n, table = between(rng, 2, 4), pd.DataFrame(rng.normal(size=(5000, 2)), columns=["a", "b"])
        truth = HMM.from_params(np.full(n, 1 / n), moves("persistent", n, rng), draw(n, rng))
        return Case(truth, truth.sample(given=table.assign(y=np.nan), random_state=rng)[0], blank)

    return case


def heavy_tails(n, rng):
    spreads = rng.uniform(0.5, 2, (n, 2))
    return e.StudentT.from_params(rng.normal(0, 3, (n, 2)), spreads, rng.uniform(3, 10, n), "diag")


def mixtures(n, rng):
    return e.Mixture.from_params(rng.dirichlet([5, 5], n), normal(2 * n, 2, 3, rng))


def movement(n, rng):
    steps = e.Gamma.from_params(rng.uniform(1, 4, n), 3.0 ** np.arange(n))
    turns = e.VonMises.from_params(rng.uniform(-3, 3, n), rng.uniform(0.5, 5, n))
    inflated = e.ZeroInflated.from_params(rng.uniform(0.01, 0.2, n), steps)
    return e.Columns.from_params([("step", inflated, [0]), ("turn", turns, [1])])


def durations(rng):
    n = between(rng, 2, 4)
    stays = {"durations_init": rng.uniform(5, 30, n), "duration_shapes_init": rng.uniform(2, 8, n)}
    given = normal(n, 2, 1.5, rng)
    case = plant(moves("persistent", n, rng), given, None, 3000, rng, SemiMarkov(**stays))
    return Case(case.truth, case.X, e.Gaussian("diag"), {"chain": SemiMarkov()})


def second_order(rng):
    n = between(rng, 2, 4)
    chain = SecondOrder(triples_init=rng.dirichlet(np.ones(n), (n + 1, n)))
    case = plant(moves("sticky", n, rng), normal(n, 2, 2, rng), None, 4000, rng, chain)
    return Case(case.truth, case.X, e.Gaussian("diag"), {"chain": SecondOrder()})


def driven(chain, blank, table, n, rng):
    truth = HMM.from_params(np.full(n, 1 / n), None, normal(n, 1, 3, rng), chain=chain)
    X = truth.sample(given=table.assign(y=np.nan), random_state=rng)[0]
    return Case(truth, X, e.Gaussian("diag"), {"chain": blank})


def covariates(rng):
    n = between(rng, 2, 4)
    logits = rng.normal([-2.5, 0], [0.5, 1], (n, n, 2)) * (1 - np.eye(n))[:, :, None]
    table = pd.DataFrame({"z": rng.normal(size=3000)})
    return driven(Covariates("z", logits_init=logits), Covariates("z"), table, n, rng)


def irregular_times(rng):
    n = between(rng, 2, 4)
    table = pd.DataFrame({"t": rng.exponential(size=3000).cumsum()})
    chain = ContinuousTime("t", rates_init=rng.uniform(0.02, 0.2, (n, n)))
    return driven(chain, ContinuousTime("t"), table, n, rng)


def with_gaps(rng):
    case = gaussians("sticky", (3, 6), (6, 12), 1, 800, "full")(rng)
    case.X[rng.random(case.X.shape) < 0.05] = np.nan
    return case


def short_sequences(rng):
    case = gaussians("sticky", (3, 8), (2, 3), 2.5, 1)(rng)
    case.X = [case.truth.sample(between(rng, 3, 15), rng)[0] for _ in range(500)]
    return case


GLM_COLUMNS = {"outputs": "y", "inputs": ["a", "b"]}

# These were written after the search was finished.
UNSEEN = {
    "Student's t": any_chain(heavy_tails, e.StudentT("diag")),
    "gamma": any_chain(
        lambda n, rng: e.Gamma.from_params(rng.uniform(1, 9, (n, 2)), rng.lognormal(size=(n, 2))),
        e.Gamma(),
    ),
    "negative binomial": any_chain(
        lambda n, rng: e.NegativeBinomial.from_params(
            rng.lognormal(2, 1, (n, 2)), rng.uniform(2, 10, (n, 2))
        ),
        e.NegativeBinomial(),
    ),
    "Bernoulli": any_chain(
        lambda n, rng: e.Bernoulli.from_params(rng.beta(0.7, 0.7, (n, 8))), e.Bernoulli(), (3, 8)
    ),
    "multinomial": any_chain(
        lambda n, rng: e.Multinomial.from_params(rng.dirichlet(np.ones(6), n), 8),
        e.Multinomial(),
        (3, 8),
    ),
    "Weibull": any_chain(
        lambda n, rng: e.Distribution.from_params(
            stats.weibull_min, c=rng.uniform(1, 5, n), scale=2.0 ** np.arange(n)
        ),
        e.Distribution(stats.weibull_min, loc=0),
        (2, 4),
    ),
    "mixtures": any_chain(mixtures, e.Mixture(e.Gaussian("diag"), 2), (2, 4)),
    "steps and turns": any_chain(
        movement,
        e.Columns([("step", e.ZeroInflated(e.Gamma()), [0]), ("turn", e.VonMises(), [1])]),
        (2, 4),
    ),
    "autoregressions": any_chain(
        lambda n, rng: e.Autoregression.from_params(
            rng.normal(size=n), rng.uniform(-0.45, 0.45, (n, 1, 2)), rng.uniform(0.3, 2, n)
        ),
        e.Autoregression(2),
        (2, 4),
    ),
    "regressions": with_inputs(
        lambda n, rng: e.Regression.from_params(
            rng.normal(size=n), rng.normal(size=(n, 1, 2)), rng.uniform(0.5, 2, n), **GLM_COLUMNS
        ),
        e.Regression(**GLM_COLUMNS),
    ),
    "logistic regressions": with_inputs(
        lambda n, rng: e.GLM.from_params(
            "bernoulli", rng.normal(size=n), rng.normal(0, 2, (n, 1, 2)), **GLM_COLUMNS
        ),
        e.GLM("bernoulli", **GLM_COLUMNS),
    ),
    "durations": durations,
    "second order": second_order,
    "covariates": covariates,
    "irregular times": irregular_times,
    "5% of cells missing": with_gaps,
    "short sequences": short_sequences,
    "110 to 128 states": gaussians("persistent", (110, 128), (8, 12), 1.5, 300),
}
