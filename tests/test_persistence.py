import inspect
import os
import pickle
import pickletools
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import hmmkit
from hmmkit import HMM, HMMTagger, PerSequence, saved, token_scorer
from hmmkit.emissions import Categorical, Classifier, Gaussian
from tests import planted

X, Y = planted.two_levels(states=["a", "b"]).sample(100, 0)


class Mine(Gaussian):
    pass


@pytest.fixture
def path(tmp_path):
    hmmkit.save(HMM(Gaussian(), random_state=0).fit(X), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("name", ["model.joblib", "model.gz", "model.z", "model.xz", "model.bz2"])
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
    assert modules == {
        "hmmkit",
        "hmmkit.alphabet",
        "hmmkit.chains",
        "hmmkit.emissions",
        "hmmkit.persistence.format",
    }


def test_every_truncation_is_reported(path):
    whole = path.read_bytes()
    for size in range(0, whole.rindex(b"\nhmmkit crc32"), 37):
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
        patch.setattr("hmmkit.persistence.format.FORMAT", saved.FORMAT + 1)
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


@pytest.mark.parametrize("name", ["model", "model.gz"])
def test_no_flipped_bit_changes_a_model(name, tmp_path):
    model, path = planted.two_levels(), tmp_path / name
    hmmkit.save(model, path)
    whole, refused = path.read_bytes(), 0
    for position in range(len(whole)):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        path.write_bytes(damaged)
        try:
            loaded = hmmkit.load(path)
        except ValueError:
            refused += 1
        else:
            assert joblib.hash(loaded) == joblib.hash(model)
    assert refused > len(whole) - 25


DATES = pd.date_range("2020-01-01", periods=2, tz="Europe/Paris")


@pytest.mark.parametrize(
    "symbols",
    [
        pd.Index(["a", "b"]),
        pd.RangeIndex(2),
        pd.Series([1.5, 2.5], name="x"),
        pd.array([1, 2], "Int64"),
        pd.array(["a", "b"], "string"),
        pd.Categorical(["a", "b"]),
        pd.cut([0, 1], 2),
        pd.interval_range(0, 2),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
        pd.period_range("2020", periods=2, freq="M"),
        pd.to_timedelta([1, 2], "D"),
        DATES,
        list(DATES),
    ],
    ids=lambda symbols: type(symbols).__name__,
)
def test_pandas_objects_among_the_arguments(symbols, path):
    probs = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=["x", "y"])
    hmmkit.save([planted.model(Categorical.from_params(probs, symbols)), pd.NA, pd.NaT], path)
    model = hmmkit.load(path)[0]
    assert model.emission_.symbols_.tolist() == list(symbols)
    assert model.emission_.probs_[1, 1] == 0.8


def test_metadata_requests_are_kept(path):
    with sklearn.config_context(enable_metadata_routing=True):
        hmmkit.save(HMM(Gaussian()).set_fit_request(sequence_weight=True), path)
        routing = hmmkit.load(path).get_metadata_routing()
    assert routing.fit.requests == {"sequence_weight": True}


def test_a_read_only_file_is_kept(path):
    before = path.read_bytes()
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        hmmkit.save(planted.two_levels(), path)
    assert path.read_bytes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="Needs /dev/stdout and unnamed files.")
@pytest.mark.parametrize("mode", ["a", "w"])
def test_standard_output_is_written_in_place_and_a_kill_leaves_nothing(mode, tmp_path):
    code = """
import os
from hmmkit.saved import atomic_file
print("two")
with atomic_file("/dev/stdout") as file:
    file.write(b"three\\n")
print("four", flush=True)
with atomic_file("model") as file:
    file.write(b"half")
    os.kill(os.getpid(), 9)
"""
    with (tmp_path / "log").open(mode) as log:
        print("one", file=log, flush=True)
        subprocess.run([sys.executable, "-c", code], stdout=log, cwd=tmp_path, check=False)
    assert (tmp_path / "log").read_text().split() == ["one", "two", "three", "four"]
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


@pytest.mark.parametrize("module", [hmmkit, hmmkit.emissions, hmmkit.chains])
def test_every_public_class_leads_to_its_source(module):
    for name in module.__all__:
        assert f" {name}" in inspect.getsource(getattr(module, name))
