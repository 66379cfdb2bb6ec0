"""How often a default fit comes within 2 nats of EM from the truth, beside hmmlearn."""

import argparse
import logging
import warnings

import numpy as np
from hmmlearn import hmm
from threadpoolctl import threadpool_limits

from benchmarks.families import TUNED, UNSEEN
from benchmarks.timing import duration, header, row, timed
from hmmkit.data.sequences import Sequences
from hmmkit.emissions import Categorical, Gaussian, Poisson

PEERS = {Gaussian: hmm.GaussianHMM, Poisson: hmm.PoissonHMM, Categorical: hmm.CategoricalHMM}
MOST_STATES_FOR_RESTARTS = 12  # Beyond this, ten long runs of hmmlearn take minutes a seed.


def peer_fit(case, seed, **settings):
    """Give hmmlearn's log-likelihood in the data's own units, or -inf if it fails."""
    sequences = Sequences(case.X)
    X, lengths = sequences.table().reshape(sequences.n_steps, -1), np.diff(sequences.offsets)
    jacobian = 0
    if isinstance(case.emission, Gaussian):
        settings["covariance_type"] = case.emission.covariance_type
        X, jacobian = (X - X.mean(axis=0)) / X.std(axis=0), len(X) * np.log(X.std(axis=0)).sum()
    peer = PEERS[type(case.emission)](case.truth.n_states, random_state=seed, **settings)
    try:
        return np.nan_to_num(peer.fit(X, lengths).score(X, lengths) - jacobian, nan=-np.inf)
    except ValueError:
        return -np.inf


def trial(family, seed, n_peers):
    """Give each contender's time, and how many nats it falls short of EM from the truth."""
    case = family(np.random.default_rng(seed))
    target = case.truth.set_params(start="estimated").fit(case.X).log_likelihood(case.X)
    fits = [lambda: case.blank(seed).set_params(n_jobs=1).fit(case.X).log_likelihood(case.X)]
    complete = type(case.emission) in PEERS and not np.isnan(Sequences(case.X).table()).any(
        axis=None
    )
    if complete and not case.settings:
        long = {"n_iter": 500, "implementation": "scaling"}
        fits.append(lambda: peer_fit(case, seed))
        if case.truth.n_states <= MOST_STATES_FOR_RESTARTS:
            fits.append(lambda: max(peer_fit(case, 10 * seed + i, **long) for i in range(10)))
    return [(seconds, target - total) for seconds, total in map(timed, fits[: 1 + n_peers])]


def report(name, trials):
    cells = []
    for contender in range(3):
        results = np.array([found[contender] for found in trials if len(found) > contender])
        cells.append("–")
        if len(results):
            seconds, shortfalls = results.T
            cells[-1] = f"{np.sum(shortfalls < 2)}/{len(results)} in {duration(seconds.mean())}"
    row(name, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="of the families to run; all by default")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100, help="lower ones served the tuning")
    parser.add_argument("--peer-seeds", type=int, default=3, help="the seeds that hmmlearn gets")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for title, families in ("Tuned on", TUNED), ("Written afterwards", UNSEEN):
        header(title, "hmmkit", "hmmlearn's defaults", "hmmlearn, best of 10")
        everything = []
        for name, family in families.items():
            if options.words and not any(word in name for word in options.words):
                continue
            seeds = range(options.first_seed, options.first_seed + options.seeds)
            warm_up = family(np.random.default_rng(0))  # This loads the compiled kernels.
            warm_up.blank(0).set_params(max_iter=3, n_init=1).fit(warm_up.X)
            # With many states, one fit of hmmlearn's takes a minute.
            peer_seeds = min(options.peer_seeds, 1 if warm_up.truth.n_states > 30 else len(seeds))
            trials = [trial(family, s, 2 * (i < peer_seeds)) for i, s in enumerate(seeds)]
            report(name, trials)
            everything += trials
        report("All", everything)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
