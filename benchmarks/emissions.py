"""GLMs, scipy's families, zero inflation, autoregression and plugins: right values, and speed.

Run as ``python -m benchmarks.emissions --shared FOLDER``. Times are CPU times on one thread.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.timing import duration, header, row
from hmmkit import HMM
from hmmkit.chains import Covariates
from hmmkit.emissions import (
    GLM,
    Autoregression,
    Columns,
    Distribution,
    Gamma,
    Gaussian,
    Mixture,
    Poisson,
    VonMises,
    ZeroInflated,
)
from hmmkit.learning import steps
from tests import planted
from tests.emissions.plugins import Laplace, LaplaceWithGradient

SEEDS = range(5)
FAMILIES = {
    "weibull_min": ({"loc": 0}, {"c": [1.2, 2, 4], "scale": [1, 4, 10]}),
    "lognorm": ({"loc": 0}, {"s": [0.8, 0.4, 0.3], "scale": [1, 4, 10]}),
    "beta": ({"loc": 0, "scale": 1}, {"a": [2, 8, 9], "b": [9, 8, 2]}),
    "laplace": ({}, {"loc": [20, 23, 27], "scale": [1, 0.7, 1.2]}),
    "skewnorm": ({}, {"a": [4, -2, 1], "loc": [10, 15, 18], "scale": [1.5, 1.5, 1.5]}),
    "wrapcauchy": ({}, {"c": [0.7, 0.5, 0.8], "loc": [1, 3, 5]}),
    "binom": ({"n": 20}, {"p": [0.2, 0.5, 0.8]}),
}


def cpu_time(call):
    begin = time.process_time()
    call()
    return time.process_time() - begin


def best(call, rounds=5):
    call()
    return min(cpu_time(call) for _ in range(rounds))


def default_fits(emission, X, n_states=3, **settings):
    """Give the median time of a fit over the seeds, and the worst log-likelihood."""
    models = [HMM(emission, n_states, random_state=s, n_jobs=1, **settings) for s in SEEDS]
    models[0].fit(X)
    seconds = np.median([cpu_time(partial(model.fit, X)) for model in models])
    return seconds, min(model.log_likelihood(X) for model in models)


def em_pass(estimator, X):
    model = estimator._model
    batch = model.read(estimator._read(X)).keep()
    return lambda: steps.maximize(model.copy(), steps.expect(model, batch, 1))


def elk(shared):
    table = pd.read_csv(shared / "reference" / "elk.csv")
    table["water"] = (table.dist_water - table.dist_water.mean()) / table.dist_water.std()
    tracks = [rows[["step", "angle", "water"]] for _, rows in table.groupby("ID")]
    parts = Columns([("step", ZeroInflated(Gamma()), "step"), ("angle", VonMises(), "angle")])
    header("Elk on the distance to water", "Worst of 5 seeds", "moveHMM", "Fit")
    for n, reference in (2, -1884.74664), (3, -1798.8748):
        seconds, height = default_fits(
            parts, tracks, n, chain=Covariates("water"), start="estimated"
        )
        row(f"{n} states", f"{height:.5f}", reference, duration(seconds))


def gnp(_):
    from statsmodels.tsa.regime_switching.markov_autoregression import MarkovAutoregression
    from statsmodels.tsa.regime_switching.tests.test_markov_autoregression import rgnp

    y, settings = np.array(rgnp), {"start": "stationary", "shared": ["coefs", "covariances"]}
    seconds, height = default_fits(Autoregression(4, "mean"), y, 2, **settings)
    with warnings.catch_warnings(action="ignore"):
        peer = best(lambda: MarkovAutoregression(y, 2, 4, switching_ar=False).fit(), 3)
    header("Hamilton's GNP", "Worst of 5 seeds", "Published", "Fit", "statsmodels", "Ratio")
    row(
        "", f"{height:.5f}", -181.26339, duration(seconds), duration(peer), f"{peer / seconds:.1f}×"
    )


def choices(_):
    import jax
    from dynamax.hidden_markov_model import LogisticRegressionHMM

    jax.config.update("jax_enable_x64", True)
    coefs = np.array([[4.0, 0.3, 0.2, 0], [1, 0.2, 1, -0.5], [0.8, -1, 0, 0.6]])
    truth = planted.model(GLM.from_params("bernoulli", [0, -2, 2], coefs), 0.98)
    X = truth.sample(given=np.random.default_rng(0).normal(size=(100_000, 5)), random_state=0)[0]
    peer = LogisticRegressionHMM(3, 4)
    params, properties = peer.initialize(
        initial_probs=truth.startprob_,
        transition_matrix=truth.transmat_,
        emission_weights=coefs,
        emission_biases=truth.emission_.intercepts_[:, 0],
    )
    state = peer.initialize_m_step_state(params, properties)

    @jax.jit
    def their_pass(params, y, inputs):
        found, total = jax.vmap(partial(peer.e_step, params))(y, inputs)
        return peer.m_step(params, properties, found, state)[0], total

    data = jax.numpy.array(X[None, :, 0]), jax.numpy.array(X[None, :, 1:])
    np.testing.assert_allclose(their_pass(params, *data)[1], truth.log_likelihood(X), 1e-6)
    theirs = best(lambda: jax.block_until_ready(their_pass(params, *data)), 3)
    ours, model = best(em_pass(truth, X)), HMM(GLM("bernoulli"), 3, random_state=0, n_jobs=1)
    seconds, learned = cpu_time(partial(model.fit, X)), model.emission_
    error = np.abs(learned.coefs_[learned.intercepts_[:, 0].argsort(), 0] - coefs[[1, 0, 2]]).max()
    header("Bernoulli GLM-HMM", "EM pass", "dynamax", "Ratio", "Fit", "Largest error of a weight")
    times = duration(ours), duration(theirs), f"{theirs / ours:.0f}×", duration(seconds)
    row("100,000 trials", *times, f"{error:.3f}")


def families(_):
    X = planted.model(Gamma.from_params([1.5, 4, 12], [0.7, 1, 0.8]), 0.95).sample(20_000, 0)[0]
    closed = default_fits(Gamma(), X)[0]
    header("3 states, 20,000 steps", "Fit", "Times Gamma's", "Worst seed above the truth")
    row("Gamma", duration(closed), "1", "")
    for name, (held, values) in FAMILIES.items():
        truth = planted.model(Distribution.from_params(name, **held, **values), 0.95)
        X = truth.sample(20_000, 0)[0]
        seconds, height = default_fits(Distribution(getattr(stats, name), **held), X)
        gain = height - truth.log_likelihood(X)
        row(name, duration(seconds), f"{seconds / closed:.1f}", f"{gain:.1f}")


def plugins(_):
    truth = planted.model(Distribution.from_params("laplace", **FAMILIES["laplace"][1]), 0.95)
    header("Steps", "Gaussian's fit", "Two methods", "With a gradient")
    for n in 1000, 20_000, 200_000:
        X = truth.sample(n, 0)[0]
        normal = default_fits(Gaussian(), X)[0]
        ratios = (default_fits(p(), X)[0] / normal for p in (Laplace, LaplaceWithGradient))
        row(f"{n:,}", duration(normal), *(f"{ratio:.1f}×" for ratio in ratios))


def passes(_):
    header("3 states, 200,000 steps", "EM pass, a step", "residuals, a step")
    for name, emission in {
        "Gaussian": Gaussian.from_params([0, 2, 4], [1, 1, 1]),
        "Poisson": Poisson.from_params([1, 5, 12]),
        "Gamma": Gamma.from_params([1.5, 4, 12], [0.7, 1, 0.8]),
        "VonMises": VonMises.from_params([-2, 0, 2], [2, 3, 4]),
        "Mixture of 2 Gaussians": Mixture.from_params(
            [[0.4, 0.6]] * 3, Gaussian.from_params(range(6), [0.3] * 6)
        ),
    }.items():
        X = (model := planted.model(emission).set_params(n_jobs=1)).sample(n := 200_000, 0)[0]
        calls = em_pass(model, X), partial(model.residuals, X, 0)
        row(name, *(duration(best(call, 3) / n) for call in calls))


PARTS = {part.__name__: part for part in (elk, gnp, choices, families, plugins, passes)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, help="the folder that has reference/elk.csv")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    for name in options.only:
        if options.shared or name != "elk":
            PARTS[name](options.shared)
