"""How often a default fit comes within 2 nats of EM from the truth, beside hmmlearn."""

import argparse
import logging
import warnings

import numpy as np
from hmmlearn import hmm

from benchmarks.timing import duration, header, row, timed
from hmmkit import HMM
from hmmkit.emissions import Categorical, Gaussian, Poisson


def moves(kind, n, rng):
    if kind == "cyclic":
        return 0.85 * np.roll(np.eye(n), 1, axis=1) + 0.15 * rng.dirichlet(np.ones(n), n)
    if kind == "persistent":
        return 0.94 * np.eye(n) + 0.06 * rng.dirichlet(np.ones(n), n)
    return rng.dirichlet(np.full(n, 0.6), n)


def normal(n_features, spread, kind="diag", units=1.0):
    def draw(n, rng):
        roots = rng.normal(size=(n, n_features, 3 * n_features + 3)) * np.reshape(units, (-1, 1))
        full = roots @ roots.mT / roots.shape[2]
        means = rng.normal(size=(n, n_features)) * spread * units
        return Gaussian.from_params(means, full if kind == "full" else full.diagonal(0, 1, 2), kind)

    return draw


def levels(gap):
    return lambda n, rng: Gaussian.from_params(gap * np.arange(n), np.ones(n), "diag")


def variances(n, rng):
    return Gaussian.from_params(np.zeros(n), 1e-5 * 5.0 ** np.arange(n), "diag")


def symbols(size, evenness):
    return lambda n, rng: Categorical.from_params(rng.dirichlet(np.full(size, evenness), n))


def counts(n, rng):
    return Poisson.from_params(rng.gamma(2, 4, (n, 2)))


# The chain, the number of states, how to draw the emission, and the number of steps.
FAMILIES = {
    "2 close levels": ("persistent", 2, levels(1), 2000),
    "3 variances": ("persistent", 3, variances, 4000),
    "4 variances": ("persistent", 4, variances, 5000),
    "4 cyclic levels": ("cyclic", 4, levels(1.5), 2000),
    "5 unstructured levels": ("unstructured", 5, levels(2.5), 3000),
    "5 in mixed units": ("persistent", 5, normal(3, 1.5, "full", np.array([1e-4, 1, 1e5])), 3000),
    "6 cyclic": ("cyclic", 6, normal(2, 2), 3000),
    "8 unstructured": ("unstructured", 8, normal(3, 2.5), 4000),
    "10 full covariances": ("persistent", 10, normal(4, 1.5, "full"), 6000),
    "16 persistent": ("persistent", 16, normal(4, 2), 8000),
    "4 symbol tables": ("persistent", 4, symbols(12, 1), 4000),
    "3 cyclic symbol tables": ("cyclic", 3, symbols(8, 0.7), 3000),
    "4 unstructured symbol tables": ("unstructured", 4, symbols(12, 0.3), 5000),
    "5 Poisson pairs": ("persistent", 5, counts, 3000),
}


def peer_fit(emission, n, X, seed, **settings):
    """Give hmmlearn's log-likelihood, or -inf if it fails."""
    if isinstance(emission, Gaussian):
        peer = hmm.GaussianHMM(n, emission.covariance_type, random_state=seed, **settings)
    else:
        peer = (hmm.PoissonHMM if isinstance(emission, Poisson) else hmm.CategoricalHMM)(
            n, random_state=seed, **settings
        )
    try:
        return np.nan_to_num(peer.fit(X).score(X), nan=-np.inf)
    except ValueError:
        return -np.inf


def trial(family, seed, with_peer):
    """Give each contender's time, and how many nats it falls short of EM from the truth."""
    kind, n, draw, n_steps = family
    rng = np.random.default_rng(seed)
    emission = draw(n, rng)
    truth = HMM.from_params(np.full(n, 1 / n), moves(kind, n, rng), emission)
    X = truth.sample(n_steps, rng)[0].reshape(n_steps, -1)
    target = truth.set_params(start="estimated").fit(X).log_likelihood(X)
    blank = (
        Gaussian(emission.covariance_type) if isinstance(emission, Gaussian) else type(emission)()
    )
    fits = [lambda: HMM(blank, n, random_state=seed).fit(X).log_likelihood(X)]
    if with_peer:
        long = {"n_iter": 500, "implementation": "scaling"}
        fits.append(lambda: peer_fit(emission, n, X, seed))
        fits.append(lambda: max(peer_fit(emission, n, X, 10 * seed + i, **long) for i in range(10)))
    return [(seconds, target - total) for seconds, total in map(timed, fits)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    names = ["hmmkit"] + ["hmmlearn's defaults", "hmmlearn, best of 10"] * (not options.no_peer)
    header("Family", *names)
    everything = []

    def report(name, results):
        seconds, shortfall = np.transpose(results)
        cells = zip(shortfall, seconds, strict=True)
        row(
            name,
            *(f"{np.sum(short < 2)}/{len(short)} in {duration(t.mean())}" for short, t in cells),
        )

    for name, family in FAMILIES.items():
        trial(family, 999, False)  # Loads the compiled kernels.
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        report(name, results := [trial(family, seed, not options.no_peer) for seed in seeds])
        everything += results
    report("All", everything)


if __name__ == "__main__":
    main()
