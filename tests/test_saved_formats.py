"""Models saved by each release keep opening, and keep giving the same answers.

A new format adds its files with ``python -m tests.test_saved_formats``.
"""

import gzip
import json
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.base import clone

import hmmkit
from hmmkit import (
    HMM,
    BayesianHMM,
    CRFTagger,
    HMMClassifier,
    HMMTagger,
    Lags,
    PerSequence,
    TokenFeatures,
    saved,
    split,
)
from hmmkit import emissions as e
from hmmkit.chains import ContinuousTime, Covariates, Markov, SecondOrder, SemiMarkov
from hmmkit_apps.casino import CheatDetector
from tests.emissions.plugins import Waits
from tests.planted import blocks
from tests.published import DURBIN_ROLLS

FIXTURES = Path(__file__).parent / "fixtures"
STATES = blocks(6, 10)
NOISE = np.sin(np.arange(60.0) ** 2)
TABLE = pd.DataFrame(
    {
        "x": 3 + 2 * STATES + NOISE,
        "z": np.roll(NOISE, 7),
        "n": (3 + 5 * STATES + 3 * NOISE).round(),
        "m": (5 - 2 * STATES + 2 * np.roll(NOISE, 3)).round(),
        "bit": (STATES + NOISE > 0.5).astype(int),
        "word": np.where(STATES + NOISE > 0.4, "Walking", "sat"),
    }
)
PARTS = {
    "x": [e.Gaussian(), e.StudentT(), e.Gamma(), e.Mixture(e.Gaussian("diag"))],
    "z": [e.VonMises()],
    "n": [e.Poisson(), e.NegativeBinomial()],
    "bit": [e.Bernoulli()],
    "word": [e.Categorical()],
}
EVERYTHING = e.Columns(
    [(type(part).__name__, part, column) for column, parts in PARTS.items() for part in parts]
    + [("Multinomial", e.Multinomial(), ["n", "m"])]
)

CONDITIONAL = e.Columns(
    [
        ("choice", e.GLM("bernoulli", "bit", ["z"]), ["bit", "z"]),
        ("size", e.Distribution(stats.weibull_min, loc=0), "x"),
        ("count", e.ZeroInflated(e.Poisson()), "n"),
    ]
)

# None holds an object of scikit-learn, whose own files change with its releases.
INPUTS = {
    "families": TABLE,
    "online": TABLE["x"],
    "covariates": TABLE[["x", "z"]],
    "durations": TABLE["x"],
    "regression": TABLE["x"],
    "words": TABLE["word"].str.lower(),
    "classifier": split(TABLE["z"], [10] * 6),
    "casino": DURBIN_ROLLS,
    "stream": TABLE["x"],
    "covariate-stream": TABLE[["x", "z"]],
    "held": TABLE[["x", "z"]],
    "sparse": TABLE["x"],
    "ordered": TABLE["x"],
    "stationary": TABLE["n"],
    "plugin": TABLE["x"],
    "unfitted": TABLE["x"],
    "conditional": TABLE[["bit", "z", "x", "n"]],
    "autoregression": TABLE["x"],
    "continuous": TABLE[["x"]].assign(time=(1.5 + NOISE).cumsum()),
    "shared": TABLE[["x", "z", "n"]],
    "posterior": TABLE["x"],
    "field": TABLE["word"].tolist(),
}


def build():
    normal = {"emission": e.Gaussian(), "random_state": 0}
    durations = HMM(**normal, chain=SemiMarkov(2, base=Markov(stickiness=1))).fit(TABLE["x"])
    covariates = HMM(**normal, chain=Covariates("z")).fit(INPUTS["covariates"])
    (stream := durations.stream(lag=1)).update(3.0)
    (driven := covariates.stream(lag=2)).update([3.0, 0.5])
    lagged = PerSequence(Lags()).fit(TABLE["x"]), HMM(e.Regression(), random_state=0)
    moves, levels = [[0.9, 0.1], [0.2, 0.8]], e.Gaussian.from_params([3, 5], [1, 1])
    pairs = e.Gaussian.from_params([[3, 0], [5, 0]], np.eye(2), "tied")
    (waits := Waits()).means_ = np.array([3.0, 5.0])
    given = {
        "held": (moves, pairs, {"means": [1], "transmat": [0], "startprob": None}),
        "sparse": (sparse.csr_array(moves), levels, {"transmat": [1]}),
        "plugin": (moves, waits, {"means": [0]}),
    }
    return {
        "families": HMM(EVERYTHING, states=["a", "b"], random_state=0).fit(TABLE),
        "online": HMM(**normal).partial_fit(TABLE["x"]),
        "covariates": covariates,
        "durations": durations,
        "stream": stream,
        "covariate-stream": driven,
        "regression": [lagged[0], lagged[1].fit(lagged[0].transform(TABLE["x"]))],
        "words": HMMTagger(e.Words(), chain=SecondOrder()).fit(TABLE["word"], STATES),
        "classifier": HMMClassifier(HMM(**normal)).fit(INPUTS["classifier"], [0, 1] * 3),
        "casino": CheatDetector("learn").fit(DURBIN_ROLLS),
        "ordered": HMM(**normal, chain=Markov("left-to-right", last=1)).fit(TABLE["x"][:20]),
        "stationary": HMM(e.Poisson(), start="stationary", random_state=0).fit(TABLE["n"]),
        "unfitted": HMM.from_params([0.5, 0.5], moves, levels),
        "conditional": HMM(CONDITIONAL, random_state=0).fit(INPUTS["conditional"]),
        "autoregression": HMM(e.Autoregression(1, form="mean"), random_state=0).fit(TABLE["x"]),
        "continuous": HMM(**normal, chain=ContinuousTime("time")).fit(INPUTS["continuous"]),
        "shared": HMM(e.FactorStudentT(1), shared=["dofs"], random_state=0).fit(INPUTS["shared"]),
        "posterior": BayesianHMM(**normal, n_draws=20, n_warmup=20, n_chains=2).fit(TABLE["x"]),
        "field": [
            features := TokenFeatures().fit(INPUTS["field"]),
            CRFTagger(random_state=0).fit(features.transform(INPUTS["field"]), STATES),
        ],
    } | {
        name: HMM.from_params([0.5, 0.5], *values).set_params(fixed=fixed).fit(INPUTS[name])
        for name, (*values, fixed) in given.items()
    }


def answers(name, model):
    """Ask a model everything that it can answer."""
    X = INPUTS[name]
    if "stream" in name:
        updates = [model.update(row) for row in X.to_numpy()[:5]]
        return {"update": updates, "smoothed": model.smoothed(), "total": model.log_likelihood}
    if name in ("regression", "field"):
        X, model = model[0].transform(X), model[1]
    found = {"predict_proba": model.predict_proba(X), "predict": pd.factorize(model.predict(X))[0]}
    if name in ("classifier", "casino", "field", "posterior"):
        return found
    stream, future = model.stream(), X[-2:] + 9 if name == "continuous" else X[-2:]
    found |= {
        "filter": model.filter(X),
        "score_samples": model.score_samples(X),
        "decode": model.decode(X)[0],
        "score_path": model.score_path(X, model.predict(X, method="posterior")),
        "n_best": [score for score, _ in model.n_best(X, 3)],
        "sample_posterior": model.sample_posterior(X, 3, 0) == model.states_[0],
        "segments": model.segments(X)[["start", "length", "confidence"]],
        "bic": model.bic(X),
        "forecast": model.forecast(X, 2, future=future).states,
        "stream": [stream.update(row) for row in X.to_numpy()[:3]],
        "startprob": model.startprob_,
    }
    if name != "durations":  # Format 1 misstated the mean stays.
        values = model.summary(X).parameters["value"]
        guesses = values.index.get_level_values("of").str.match(r"\((unknown|.* another case)")
        found["summary"] = values[~guesses].sort_values()  # Format 1 left those out.
    if name != "plugin":
        found["residuals"] = model.residuals(X, 0)
    if name not in ("covariates", "regression", "plugin", "conditional", "continuous"):
        found["sample"] = model.sample(20, 0)[1] == model.states_[0]
    if name not in ("words", "unfitted", "durations"):  # Given values used to be thrown away.
        found["partial_fit"] = model.partial_fit(X[:30]).predict_proba(X)
    if name in ("held", "sparse", "plugin", "unfitted"):
        found["refit"] = clone(model).fit(X).score(X)
    return found


def opened(path, load=hmmkit.load):
    return load(path) if load is joblib.load else load(path, trusted=[Waits])


def recorded(folder):
    return json.loads(gzip.decompress((folder / "calls.json.gzip").read_bytes()))


PATHS = sorted(FIXTURES.glob("format-*/*.gz"))
each_file = pytest.mark.parametrize("path", PATHS, ids=lambda p: f"{p.parent.name}-{p.stem}")


@each_file
@pytest.mark.parametrize("load", [hmmkit.load, joblib.load], ids=["hmmkit", "joblib"])
def test_a_saved_model_gives_the_same_answers(path, load):
    found = answers(path.stem, opened(path, load))
    for call, expected in recorded(path.parent)[path.stem].items():
        # What is learned after loading may differ within the tolerance of EM.
        tolerance = 1e-4 if call in ("partial_fit", "refit") else 1e-8
        assert_allclose(np.array(found[call], float), expected, 0, tolerance, err_msg=call)


@each_file
def test_a_model_is_saved_again_whole_and_without_private_attributes(path):
    answers(path.stem, used := opened(path))
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(used)) if type(word) is str]
    of_numpy_and_scipy = {"_reconstruct", "_frombuffer", "_shape", "_has_canonical_format"}
    assert {w for w in words if w.startswith("_")} <= of_numpy_and_scipy | {"_has_sorted_indices"}
    again = answers(path.stem, pickle.loads(pickle.dumps(opened(path))))
    for call, expected in answers(path.stem, opened(path)).items():
        assert_allclose(np.array(again[call], float), np.array(expected, float), err_msg=call)


def test_the_present_format_has_its_files():
    assert {path.stem for path in FIXTURES.glob(f"format-{saved.FORMAT}/*.gz")} >= {*INPUTS}


if __name__ == "__main__":
    (folder := FIXTURES / f"format-{saved.FORMAT}").mkdir(exist_ok=True)
    calls = {}
    for name, model in build().items():
        if not (path := folder / f"{name}.gz").exists():
            hmmkit.save(model, path)
        found = answers(name, opened(path))
        calls[name] = {call: np.array(values, float).tolist() for call, values in found.items()}
    (folder / "calls.json.gzip").write_bytes(gzip.compress(json.dumps(calls).encode()))
