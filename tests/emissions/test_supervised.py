import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from hmmkit import HMM, HMMTagger, split
from hmmkit.emissions import Classifier, Gaussian, Words
from hmmkit.testing import check_emission

SOURCE = HMM.from_params(
    "stationary",
    [[0.99, 0.01], [0.04, 0.96]],
    Gaussian.from_params([[0, 0], [1, 1]], [1, 1], "spherical"),
)
TRAIN, TEST = SOURCE.sample(3000, 0), SOURCE.sample(3000, 1)
BEST = (SOURCE.predict(TEST[0]) == TEST[1]).mean()


@pytest.mark.parametrize(
    ("estimator", "loss"),
    [
        (LogisticRegression(), 0.01),
        (LinearSVC(), 0.01),
        (RandomForestClassifier(30, random_state=0), 0.03),
        (DecisionTreeClassifier(random_state=0), 0.07),
    ],
)
def test_smoothing_nears_the_true_model_even_if_overconfident(estimator, loss):
    assert HMMTagger(Classifier(estimator)).fit(*TRAIN).score(*TEST) > BEST - loss


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_scores_are_likelihood_ratios_whatever_the_class_prior(class_weight):
    tagger = HMMTagger(Classifier(LogisticRegression(class_weight=class_weight))).fit(*TRAIN)
    points = np.array([[0.0, 0], [0.5, 0.5], [1, 1]])
    assert_allclose(np.diff(tagger.emission_.log_likelihood(points))[:, 0], [-1, 0, 1], atol=0.2)


def as_dicts(X):
    return [{"a": a, "b": b} for a, b in X.tolist()]


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize(
    ("form", "estimator"),
    [
        (sparse.csr_matrix, LogisticRegression()),
        (as_dicts, make_pipeline(DictVectorizer(), LogisticRegression())),
    ],
)
def test_sparse_matrices_and_dicts(form, estimator, many):
    def shaped(X, y):
        return (
            ([form(part) for part in split(X, [1000, 2000])], split(y, [1000, 2000]))
            if many
            else (form(X), y)
        )

    check_emission(Classifier(estimator), form(TRAIN[0][:100]))
    assert HMMTagger(Classifier(estimator)).fit(*shaped(*TRAIN)).score(*shaped(*TEST)) > BEST - 0.01


def test_a_classifier_needs_labels():
    with pytest.raises(ValueError, match="Use HMMTagger"):
        HMM(Classifier(LogisticRegression())).fit(TRAIN[0])


def test_unknown_words_go_by_ending_shape_and_lower_case():
    lists = {
        "VERB": "walking talking singing reading eating the_going",
        "ADV": "slowly badly kindly quickly sadly soon soon soon soon",
        "NAME": "Anna Paris Boris Chile Delhi",
        "NUM": "12 340 7 1999 56",
    }
    pairs = [([word], [tag]) for tag, words in lists.items() for word in words.split()] * 3
    X, y = map(list, zip(*pairs, strict=True))
    tags = HMMTagger(Words()).fit(X, y).predict([["jumping"], ["oddly"], ["Oslo"], ["88"]])
    assert np.concatenate(tags).tolist() == ["VERB", "ADV", "NAME", "NUM"]
    check_emission(Words(), X)
