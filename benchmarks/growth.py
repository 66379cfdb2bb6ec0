"""Time each call at a usual size and at ten times that, to show what grows faster than its job."""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import hmmkit
from benchmarks.timing import duration, header, race, row
from hmmkit import HMM, HMMTagger, Lags, PerSequence, split
from hmmkit import emissions as e
from hmmkit.chains import Covariates, SecondOrder, SemiMarkov
from hmmkit_apps.casino import CheatDetector, simulate

MOVES = 0.85 * np.eye(3) + 0.05
LEVELS = np.array([[1.0, 6], [4, 2], [9, 9]])
NORMAL = HMM.from_params(
    "stationary", MOVES, e.Gaussian.from_params(LEVELS, np.ones((3, 2)), "diag")
)
FAMILIES = [
    e.StudentT.from_params(LEVELS, np.ones(3), 5, "spherical"),
    e.Poisson.from_params(LEVELS),
    e.NegativeBinomial.from_params(LEVELS, LEVELS),
    e.Bernoulli.from_params(LEVELS / 10),
    e.Multinomial.from_params(LEVELS / LEVELS.sum(axis=1, keepdims=True), 10),
    e.Gamma.from_params(LEVELS, LEVELS),
    e.VonMises.from_params(LEVELS / 3, LEVELS),
    e.Mixture.from_params(np.full((3, 2), 0.5), e.Gaussian.from_params(range(6), np.ones(6))),
    e.Columns.from_params(
        [
            ("a", e.Gamma.from_params([1, 2, 3], [1, 2, 3]), 0),
            ("b", e.Poisson.from_params([1, 4, 9]), 1),
        ]
    ),
    e.Regression.from_params([0, 1, 2], [1, 0, -1], [1, 1, 1]),
]


def calls(n, folder):
    """Yield the name of each call on `n` steps, and the call."""
    X, states = NORMAL.sample(n, 0)
    for emission in FAMILIES:
        model = HMM.from_params(np.full(3, 1 / 3), MOVES, emission).set_params(max_iter=10, tol=0)
        rows = X if isinstance(emission, e.Regression) else model.sample(n, 0)[0]
        yield f"10 EM passes, {type(emission).__name__}", partial(model.fit, rows)
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    yield "Default fit", partial(HMM(e.Gaussian(), 3, random_state=0).fit, X)
    yield "Default fit, 10% missing", partial(HMM(e.Gaussian(), 3, random_state=0).fit, holed)
    for chain in Covariates(1), SemiMarkov(), SecondOrder():
        model = HMM(e.Gaussian(), 3, chain=chain, random_state=0)
        yield f"Default fit, {type(chain).__name__}", partial(model.fit, X)
    yield "`partial_fit`", partial(clone(NORMAL).fit(X[:1000]).partial_fit, X)
    yield "Supervised fit", partial(HMMTagger(e.Gaussian()).fit, X, states)
    yield (
        "Supervised fit, 1% labelled",
        partial(HMMTagger(e.Gaussian()).fit, X, np.where(np.arange(n) % 100, np.nan, states)),
    )
    yield (
        "Supervised fit, Classifier",
        partial(HMMTagger(e.Classifier(LogisticRegression())).fit, X, states),
    )
    words = [f"w{value}" for value in (X[:, 0] * 100).astype(int)]
    yield (
        "Supervised fit, strings",
        partial((tagger := HMMTagger(e.Categorical())).fit, words, states),
    )
    yield "`predict`, strings", partial(tagger.predict, words)
    frame, lengths = pd.DataFrame(X, columns=["a", "b"]), np.full(n // 5, 5)
    yield "`predict_proba`, a DataFrame", partial(NORMAL.predict_proba, frame)
    yield (
        "`predict`, DataFrames of 100 steps",
        partial(NORMAL.predict, split(frame, np.full(n // 100, 100))),
    )
    yield "`predict`, sequences of 5 steps", partial(NORMAL.predict, tiny := split(X, lengths))
    yield (
        "`PerSequence`, sequences of 5 steps",
        partial(PerSequence(StandardScaler()).fit_transform, tiny),
    )
    yield "`Lags`", partial(Lags(3).transform, X)
    for name in "filter", "score_samples", "segments", "forecast", "residuals", "bic":
        yield f"`{name}`", partial(getattr(NORMAL, name), X)
    yield "Posterior decoding", partial(NORMAL.predict, X, method="posterior")
    yield "`n_best`, 10 paths", partial(NORMAL.n_best, X, 10)
    yield "`sample_posterior`, 10 paths", partial(NORMAL.sample_posterior, X, 10)
    yield (
        "Standard errors",
        partial(HMM(e.Gaussian("diag"), 3, random_state=0).fit(X).summary, X, errors=True),
    )
    large = HMMTagger(e.Categorical()).fit([f"w{i}" for i in range(n)], states)
    yield "`save`, as many symbols", partial(hmmkit.save, large, folder / f"{n}")
    yield "`load`, as many symbols", partial(hmmkit.load, folder / f"{n}")
    rolls = simulate(n, 0)[0]
    yield "Casino fit and report", lambda: CheatDetector().fit(rolls).report(rolls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000)
    parser.add_argument("--only", default="", help="time only the calls whose name holds this")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    header("Call", f"{options.steps:,} steps", f"{10 * options.steps:,} steps")
    with tempfile.TemporaryDirectory() as folder:
        sizes = (calls(n, Path(folder)) for n in (options.steps, 10 * options.steps))
        for (name, small), (_, large) in zip(*sizes, strict=True):
            if options.only in name:
                row(name, *map(duration, race({1: small, 10: large}, 3, budget=2).values()))


if __name__ == "__main__":
    main()
