import os
import pickle
import pickletools

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import hmmkit
from hmmkit import HMM, HMMTagger, PerSequence, saved, token_scorer
from hmmkit.emissions import Classifier, Gaussian
from tests import planted

X, Y = planted.two_levels(states=["a", "b"]).sample(100, 0)


class Mine(Gaussian):
    pass


@pytest.fixture
def path(tmp_path):
    hmmkit.save(HMM(Gaussian(), random_state=0).fit(X), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("name", ["model.joblib", "model.gz"])
@pytest.mark.parametrize(
    "model",
    [
        HMM(Gaussian(), random_state=np.random.RandomState(0)),
        HMM(Gaussian(), random_state=np.random.default_rng(0)),
        make_pipeline(FunctionTransformer(np.tanh), PerSequence(StandardScaler()), HMM(Gaussian())),
        HMMTagger(Classifier(LogisticRegression())),
        HMM.from_params(
            pd.Series([0.5, 0.5]),
            sparse.dia_array(planted.sticky(2)),
            Gaussian.from_params([0, 4], [1, 1]),
        ),
        GridSearchCV(HMMTagger(Gaussian()), {"tol": [1e-3]}, scoring=token_scorer(), cv=KFold(2)),
        HMMTagger(Classifier(RandomForestClassifier(3))),
    ],
)
def test_round_trip(model, name, tmp_path):
    hmmkit.save(model.fit(X, Y), tmp_path / name)
    for load in hmmkit.load, joblib.load:
        assert_array_equal(load(tmp_path / name).predict_proba(X), model.predict_proba(X))


def test_classes_are_saved_by_their_public_path():
    words = [value for _, value, _ in pickletools.genops(pickle.dumps(planted.two_levels()))]
    modules = {word for word in words if isinstance(word, str) and word.startswith("hmmkit")}
    assert modules == {"hmmkit", "hmmkit.alphabet", "hmmkit.chains", "hmmkit.emissions"}


def test_every_truncation_is_reported(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 37):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            hmmkit.load(path)


@pytest.mark.parametrize(
    "content", [b"date,price\n", b"\x89PNG", pickle.dumps({"a": 1}), pickle.dumps(StandardScaler())]
)
def test_foreign_files(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not an hmmkit model"):
        hmmkit.load(path)


def test_a_newer_format(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved, "FORMAT", saved.FORMAT + 1)
        hmmkit.save(planted.two_levels(), path)
    for load in hmmkit.load, joblib.load:
        with pytest.raises(ValueError, match="newer"):
            load(path)


@pytest.mark.parametrize("wrap", [lambda call: call, lambda call: np.array([call, None])])
def test_unlisted_code_is_refused_before_it_runs(path, wrap):
    folder = path.with_name("made")

    class Call:
        def __reduce__(self):
            return os.mkdir, (str(folder),)

    joblib.dump([planted.two_levels(), wrap(Call())], path)
    with pytest.raises(ValueError, match=r"\.mkdir"):
        hmmkit.load(path)
    assert not folder.exists()


def test_own_classes_can_be_admitted(path):
    hmmkit.save(HMM(Mine()).fit(X), path)
    with pytest.raises(ValueError, match=r"Mine.*trusted"):
        hmmkit.load(path)
    for trusted in [Mine], True:
        assert isinstance(hmmkit.load(path, trusted=trusted).emission_, Mine)


def test_a_failed_save_keeps_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(pickle.PicklingError):
        hmmkit.save([X, lambda: 0], path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
