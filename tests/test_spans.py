"""Span scores against seqeval, and the rules of tagging schemes."""

import re
from itertools import pairwise

import numpy as np
import pytest
from seqeval.metrics import classification_report
from sklearn.pipeline import make_pipeline

from hmmkit import CRFTagger, HMMTagger, TokenFeatures, span_f1, span_report, spans
from hmmkit.chains import Markov, SecondOrder
from hmmkit.emissions import Categorical, Gaussian, Words
from tests.tagged import names


@pytest.mark.parametrize("roles", ["BI", "BIES"])
@pytest.mark.parametrize("seed", range(5))
def test_scores_are_seqevals_even_for_illegal_tags(roles, seed):
    rng = np.random.default_rng(seed)
    labels = ["O", "O"] + [f"{role}-{kind}" for role in roles for kind in ("A", "B-C", "LOC")]
    true = [rng.choice(labels[:-1], n).tolist() for n in rng.integers(0, 9, 30)]
    found = [
        [tag if rng.random() < 0.7 else str(rng.choice(labels)) for tag in own] for own in true
    ]
    expected = classification_report(true, found, output_dict=True, zero_division=0)
    report = span_report(true, found)
    assert report.index.tolist() == list(expected)
    np.testing.assert_allclose(report, [list(row.values()) for row in expected.values()])
    assert span_f1(true, found, average="macro") == pytest.approx(expected["macro avg"]["f1-score"])


def test_scores_without_spans_or_labels():
    assert span_f1([["O"]], [["O"]]) == span_f1(["B-X"], ["O"]) == 0
    assert span_f1(["B-X", "O", None, "I-Y"], ["B-X", "O", "B-Z", "O"]) == 1
    with pytest.raises(ValueError, match="Sequence 1 has 1 steps in y_true, but 2"):
        span_f1([["O"], ["O"]], [["O"], ["O", "O"]])
    with pytest.raises(ValueError, match="mark no spans"):
        span_f1(["NOUN"], ["VERB"])


def test_spans_with_offsets():
    tags, tokens = [["U-X"], [], ["O", "B-Y", "L-Y"]], [["a"], [], ["a", "a", "é"]]
    table = spans(tags, tokens, ["a", "", " a a  é"])
    assert table.to_numpy().tolist() == [[0, 0, 1, "X", "a", 0, 1], [2, 1, 3, "Y", "a  é", 3, 7]]
    assert spans(list("BMESBE"))[["start", "stop"]].to_numpy().tolist() == [[0, 3], [3, 4], [4, 6]]
    with pytest.raises(ValueError, match="sequence 2, position 2"):
        spans(tags, tokens, ["a", "", "a a e"])


LEGAL = {
    "BIO": r"(O |B-(\w+) (I-\2 )*)*",
    "IOB1": r"(O |I-(\w+) ([IB]-\2 )*)*",
    "BIOES": r"(O |S-\w+ |B-(\w+) (I-\2 )*E-\2 )*",
    "BMES": r"(S |B (M )*E )*",
}
TAGGERS = {
    "crf": lambda: make_pipeline(TokenFeatures(), CRFTagger(max_iterations=2)),
    "symbols": lambda: HMMTagger(Categorical(), chain=Markov(pseudocount=5)),
    "second order": lambda: HMMTagger(Words(), chain=SecondOrder()),
}


@pytest.mark.parametrize("scheme", LEGAL)
@pytest.mark.parametrize("kind", TAGGERS)
def test_predictions_are_legal(scheme, kind):
    words, tags = names(150, 0, scheme.replace("BMES", "BIOES"))
    if scheme == "BMES":
        tags = [[{"O": "S", "I": "M"}.get(tag[0], tag[0]) for tag in own] for own in tags]
    else:  # One slip in the labels does not lift the rule.
        tags[0][2] = ("B" if scheme == "IOB1" else "I") + tags[0][2][1:]
    tagger, rng = TAGGERS[kind]().fit(words, tags), np.random.default_rng(0)
    assert tagger.score(words, tags) > 0.9
    shuffled = [rng.permutation(own)[: rng.integers(1, 6)].tolist() for own in words]
    for method in ("viterbi", "posterior"):
        for path in tagger.predict(shuffled, method=method):
            assert re.fullmatch(LEGAL[scheme], " ".join(path) + " "), path


@pytest.mark.parametrize("make", [CRFTagger, lambda **given: HMMTagger(Gaussian(), **given)])
def test_other_constraints(make):
    path = np.arange(60) // 5 % 3
    X = path + np.random.default_rng(0).normal(0, 0.05, 60)
    y, cycle = np.array(list("BES"))[path], [*zip("BESBES", "BESESB", strict=True)]
    backward = X[::-1]
    # These letters could be a scheme's, but the labels do not follow it.
    assert (make().fit(X, y).predict(X) == y).all()
    found = make(allowed=cycle).fit(X, y).predict(backward)
    assert set(pairwise(found)) <= set(cycle)
    found = make(allowed=Markov(first="B", last="S")).fit(X, y).predict(backward)
    assert (found[0], found[-1]) == ("B", "S")
    with pytest.raises(ValueError, match="sequence 0, position 15"):
        make(allowed="left-to-right").fit(X, y)


def test_the_users_chain_is_left_alone():
    HMMTagger(Words(), chain=SecondOrder(base=(base := Markov()))).fit(*names(20, 0))
    assert (base.allowed, base.first) == (None, None)


def test_the_scheme_can_be_lifted():
    words, tags = names(50, 0)
    assert HMMTagger(Categorical()).fit(words, tags).startprob_[2:4].max() == 0
    assert HMMTagger(Categorical(), allowed=None).fit(words, tags).transmat_.min() > 0
