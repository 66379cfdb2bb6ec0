"""Classifiers with unusual settings, as emissions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from hmmkit import HMMTagger
from hmmkit.emissions import Classifier, Gaussian
from tests import planted

CORNERS = Gaussian.from_params([[0, 0], [2, 0], [0, 2], [2, 2]], np.ones(4), "spherical")
TRUTH = planted.model(CORNERS, states=[*"dbca"])
TRAIN, TEST = TRUTH.sample(800, 0), TRUTH.sample(1500, 1)
BEST = np.mean(TRUTH.predict(TEST[0]) == TEST[1])


@pytest.mark.parametrize(
    "estimator",
    [
        FrozenEstimator(LogisticRegression().fit(*TRUTH.sample(800, 2))),
        LogisticRegression(class_weight={"a": 5, "b": 1, "c": 1, "d": 0.5}),
    ],
    ids=["frozen", "weights by label"],
)
def test_it_nears_the_true_model(estimator):
    assert HMMTagger(Classifier(estimator)).fit(*TRAIN).score(*TEST) > BEST - 0.03


def test_scores_of_pairs_of_classes_are_not_taken_for_those_of_classes():
    shapes = (SVC(decision_function_shape=shape) for shape in ("ovo", "ovr"))
    pairs, classes = (HMMTagger(Classifier(each)).fit(*TRAIN).score(*TEST) for each in shapes)
    assert pairs == classes > SVC().fit(*TRAIN).score(*TEST) + 0.1


def test_sequence_weights_reach_the_classifier():
    X, y = [TRAIN[0], TRAIN[0] + 3], [TRAIN[1]] * 2
    tagger = HMMTagger(Classifier(LogisticRegression()))
    weighted = tagger.fit(X, y, sequence_weight=[1, 1e-4]).score(*TEST)
    assert_allclose(weighted, tagger.fit(*TRAIN).score(*TEST), atol=0.01)
    assert weighted > tagger.fit(X, y).score(*TEST) + 0.1


def test_a_chain_is_trusted_less_if_the_features_hold_the_neighbours():
    def with_neighbours(X):
        return np.hstack([np.roll(X, lag, axis=0) for lag in range(-3, 4)])

    (X, y), (later, truth) = TRUTH.sample(4000, 3), TRUTH.sample(4000, 4)
    X, later = with_neighbours(X), with_neighbours(later)
    alone = LogisticRegression().fit(X, y)
    assert HMMTagger(Classifier(alone)).fit(X, y).score(later, truth) > alone.score(later, truth)
