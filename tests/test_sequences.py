import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler

from hmmkit import HMM, HMMTagger, PerSequence, split
from hmmkit.data import batch, sequences
from hmmkit.emissions import Categorical, Gaussian
from tests import planted

MODEL = planted.two_levels(states=["low", "high"])
ROWS = MODEL.sample(12, 0)[0]
PARTS = [ROWS[:4], ROWS[4:8], ROWS[8:]]
DICE = planted.model(Categorical.from_params([[0.9, 0.1, 0], [0.2, 0.8, 0]], ["ab", ("c", 1), 7]))


@pytest.mark.parametrize(
    "form",
    [
        np.ravel,
        lambda X: X.ravel().tolist(),
        pd.DataFrame,
        lambda X: pd.Series(X[:, 0]),
        np.asfortranarray,
        lambda X: X.astype(object),
        lambda X: tuple(X.ravel()),
    ],
)
def test_forms_of_one_sequence(form):
    assert_allclose(MODEL.predict_proba(form(ROWS)), MODEL.predict_proba(ROWS))


@pytest.mark.parametrize(
    "many",
    [
        PARTS,
        tuple(PARTS),
        np.stack(PARTS),
        split(ROWS, [4, 4, 4]),
        [part.tolist() for part in PARTS],
        [PARTS[0].ravel(), PARTS[1], pd.Series(PARTS[2][:, 0])],
        pd.Series(PARTS),
    ],
)
def test_forms_of_many_sequences(many):
    results = MODEL.predict_proba(many)
    assert (results.shape, results.dtype) == ((3,), object)
    for result, part in zip(results, PARTS, strict=True):
        assert_allclose(result, MODEL.predict_proba(part))
    assert_allclose(MODEL.decode(many)[0], [MODEL.decode(part)[0] for part in PARTS])


def test_symbols_are_any_hashable():
    assert DICE.predict(["ab", "ab", ("c", 1), ("c", 1), ("c", 1)]).tolist() == [0, 0, 1, 1, 1]
    assert DICE.predict([["ab", "ab"], [("c", 1), ("c", 1)]])[1].tolist() == [1, 1]
    assert len(HMM(Categorical()).fit([[1, 2, 3], [3, 2, 1]]).predict([[1, 2], [3, 2]])) == 2


def test_impossible_sequences():
    assert DICE.score(["ab", 7]) == -np.inf
    assert DICE.score_samples(["ab", 7, "ab"])[1:].tolist() == [-np.inf] * 2
    with pytest.raises(ValueError, match=r"sequence 1: .* position 2"):
        DICE.predict([["ab"], ["ab", "ab", 7]])


def test_pandas_in_pandas_out():
    series = pd.Series(ROWS[:, 0], pd.date_range("2020", periods=12))
    assert MODEL.predict(series).index.equals(series.index)
    assert MODEL.score_samples(series).index.equals(series.index)
    assert MODEL.filter(series).columns.tolist() == ["low", "high"]
    assert MODEL.predict(split(series, [5, 7]))[1].index.equals(series.index[5:])


@pytest.mark.parametrize("empty", [[], np.empty(0), np.empty((0, 1))])
def test_an_empty_sequence_among_many(empty):
    X = [empty, ROWS, empty]
    assert [len(path) for path in MODEL.predict(X)] == [0, 12, 0]
    assert MODEL.predict_proba(X)[0].shape == (0, 2)
    assert MODEL.score(X) == MODEL.score(ROWS)
    assert HMM(Gaussian(), random_state=0).fit(X).score(X) == pytest.approx(
        HMM(Gaussian(), random_state=0).fit(ROWS).score(X)
    )


def test_large_inputs_are_read_in_blocks_with_the_same_result(monkeypatch):
    X, _ = planted.sequences(MODEL, [30_000, 0, 5, 50_000, 700])
    X = [pd.DataFrame(part.astype(np.float32), columns=["x"]) for part in X]

    def fitted():
        return planted.two_levels(3).set_params(max_iter=2, tol=0).fit(X)

    whole = fitted()
    monkeypatch.setattr(sequences, "_LARGEST_COPY", 10)
    monkeypatch.setattr(batch, "_KEPT_VALUES", 10)
    assert_array_equal(fitted().history_, whole.history_)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0.5, 1.0], [2.0, 3.0]], r"np.array\(X\) for one .* for s in X\] for many"),
        ([], "empty"),
        ([[], []], "empty"),
        ("abc", "is a string"),
        (np.zeros((3, 2)), "X has 2 features, but the emission is expecting 1"),
        (np.zeros((2, 2, 2, 2)), "4 dimensions"),
        ([ROWS, np.zeros((3, 2))], "same number of features"),
        ([ROWS, 1.0], "mixes sequences with single values"),
        ([ROWS, np.array([0, np.inf])], "infinite .* sequence 1, row 1, column 0"),
        (pd.DataFrame({"x": [1, "a"]}), "Expected a number, but X has 'a', at row 1, column 'x'"),
        ([pd.DataFrame({"x": [1]}), pd.DataFrame({"y": [1]})], "same columns"),
    ],
)
def test_bad_input_names_its_cause(X, message):
    with pytest.raises(ValueError, match=message):
        MODEL.predict(X)


def test_lengths_passed_as_y_are_caught():
    for call in HMM(Gaussian()).fit, HMMTagger(Gaussian()).fit, MODEL.score:
        with pytest.raises(ValueError, match=r"split\(X, lengths\)"):
            call(ROWS, [4, 8])
    with pytest.raises(ValueError, match="add up to 11"):
        split(ROWS, [4, 7])


def test_columns_must_match_those_of_the_fit(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="feature names should match"):
        HMM(Gaussian(), 1).fit(frame).predict(frame[["b", "a"]])
    with pytest.raises(NotFittedError):
        HMM(Gaussian()).predict(frame)


def test_masks_and_nullable_columns_are_gaps():
    expected = MODEL.score([np.array([1, np.nan, 3])] * 2)
    frame = pd.DataFrame({"x": pd.array([1, None, 3], dtype="Int64")})
    for part in np.ma.masked_equal([1, -999, 3], -999), frame:
        assert MODEL.score([part, part]) == MODEL.score(part) == expected
    assert MODEL.score(pd.concat([frame, frame]).groupby(np.repeat([0, 1], 3))) == expected
    scaled = PerSequence(StandardScaler()).fit_transform([frame.assign(y=1.0)] * 2)
    assert_array_equal(scaled[1]["x"], [-1, np.nan, 1])
