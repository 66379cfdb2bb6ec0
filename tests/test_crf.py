"""The CRF against enumeration and against CRFsuite."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logsumexp
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn_crfsuite import CRF

import hmmkit
from hmmkit import CRFTagger, TokenFeatures, span_f1, token_scorer
from hmmkit.learning.crf.objective import Targets, loss_and_gradient
from hmmkit.schemes import Grammar
from tests.tagged import names


def noisy(n=40, seed=0):
    """Make dicts of several kinds of value, which tell three sticky labels apart, but not well."""
    rng, X, y = np.random.default_rng(seed), [], []
    for length in rng.integers(1, 7, n):
        path = np.cumsum(rng.random(length) < 0.4) + rng.integers(3)
        y.append(["xyz"[state % 3] for state in path])
        X.append(
            [
                {
                    "w": str(s % 3 + rng.integers(3)),
                    "v": abs(s % 3 + rng.normal()),
                    "on": bool(s % 2),
                }
                for s in path
            ]
        )
    return X, y


def path_scores(tagger, steps):
    """Score every path from the published weights alone."""
    states, moves = tagger.state_features_, tagger.transition_features_

    def score(path):
        total = sum(moves.get(pair, 0) for pair in itertools.pairwise(path))
        for step, label in zip(steps, path, strict=True):
            values = {f"w:{step['w']}": 1, "v": step["v"], "on": step["on"]}
            total += sum(value * states.get((name, label), 0) for name, value in values.items())
        return total

    return {path: score(path) for path in itertools.product("xyz", repeat=len(steps))}


@pytest.mark.parametrize("labels", [[0, 2, 1, 1, 0, 2], [0, -1, 1, -1, -1, 2]])
@pytest.mark.parametrize("constrained", [False, True])
def test_loss_and_gradient_equal_enumeration(labels, constrained):
    rng, grammar = np.random.default_rng(0), Grammar.free(3)
    grammar.first[1] = grammar.last[0] = grammar.moves[0, 1] = not constrained
    point, targets = (
        rng.normal(size=(9, 3)),
        Targets(np.array(labels), np.array([0, 4, 6]), np.array([2, 0.5])),
    )

    def enumerated(point):
        total = 0
        for steps, weight in ((range(4), 2), (range(4, 6), 0.5)):
            every, fitting = [], []
            for path in map(np.array, itertools.product(range(3), repeat=len(steps))):
                ends_well = grammar.first[path[0]] and grammar.last[path[-1]]
                if ends_well and grammar.moves[path[:-1], path[1:]].all():
                    every.append(point[steps, path].sum() + point[6 + path[:-1], path[1:]].sum())
                    if all(labels[t] in (-1, label) for t, label in zip(steps, path, strict=True)):
                        fitting.append(every[-1])
            total += weight * (logsumexp(every) - logsumexp(fitting))
        return total

    loss, slopes = loss_and_gradient(scores := point[:6].copy(), point[6:], grammar, targets)
    nudges = 1e-5 * np.eye(27).reshape(27, 9, 3)
    expected = [(enumerated(point + h) - enumerated(point - h)) / 2e-5 for h in nudges]
    assert loss == pytest.approx(enumerated(point))
    np.testing.assert_allclose(np.vstack((scores, slopes)).ravel(), expected, atol=1e-7)


def test_questions_equal_enumeration():
    X, y = noisy()
    tagger, steps = CRFTagger().fit(X, y), next(x for x in X if len(x) == 5)
    scores = path_scores(tagger, steps)
    total = logsumexp(list(scores.values()))
    ranked = sorted(scores, key=scores.get, reverse=True)
    shares = np.zeros((5, 3))
    for path, score in scores.items():
        shares[range(5), [*map("xyz".index, path)]] += np.exp(score - total)
    np.testing.assert_allclose(tagger.predict_proba(steps), shares, atol=1e-6)
    assert tagger.predict_marginals_single(steps)[2]["y"] == pytest.approx(shares[2, 1], abs=1e-6)
    assert tuple(tagger.predict(steps)) == tuple(tagger.predict_single(steps)) == ranked[0]
    for (found, path), expected in zip(tagger.n_best(steps, 4), ranked[:4], strict=True):
        assert (found, tuple(path)) == (pytest.approx(scores[expected] - total, abs=1e-5), expected)
    assert tagger.score_path(steps, ranked[9]) == pytest.approx(scores[ranked[9]] - total, abs=1e-5)
    assert tagger.segments(steps)["length"].sum() == 5


@pytest.mark.parametrize(("c1", "everything"), [(0, True), (0, False), (0.7, True)])
def test_the_optimum_is_crfsuites(c1, everything):
    X, y = noisy()
    X = [[{key: value for key, value in step.items() if value} for step in steps] for steps in X]
    options = {"all_possible_states": True, "all_possible_transitions": True} if everything else {}
    theirs = CRF("lbfgs", c1=c1, c2=0.5, epsilon=1e-9, delta=1e-10, **options).fit(X, y)
    ours = CRFTagger("lbfgs", c1=c1, c2=0.5, tol=1e-13, **options).fit(X, y)
    assert ours.history_[-1] == pytest.approx(theirs.training_log_.last_iteration["loss"], rel=1e-6)
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=2e-3)
    assert ours.transition_features_ == pytest.approx(theirs.transition_features_, abs=2e-3)


def test_adagrad_nears_the_same_optimum():
    X, y = noisy(200)
    exact = CRFTagger("lbfgs", c2=1, all_possible_states=True, all_possible_transitions=True).fit(
        X, y
    )
    online = CRFTagger("adagrad", c2=1, max_iterations=100, dropout=0, margin=0).fit(X, y)
    gaps = np.vstack(exact.predict_proba(X)) - np.vstack(online.predict_proba(X))
    assert np.abs(gaps).mean() < 0.015


def test_every_spelling_of_a_step_means_what_it_does_to_crfsuite():
    from pycrfsuite import ItemSequence

    steps = [
        {"w": "é", "n": 2, "x": -0.5, "yes": True, "no": False, "e": ""},
        {"w": ["a", "b"], "deep": {"k": "v", "z": 3.0, "more": {"s"}}},
        {"w": b"a", "n": np.float32(4), "long": "x" * 5000},
        ["w:a", "bare"],
        {},
    ]
    tagger = CRFTagger().fit([steps], [list("ababa")])
    meanings = ItemSequence(steps).items()
    assert set(tagger.features_) == {name for step in meanings for name in step} - {"no"}
    np.testing.assert_allclose(tagger.predict_proba(steps), tagger.predict_proba(meanings))
    twice, double = (tagger.predict_proba([[step]])[0] for step in (["bare"] * 2, {"bare": 2}))
    np.testing.assert_allclose(twice, double)


def test_lists_of_strings_as_one_sequence_or_many():
    X, y = [[["a", "b"], ["c"], []], [], [["c"], ["a"]]], [[0, 1, 1], [], [1, 0]]
    many, one = CRFTagger().fit(X, y), CRFTagger().fit(X[0], y[0])
    assert [path.tolist() for path in many.predict(X)] == y
    assert many.predict(X[2]).tolist() == y[2]
    assert one.predict(X[0]).tolist() == y[0]
    assert many.predict([[], ["a"]]).shape == (2,)
    assert [len(path) for path in many.predict([[], []])] == [0, 0]


def test_unseen_features_are_ignored():
    X, y = noisy()
    tagger = CRFTagger().fit(X, y)
    more = [step | {"new": "thing", "other": 7.0} for step in X[0]]
    np.testing.assert_array_equal(tagger.predict_proba(more), tagger.predict_proba(X[0]))


def test_a_weight_counts_a_sequence_so_often():
    X, y = noisy(12)
    counts = np.arange(12) % 3
    weighted = CRFTagger(tol=1e-13).fit(X, y, sequence_weight=counts)
    order = np.arange(12).repeat(counts)
    repeated = CRFTagger(tol=1e-13).fit([X[i] for i in order], [y[i] for i in order])
    assert weighted.state_features_ == pytest.approx(repeated.state_features_, abs=1e-3)


def sensors(n, seed):
    rng = np.random.default_rng(seed)
    states = np.cumsum(rng.random(n) < 0.05) % 3
    return rng.normal(np.c_[states, states == 1] * 1.5), states


@pytest.mark.parametrize("algorithm", ["auto", "adagrad"])
def test_measurements_in_any_units(algorithm):
    (X, y), (new, truth) = sensors(2000, 0), sensors(1000, 1)
    plain = CRFTagger(algorithm).fit(X, y)
    scaled = CRFTagger(algorithm).fit(X * [1e6, 1e-6] + [1e9, 0], y)
    assert plain.score(new, truth) > 0.93
    shares = scaled.predict_proba(new * [1e6, 1e-6] + [1e9, 0])
    np.testing.assert_allclose(shares, plain.predict_proba(new), atol=1e-3)
    assert (
        CRFTagger(algorithm).fit(sparse.csr_array(X), y).score(sparse.csr_array(new), truth) > 0.9
    )


def test_frames_with_gaps_and_categories():
    X, y = sensors(600, 0)
    frame = pd.DataFrame(X, pd.date_range("2020", periods=600), ["a", "b"])
    frame["room"] = np.where(y == 2, "hall", "den")
    frame.iloc[::7, 0], frame.iloc[::11, 2] = np.nan, None
    tagger = CRFTagger().fit([frame[:300], frame[300:]], [y[:300], y[300:]])
    assert tagger.score(frame, y) > 0.95
    assert tagger.predict(frame.assign(room="attic")).index.equals(frame.index)
    assert tagger.top_features(1, label=2)["feature"].item() in ("room:hall", "room:den")
    with pytest.raises(ValueError, match="feature names"):
        tagger.predict(frame[["b", "a", "room"]])


@pytest.fixture(scope="module")
def corpus():
    return names(300, 0), names(100, 1)


def test_text_with_unknown_labels_or_as_one_long_sequence(corpus):
    (words, tags), (new, truth) = corpus
    rng = np.random.default_rng(0)
    some = [[tag if rng.random() < 0.5 else None for tag in own] for own in tags]
    joined = [[*itertools.chain(*part)] for part in (words, tags)]
    for X, y in ((words, tags), (words, some), joined):
        assert span_f1(make_pipeline(TokenFeatures(), CRFTagger()).fit(X, y), new, truth) > 0.9


def test_only_the_ratios_of_weights_matter_without_penalties(corpus):
    X, y = TokenFeatures().transform(corpus[0][0]), corpus[0][1]
    tiny = CRFTagger().fit(X, y, sequence_weight=np.full(len(y), 2.0**-20))
    np.testing.assert_array_equal(tiny.coef_, CRFTagger().fit(X, y).coef_)


def test_l1_leaves_few_weights(corpus):
    X, y = TokenFeatures().transform(corpus[0][0]), corpus[0][1]
    dense, thin = (CRFTagger(c1=c1).fit(X, y) for c1 in (0, 0.5))
    assert np.count_nonzero(thin.coef_) < np.count_nonzero(dense.coef_) / 10
    assert thin.score(X, y) > 0.97


def test_results_depend_on_the_seed_and_not_on_threads(corpus):
    X, y = TokenFeatures().transform(corpus[0][0]), corpus[0][1]
    one, two, other = (
        CRFTagger(n_jobs=n, random_state=s).fit(X, y) for n, s in ((1, 0), (2, 0), (1, 1))
    )
    assert (one.coef_ == two.coef_).all()
    assert (one.coef_ != other.coef_).any()
    X, y = sensors(100_000, 0)
    one, two = (CRFTagger(n_jobs=n, max_iterations=3).fit(X, y) for n in (1, 2))
    assert (one.coef_ == two.coef_).all()


def test_large_input_is_scored_in_blocks(corpus):
    tagger = make_pipeline(TokenFeatures(), CRFTagger()).fit(*corpus[0])
    found = tagger.predict(corpus[1][0] * 300)
    assert (
        np.concatenate(found) == np.tile(np.concatenate(tagger.predict(corpus[1][0])), 300)
    ).all()


def test_partial_fit_takes_up_features_and_labels(corpus):
    (words, tags), (new, truth) = corpus
    describe, tagger = TokenFeatures().transform, CRFTagger()
    tagger.partial_fit(describe([["we", "met"]]), [["O", "O"]])
    for at in [*range(0, 300, 50)] * 2:
        tagger = pickle.loads(pickle.dumps(tagger))
        tagger.partial_fit(describe(words[at : at + 50]), tags[at : at + 50])
    assert tagger.classes_.tolist() == sorted({*itertools.chain(*tags)})
    assert span_f1(tagger, describe(new), truth) > 0.9

    tagger = CRFTagger().fit(describe(words), tags)
    before = tagger.predict_proba(describe(new[0]))
    with pytest.raises(TypeError, match="position 1"):
        tagger.partial_fit([[{"unheard": 1}, {"w": None}]], [["O", "O"]])
    np.testing.assert_array_equal(tagger.predict_proba(describe(new[0])), before)
    tagger.partial_fit(describe([["on", "Monday"]]), [["O", "B-DAY"]])
    assert span_f1(tagger, describe(new), truth) > 0.9


def test_searching_and_saving(corpus, tmp_path):
    (words, tags), (new, _) = corpus
    pipeline = make_pipeline(
        TokenFeatures(word_lists={"city": {"Oslo"}}), CRFTagger(max_iterations=5)
    )
    search = GridSearchCV(pipeline, {"crftagger__c2": [1e4, 0]}, scoring=span_f1, cv=2).fit(
        words, tags
    )
    assert search.best_params_ == {"crftagger__c2": 0}
    hmmkit.save(search.best_estimator_, tmp_path / "model")
    shares = hmmkit.load(tmp_path / "model").predict_proba(new[0])
    np.testing.assert_array_equal(shares, search.predict_proba(new[0]))
    scorer, described = token_scorer(f1_score, average="micro"), TokenFeatures().transform(words)
    assert cross_val_score(CRFTagger(), described, tags, scoring=scorer, cv=2).min() > 0.95


def test_progress_bar(capsys):
    CRFTagger("adagrad", max_iterations=3, verbose=True).fit(*noisy())
    assert "3/3" in capsys.readouterr().err


GOOD = {"w": "a"}


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([], [], "empty"),
        ([[], []], [[], []], "empty"),
        ([[GOOD], [GOOD, GOOD]], [["a"], ["b"]], "sequence 1.*position 1"),
        ([[GOOD], [GOOD, {"w": None}]], [["a"], ["a", "b"]], "sequence 1, position 1.*'w' is None"),
        ([[GOOD], [{"v": np.nan}]], [["a"], ["b"]], "sequence 1, position 0.*'v'.*finite"),
        ([[GOOD], [{"v": 10**400}]], [["a"], ["b"]], "sequence 1, position 0.*'v'.*finite"),
        ([[GOOD, {3: 1}]], [["a", "b"]], "position 1.*name must be a string"),
        ([[["a"], ["b", 2]]], [["a", "b"]], "position 1.*name must be a string"),
        ([[GOOD, 5]], [["a", "b"]], "position 1.*dict or a list"),
        ([[GOOD] * 9000 + [None]], [["a"] * 9001], "position 9000"),
        ([["raw", "words"]], [["a", "b"]], "position 0.*TokenFeatures"),
        (
            [np.ones((1, 1)), np.array([[1], [np.inf]])],
            [["a"], ["a", "b"]],
            "sequence 1, position 1",
        ),
        ([[GOOD]], [[None]], "no labels"),
    ],
)
def test_bad_input_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        CRFTagger().fit(X, y)


def test_wrong_use_is_named():
    with pytest.raises(NotFittedError):
        CRFTagger().top_features()
    for setting in ({"algorithm": "ap"}, {"c1": -1}, {"dropout": 1}, {"max_iterations": 0}):
        with pytest.raises(ValueError, match=next(iter(setting))):
            CRFTagger(**setting).fit(*noisy())
    tagger = CRFTagger().fit(*noisy())
    with pytest.raises(TypeError, match="named features"):
        tagger.predict(np.ones((3, 2)))
    with pytest.raises(TypeError, match="TokenFeatures"):
        tagger.predict([["raw", "words"]])
