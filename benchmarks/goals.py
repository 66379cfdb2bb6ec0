"""Small calls, sampling, sparse chains, other families, memory and start-up, beside the peers."""

import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from hmmlearn import hmm
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression
from threadpoolctl import threadpool_limits

from benchmarks.timing import duration, header, race, row
from benchmarks.workloads import STANDARD, Workload
from hmmkit import HMM, Lags
from hmmkit.emissions import Gaussian, Mixture, Multinomial, Poisson, Regression
from tests.published import FEDERAL_FUNDS

START_UP = """
import time, numpy as np
from hmmkit import HMM
from hmmkit.emissions import Gaussian
X = np.random.default_rng(0).normal(size={steps}) + 4 * (np.arange({steps}) // 50 % 3)
begin = time.perf_counter()
model = HMM(Gaussian(), 3).fit(X)
model.predict(X), model.predict_proba(X)
print(time.perf_counter() - begin)
"""
PEER_IMPORT = """
import time
begin = time.perf_counter()
import hmmlearn.hmm
print(time.perf_counter() - begin)
"""
MEMORY = """
import re, numpy as np
from hmmkit import HMM
from hmmkit.emissions import Gaussian
def status(name): return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
X = np.random.default_rng(0).normal(size=5_000_000)
X.reshape(-1, 8, 100)[:] += 4 * np.arange(8)[:, None]
HMM(Gaussian(), 8, n_init=1).fit(X[:2000])
before = status("VmRSS")
open("/proc/self/clear_refs", "w").write("5")
HMM(Gaussian(), 8, random_state=0).fit(X)
print((status("VmHWM") - before) / 1000)
"""


def compare(name, ours, theirs, per=1):
    times = race({"ours": ours, "theirs": theirs})
    row(
        name,
        duration(times["ours"] / per),
        duration(times["theirs"] / per),
        f"{times['theirs'] / times['ours']:.1f}",
    )


def script(code, **environment):
    return float(
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    )


def families():
    rng, n, passes = np.random.default_rng(0), 4, 5
    start, moves = np.full(n, 1 / n), 0.8 * np.eye(n) + 0.05
    rates, probs = rng.gamma(3, 3, (n, 3)), rng.dirichlet(np.ones(10), n)
    weights, means, variances = (
        np.full((n, 3), 1 / 3),
        rng.normal(size=(n, 3, 5)),
        np.ones((n, 3, 5)),
    )
    normals = Gaussian.from_params(means.reshape(-1, 5), variances.reshape(-1, 5), "diag")
    cases = {
        "Poisson": (Poisson.from_params(rates), hmm.PoissonHMM, {"lambdas_": rates}),
        "multinomial": (
            Multinomial.from_params(probs, 20),
            partial(hmm.MultinomialHMM, n_trials=20),
            {"emissionprob_": probs},
        ),
        "Gaussian mixture": (
            Mixture.from_params(weights, normals),
            partial(hmm.GMMHMM, n_mix=3),
            {"weights_": weights, "means_": means, "covars_": variances},
        ),
    }
    for name, (emission, kind, values) in cases.items():
        ours = HMM.from_params(start, moves, emission).set_params(max_iter=passes, tol=0)
        X = ours.sample(50_000, 0)[0]

        def refit(kind=kind, values=values, X=X):
            peer = kind(n, n_iter=passes, tol=-np.inf, init_params="", implementation="scaling")
            vars(peer).update(values, startprob_=start, transmat_=moves)
            # GMMHMM runs k-means even when it is given every value.
            peer._init = lambda X, lengths=None: peer._check_and_set_n_features(X)
            return peer.fit(X)

        np.testing.assert_allclose(ours.fit(X).history_, refit().monitor_.history, rtol=1e-3)
        compare(
            f"EM pass, {name}, 4 states × 50,000; hmmlearn", partial(ours.fit, X), refit, passes
        )


def regressions():
    long = HMM.from_params(
        "stationary", [[0.97, 0.03], [0.05, 0.95]], Gaussian.from_params([0, 2], [1, 1])
    )
    for name, y in ("federal funds", FEDERAL_FUNDS), ("5,000 steps", long.sample(5000, 0)[0][:, 0]):
        ours = HMM(Regression(covariance_type="tied"), start="stationary", random_state=0)
        X, peer = Lags().transform(y), MarkovRegression(y[1:], 2, exog=y[:-1])
        assert ours.fit(X).log_likelihood(X) > peer.fit().llf - 0.01
        compare(f"Whole lag-1 regression fit, {name}; statsmodels", partial(ours.fit, X), peer.fit)


def fallbacks():
    """Time inputs that fail a shortcut's check, and so take a slower kernel."""
    frozen = Workload("diag", 1, 4, 1, (100_000, 100_000), stay=1 - 1e-6)
    frozen.values[2][0][:] *= 0.01  # States that look alike leave the chain nothing to forget by.
    frozen.values[2][1][:] = 1
    outlying = Workload("diag", 1, 4, 1, (100_000, 100_000))
    outlying.data[0][::500] = 300
    ordered = Workload("diag", 2, 8, 1, (100_000, 100_000), banded=True)
    for name, workload, mode, calls in (
        ("a chain that barely mixes", frozen, "scaling", ("predict", "predict_proba", "score")),
        ("far outliers", outlying, "log", ("predict", "predict_proba", "score")),
        ("left to right", ordered, "log", ("filter",)),
    ):
        ours, peer, X = workload.ours(n_jobs=1), workload.hmmlearn(mode), workload.data[0]
        np.testing.assert_allclose(ours.log_likelihood(X), peer.score(X))
        for call in calls:
            theirs = getattr(peer, call, peer.score)  # Its `score` is its forward pass.
            compare(
                f"`{call}`, {name}; hmmlearn", partial(getattr(ours, call), X), partial(theirs, X)
            )


def main():
    warnings.simplefilter("ignore")
    header("Call, and its peer", "hmmkit", "Peer", "Ratio")
    for name in "returns", "casino":
        workload = replace(STANDARD[name], lengths=(50, 50))
        ours, peer, X = workload.ours(), workload.hmmlearn("scaling"), workload.data[0]
        compare(
            f"`sample`, a step of 20,000, {name}; hmmlearn",
            partial(ours.sample, 20_000),
            partial(peer.sample, 20_000),
            20_000,
        )
        value = X[0, 0].item()
        row(
            f"Stream `update`, {name}",
            duration(race({"": partial(ours.stream().update, value)})[""]),
            "",
            "",
        )

    banded, X = STANDARD["banded"].ours(max_iter=4, tol=0), STANDARD["banded"].data[2]
    dense = HMM.from_params(
        banded.startprob_, banded.transmat_ + 1e-30, banded.emission_
    ).set_params(max_iter=4, tol=0)
    compare(
        "`predict`, banded; hmmkit run dense", partial(banded.predict, X), partial(dense.predict, X)
    )
    compare("EM pass, banded; hmmkit run dense", partial(banded.fit, X), partial(dense.fit, X), 4)
    fallbacks()
    families()
    regressions()

    row("Importing hmmlearn", duration(script(PEER_IMPORT)), "", "")
    for steps in 500, 20_000:
        with tempfile.TemporaryDirectory() as cache:
            for when in "on an empty compile cache", "in a later process":
                seconds = script(START_UP.format(steps=steps), NUMBA_CACHE_DIR=cache)
                row(
                    f"First fit and predictions, {steps:,} steps, {when}", duration(seconds), "", ""
                )
    if sys.platform == "linux":
        row(
            "Extra memory of a default fit, 8 states × 5,000,000",
            f"{script(MEMORY):.0f} MB",
            "",
            "",
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
