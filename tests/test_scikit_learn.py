import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from hmmkit import HMM, HMMClassifier, HMMTagger, Lags, PerSequence, token_scorer
from hmmkit.emissions import Categorical, Gaussian
from tests import planted

SOURCE = planted.model(Gaussian.from_params([[0, 0], [3, 3]], [[[1, -0.9], [-0.9, 1]]] * 2))
MANY = planted.sequences(SOURCE, [60] * 9)
ONE = SOURCE.sample(600, 0)
NOT_FOR_SEQUENCES = {
    "check_methods_sample_order_invariance": "The order of the rows is the data.",
    "check_methods_subset_invariance": "A step's label depends on its neighbours.",
    "check_fit1d": "A 1-D array is one sequence of one feature.",
}


@parametrize_with_checks(
    [HMM(Gaussian()), HMMTagger(Gaussian())], expected_failed_checks=lambda _: NOT_FOR_SEQUENCES
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("data", [ONE, MANY], ids=["one", "many"])
def test_grid_search_in_a_pipeline(data):
    pipeline = make_pipeline(PerSequence(StandardScaler()), HMM(Gaussian(), random_state=0))
    grid = {"hmm__emission__covariance_type": ["diag", "full"], "hmm__n_states": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2, error_score="raise").fit(data[0])
    assert search.best_params_ == {"hmm__emission__covariance_type": "full", "hmm__n_states": 2}


@pytest.mark.parametrize("data", [ONE, MANY], ids=["one", "many"])
def test_cross_validation(data):
    X, y = data
    tagger = HMMTagger(Gaussian())
    assert_array_equal(np.hstack(cross_val_predict(tagger, X, y, cv=3)), np.hstack(y))
    for scoring in None, token_scorer(), token_scorer(f1_score, average="macro"):
        assert cross_val_score(tagger, X, y, cv=3, scoring=scoring).tolist() == [1, 1, 1]
    shares = cross_val_predict(HMM(Gaussian(), random_state=0), X, cv=3, method="predict_proba")
    assert_array_equal(np.vstack(shares).argmax(axis=1), np.hstack(y))


def test_token_scorer_skips_unknown_labels():
    model = planted.two_levels(20)
    assert token_scorer()(model, [[0, 0, 20], [20]], [[0, None, 0], [1]]) == pytest.approx(2 / 3)


def test_chain_settings_need_no_chain():
    assert HMM(Gaussian()).set_params(chain__stickiness=5).chain.stickiness == 5


def test_per_sequence_pools_the_fit_and_does_not_leak():
    X = [np.array([[1.0], [2]]), np.empty((0, 1)), np.array([[10.0], [20], [40]])]
    scaled = PerSequence(StandardScaler()).fit_transform(X)
    assert_allclose(np.vstack(scaled), StandardScaler().fit_transform(np.vstack(X)))
    differences = PerSequence(FunctionTransformer(np.diff, kw_args={"axis": 0})).fit_transform(X)
    assert [part.ravel().tolist() for part in differences] == [[1], [], [10, 20]]


@pytest.mark.parametrize(
    "transformer",
    [
        StandardScaler(),
        make_column_transformer((StandardScaler(), ["a", "b"]), verbose_feature_names_out=False),
    ],
)
def test_per_sequence_keeps_pandas_labels(transformer):
    X = [pd.DataFrame(part, range(i, i + 60), ["a", "b"]) for i, part in enumerate(MANY[0])]
    result = PerSequence(transformer).fit_transform(X)[3]
    assert result.index.equals(X[3].index)
    assert result.columns.tolist() == ["a", "b"]


def test_lags_stay_inside_their_sequence():
    first, second = Lags(2).fit_transform([np.array([1.0, 2, 3]), np.array([7.0, 8])])
    assert_array_equal(first, [[1, np.nan, np.nan], [2, 1, np.nan], [3, 2, 1]])
    assert_array_equal(second, [[7, np.nan, np.nan], [8, 7, np.nan]])
    frame = Lags(1, "b").transform(pd.DataFrame({"a": ["x", "y"], "b": [1, 2]}, [5, 6]))
    assert frame.loc[6].to_dict() == {"a": "y", "b": 2, "b_lag1": 1}


def test_given_values_are_refined_afresh_at_every_fit():
    model = planted.two_levels(2).set_params(max_iter=3, tol=0)
    X = planted.two_levels(5).sample(200, 0)[0]
    start = model.log_likelihood(X)
    for each in model, model, clone(model):
        assert each.fit(X).n_iter_ == 3
        assert each.history_[0] == pytest.approx(start)


def test_classifier_tells_sequences_apart_by_their_dynamics():
    X = [
        part
        for stay in (0.9, 0.2)
        for part in planted.sequences(planted.two_levels(stay=stay), range(30, 45))[0]
    ]
    y = ["slow"] * 15 + ["fast"] * 15
    classifier = HMMClassifier(HMM(Gaussian(), random_state=0))
    assert cross_val_score(classifier, X, y, cv=3).mean() > 0.95

    classifier.fit(X[5:], y[5:])
    joint = np.exp([model.log_likelihood(X[0][:3]) for model in classifier.estimators_]) * [15, 10]
    assert_allclose(classifier.predict_proba([X[0][:3]]), [joint / joint.sum()])


def test_classifier_counts_a_symbol_against_a_class_that_never_had_it():
    classifier = HMMClassifier(HMM(Categorical(), 1)).fit([list("abab"), list("xyxy")], [0, 1])
    assert classifier.predict([list("ab"), list("xy")]).tolist() == [0, 1]
