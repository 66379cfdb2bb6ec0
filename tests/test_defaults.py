"""Spellings and settings that must give the right answer, or a quick and clear refusal."""

import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

import hmmkit
from hmmkit import HMM, HMMTagger, Lags, chains, select_n_states, split
from hmmkit import emissions as e

TRUTH = HMM.from_params(
    [0.5, 0.5],
    [[0.95, 0.05], [0.1, 0.9]],
    e.Gaussian.from_params([[0, 1], [3, 1]], [1, 1], "spherical"),
)
ROWS, STATES = TRUTH.sample(600, 0)
TABLE = pd.DataFrame(ROWS, columns=["x", "y"])


@pytest.mark.parametrize("seed", range(8))
def test_a_short_batch_does_not_throw_given_values_away(seed):
    model = HMM.from_params(TRUTH.startprob_, TRUTH.transmat_, TRUTH.emission_)
    model.partial_fit(TRUTH.sample(50, seed)[0])
    assert model.score(ROWS) > TRUTH.score(ROWS) - 0.02


def test_wrong_given_values_give_way_to_many_batches():
    wrong = e.Gaussian.from_params([[-1, 0], [2, 0]], [3, 3], "spherical")
    model = HMM.from_params([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], wrong)
    for seed in range(60):
        model.partial_fit(TRUTH.sample(100, seed + 1)[0])
    assert model.score(ROWS) > TRUTH.score(ROWS) - 0.02


@pytest.mark.parametrize("X", [TABLE, ROWS], ids=["table", "array"])
@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_a_mask_of_columns_picks_the_marked_ones(X, kind):
    def fitted(columns):
        return HMM(e.Columns([("one", e.Gaussian(), columns)]), random_state=0).fit(X)

    assert fitted(kind([True, False])).score(X) == fitted([0]).score(X)


def test_a_column_of_one_element_lists_is_not_many_sequences():
    with pytest.raises(ValueError, match=r"np.array\(X\)"):
        HMM(e.Categorical()).fit([[symbol] for symbol in STATES.tolist()])


def test_numpys_global_seed_decides_when_there_is_no_other():
    draws = []
    for seed in 1, 1, 2:
        np.random.seed(seed)  # noqa: NPY002
        draws.append(TRUTH.sample(5)[0])
    assert_array_equal(draws[0], draws[1])
    assert not np.array_equal(draws[0], draws[2])


def test_probabilities_out_of_fold_for_nested_labels():
    X, y, tagger = split(ROWS, [100] * 6), split(STATES, [100] * 6), HMMTagger(e.Gaussian())
    with pytest.raises(ValueError, match="cross_val_proba"):
        cross_val_predict(tagger, X, y, cv=3, method="predict_proba")
    found = hmmkit.cross_val_proba(tagger, X, y, cv=3)
    assert_allclose(found[0], clone(tagger).fit(X[2:], y[2:]).predict_proba(X[0]))


def test_probabilities_out_of_fold_for_one_sequence():
    tagger = HMMTagger(e.Gaussian())
    theirs = cross_val_predict(tagger, ROWS, STATES, cv=3, method="predict_proba")
    assert_allclose(hmmkit.cross_val_proba(tagger, TABLE, STATES, cv=3), theirs)


def test_a_groupby_is_split_into_folds_or_its_spelling_is_given():
    groups = TABLE.groupby(np.arange(600) // 100)
    listed, model = [rows for _, rows in groups], HMM(e.Gaussian(), random_state=0)
    tables = [select_n_states(model, X, [1, 2], criterion="held_out")[1] for X in (groups, listed)]
    pd.testing.assert_frame_equal(*tables)
    with pytest.raises(ValueError, match="for _, rows in"):
        cross_val_score(model, groups, cv=KFold(3))


def test_lags_name_their_columns_and_follow_set_output():
    lags = Lags(2).set_output(transform="pandas").fit(TABLE)
    lagged = lags.transform(TABLE)
    assert lagged.columns.tolist() == lags.get_feature_names_out().tolist()
    assert_array_equal(lagged.iloc[:, -1], TABLE["y"].shift(2))
    pipeline = make_pipeline(Lags(), HMM(e.Regression())).set_output(transform="pandas")
    assert np.isfinite(pipeline.fit(ROWS[:, :1]).score(ROWS[:, :1]))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_other_tables_give_what_pandas_gives(convert):
    table = TABLE.assign(word=np.where(STATES, "up", "down"))
    table.loc[3, "x"] = np.nan
    emission = e.Columns([("x", e.Gaussian(), "x"), ("word", e.Categorical(), "word")])
    model = HMM(emission, chain=chains.Covariates("y"), random_state=0)
    theirs, ours = clone(model).fit(table), clone(model).fit(convert(table))
    assert ours.feature_names_in_.tolist() == ["x", "y", "word"]
    shares = ours.predict_proba(convert(table))
    assert type(shares) is type(convert(table))
    assert_allclose(shares.to_pandas(), theirs.predict_proba(table))
    halves = [table[:300], table[300:].reset_index(drop=True)]
    assert clone(model).fit([*map(convert, halves)]).score(table) == model.fit(halves).score(table)


def test_every_public_class_shows_its_source():
    for module in hmmkit, e, chains:
        for name in module.__all__:
            if inspect.isclass(kind := getattr(module, name)):
                assert f"class {name}" in inspect.getsource(kind)


def test_a_short_prediction_takes_a_short_path():
    calls = []
    for model in TRUTH, HMM(e.Categorical()).fit(STATES):
        model.predict(X := ROWS[:50] if model is TRUTH else STATES[:50])
        calls.append(0)
        sys.setprofile(lambda frame, event, _: calls.append(calls.pop() + (event == "call")))
        model.predict(X)
        sys.setprofile(None)
    assert max(calls) <= 35


TOO_LARGE = """
import resource
import numpy as np
from hmmkit import HMM, HMMTagger, Lags
from hmmkit.chains import SemiMarkov
from hmmkit.emissions import Gaussian

x = np.random.default_rng(0).normal(size=1000)
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for call in (
    lambda: HMM(Gaussian(), 10_000).fit(x),
    lambda: HMM(Gaussian(), 10**9).fit(x),
    lambda: HMMTagger(Gaussian()).fit(x, x),
    lambda: Lags(10**9).fit_transform(x),
    lambda: HMM(Gaussian(), chain=SemiMarkov(max_age=10**6)).fit(x),
    lambda: HMM(Gaussian()).fit(np.resize(x, (3, 5000))),
):
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory is Linux's.")
def test_what_is_too_large_is_refused_within_a_cap_on_memory():
    done = subprocess.run(
        [sys.executable, "-c", TOO_LARGE], capture_output=True, text=True, timeout=120
    )
    messages = done.stdout.splitlines()
    assert len(messages) == 6, done.stderr
    assert all("limit" in message or "up to" in message for message in messages)


def test_diagonal_covariances_are_told_by_their_shape():
    assert e.Gaussian.from_params(np.zeros((3, 2)), np.ones((3, 2))).covariance_type == "diag"
    with pytest.raises(ValueError, match="covariance_type"):
        e.StudentT.from_params(np.zeros((2, 2)), np.ones((2, 2)), 4)


def test_an_iterator_gets_its_spelling():
    with pytest.raises(ValueError, match=r"list\(X\)"):
        HMM(e.Gaussian()).fit(rows for rows in split(ROWS, [300, 300]))
