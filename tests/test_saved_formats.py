"""Models saved by each release keep opening, and keep giving the same answers.

A new format adds its files with ``python -m tests.test_saved_formats``.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hmmkit
from hmmkit import HMM, HMMClassifier, HMMTagger, Lags, PerSequence, saved, split
from hmmkit import emissions as e
from hmmkit.chains import Covariates, Markov, SecondOrder, SemiMarkov
from hmmkit_apps.casino import CheatDetector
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
}


def answers(name, model):
    if name == "stream":
        return [model.update(4.0), model.smoothed()[0]]
    X = INPUTS[name]
    if name == "regression":
        X, model = model[0].transform(X), model[1]
    return np.asarray(model.predict_proba(X))[::7]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*/*.gz")), ids=lambda path: path.stem)
def test_a_saved_model_gives_the_same_answers(path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    assert_allclose(answers(path.stem, hmmkit.load(path)), expected, atol=1e-9)


def test_the_present_format_has_its_files():
    assert {path.stem for path in FIXTURES.glob(f"format-{saved.FORMAT}/*.gz")} == {
        *INPUTS,
        "stream",
    }


if __name__ == "__main__":
    normal = {"emission": e.Gaussian(), "random_state": 0}
    durations = HMM(**normal, chain=SemiMarkov(2, base=Markov(stickiness=1))).fit(TABLE["x"])
    (stream := durations.stream(lag=1)).update(3.0)
    lagged = PerSequence(Lags()).fit(TABLE["x"]), HMM(e.Regression(), random_state=0)
    models = {
        "families": HMM(EVERYTHING, states=["a", "b"], random_state=0).fit(TABLE),
        "online": HMM(**normal).partial_fit(TABLE["x"]),
        "covariates": HMM(**normal, chain=Covariates("z")).fit(INPUTS["covariates"]),
        "durations": durations,
        "stream": stream,
        "regression": [lagged[0], lagged[1].fit(lagged[0].transform(TABLE["x"]))],
        "words": HMMTagger(e.Words(), chain=SecondOrder()).fit(TABLE["word"], STATES),
        "classifier": HMMClassifier(HMM(**normal)).fit(INPUTS["classifier"], [0, 1] * 3),
        "casino": CheatDetector("learn").fit(DURBIN_ROLLS),
    }
    (folder := FIXTURES / f"format-{saved.FORMAT}").mkdir(parents=True)
    for name, model in models.items():
        hmmkit.save(model, folder / f"{name}.gz")
    found = {name: np.asarray(answers(name, model)).tolist() for name, model in models.items()}
    (folder / "answers.json").write_text(json.dumps(found))
