"""BayesianHMM: calibration, speed beside NumPyro's NUTS, and held-out density on little data.

python -m benchmarks.bayesian [--only speed|held-out|calibration] [--fits 200]
"""

import argparse
import logging
import os
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import header, row
from hmmkit import HMM, BayesianHMM
from hmmkit.analysis.convergence import diagnose
from hmmkit.emissions import Categorical, Gaussian
from tests import calibration

TRANSMAT = 0.85 * np.eye(3) + 0.05
PRIOR = {
    "mean_prior": 0,
    "mean_precision_prior": 0.01,
    "covariance_prior": 1,
    "degrees_of_freedom_prior": 3,
}


def least_size(*draws):
    """Give the least bulk effective sample size of arrays of shape (n_chains, n_draws, ...)."""
    flat = np.concatenate([np.reshape(each, (*each.shape[:2], -1)) for each in draws], axis=2)
    return diagnose(flat)["ess_bulk"].min()


def nuts(x, best, n_draws):
    """Give NUTS's draws and their CPU time, on the same posterior with the states summed out.

    It starts at the best fit, and neither compiling nor its warm-up is timed.
    """
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    import jax
    import jax.numpy as jnp
    import numpyro
    from numpyro import distributions as dist
    from numpyro.infer import NUTS, init_to_value

    numpyro.enable_x64()

    def model():
        start = numpyro.sample("start", dist.Dirichlet(jnp.ones(3)))
        moves = numpyro.sample("moves", dist.Dirichlet(jnp.ones((3, 3))))
        variances = numpyro.sample("variances", dist.InverseGamma(jnp.full(3, 1.5), 0.5))
        means = numpyro.sample("means", dist.Normal(0, jnp.sqrt(variances / 0.01)))
        densities = jnp.exp(dist.Normal(means, jnp.sqrt(variances)).log_prob(x))

        def forward(predicted, density):
            joint = predicted * density
            return (joint / joint.sum()) @ moves, joint.sum()

        numpyro.factor("x", jnp.log(jax.lax.scan(forward, start, densities)[1]).sum())

    values = {"start": np.ones(3) / 3, "moves": best.transmat_}
    values |= {"means": best.emission_.means_[:, 0], "variances": best.emission_.covariances_[:, 0]}
    kernel = NUTS(model, dense_mass=len(x) < 5000, init_strategy=init_to_value(values=values))
    state = kernel.init(jax.random.key(0), n_draws, None, (), {})

    @jax.jit
    def run(state):
        def step(state, _):
            return (state := kernel.sample(state, (), {})), state.z

        return jax.lax.scan(step, state, length=n_draws)

    state = jax.block_until_ready(run(state))[0]
    compiled, begin = run.lower(state).compile(), time.process_time()
    drawn = jax.block_until_ready(compiled(state))[1]
    seconds = time.process_time() - begin
    drawn = jax.vmap(kernel.postprocess_fn((), {}))(drawn)
    return [np.array(drawn[name])[None] for name in ("means", "variances", "moves")], seconds


def speed(_):
    header("Steps", "Means apart, in deviations", "BayesianHMM, ESS/s", "NUTS, ESS/s", "Ratio")
    for n_steps, gap in (1000, 3), (1000, 2), (20_000, 3), (20_000, 2):
        emission = Gaussian.from_params([-gap, 0, gap], [1, 1, 1])
        x = HMM.from_params(np.ones(3) / 3, TRANSMAT, emission).sample(n_steps, 0)[0]
        model = BayesianHMM(Gaussian("diag", **PRIOR), 3, random_state=0, n_jobs=1)
        model.set_params(n_draws=10).fit(x)  # Loads the kernels.
        begin = time.process_time()
        model.set_params(n_draws=1000).fit(x)
        seconds = time.process_time() - begin
        ours = [model.draws_[name] for name in ("means", "covariances", "transmat")]
        theirs, their_seconds = nuts(x, model, 1000 if n_steps < 5000 else 150)
        for a, b in zip(ours, theirs, strict=True):
            gaps = (a.mean(axis=(0, 1)).ravel() - b.mean(axis=(0, 1)).ravel()) / b.std(
                (0, 1)
            ).ravel()
            assert np.abs(gaps).max() < 0.6, gaps
        mine, peer = least_size(*ours) / seconds, least_size(*theirs) / their_seconds
        row(f"{n_steps:,}", gap, f"{mine:.0f}", f"{peer:.3g}", f"{mine / peer:.1f}×")


def variational(train, test, symbols):
    """Give the held-out log-density of the best of three of hmmlearn's variational fits.

    It gets standardised data, and is scored at its posterior mean.
    """
    from hmmlearn import vhmm

    shift, scale = (0, 1) if symbols else (train.mean(), train.std())
    rows = train[:, None] if symbols else (train - shift) / scale
    fits = [
        vhmm.VariationalCategoricalHMM(3, n_features=symbols, random_state=seed).fit(rows)
        if symbols
        else vhmm.VariationalGaussianHMM(3, random_state=seed).fit(rows)
        for seed in range(3)
    ]
    best = max(fits, key=lambda fit: fit.monitor_.history[-1])
    start, moves = (
        p / p.sum(-1, keepdims=True) for p in (best.startprob_posterior_, best.transmat_posterior_)
    )
    if symbols:
        counts = best.emissionprob_posterior_
        emission = Categorical.from_params(counts / counts.sum(axis=1, keepdims=True))
    else:
        means, variances = best.means_posterior_, best.covars_
        emission = Gaussian.from_params(shift + scale * means, scale**2 * variances)
    return HMM.from_params(start, moves, emission).score(test)


def held_out(arguments):
    header("Family", "Steps", "BayesianHMM", "Over HMM", "Over hmmlearn's variational model")
    for symbols in 0, 5:
        for n_steps in 60, 120, 200:
            scores = []
            for rng in np.random.default_rng(n_steps).spawn(arguments.fits // 10):
                emission = (
                    Categorical.from_params(rng.dirichlet(np.full(symbols, 0.5), 3))
                    if symbols
                    else Gaussian.from_params(rng.normal(0, 3, 3), rng.uniform(0.5, 1.5, 3) ** 2)
                )
                moves = [rng.dirichlet(each) for each in 1 + 15 * np.eye(3)]
                true = HMM.from_params(np.ones(3) / 3, moves, emission)
                train, test = (
                    true.sample(n_steps, rng)[0],
                    [true.sample(50, rng)[0] for _ in range(10)],
                )
                family = Categorical(range(symbols)) if symbols else Gaussian()
                models = BayesianHMM(family, 3, n_draws=250), HMM(family, 3)
                found = [m.set_params(random_state=0).fit(train).score(test) for m in models]
                scores.append([*found, variational(train, test, symbols)])
            ours, *others = np.transpose(scores)
            gains = (f"{np.median(ours - s):+.3f} (wins {np.mean(ours > s):.0%})" for s in others)
            row("Categorical" if symbols else "Gaussian", n_steps, f"{np.median(ours):.3f}", *gains)


def calibrate(arguments):
    header("Family", "Fits", "Quantities", "Least p-value of uniform ranks")
    for family in calibration.FAMILIES:
        found = calibration.ranks(family, arguments.fits, 4 if family == "laplace" else 15, seed=1)
        row(family, *found.shape, f"{calibration.p_values(found, 10).min():.3f}")


def main():
    parts = {"speed": speed, "held-out": held_out, "calibration": calibrate}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--fits", type=int, default=200, help="a tenth as many for held-out data")
    parser.add_argument("--shared", help="not needed: the data are simulated")
    arguments = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in [arguments.only] if arguments.only else parts:
            parts[name](arguments)


if __name__ == "__main__":
    main()
