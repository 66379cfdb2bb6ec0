import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from hmmkit import CRFTagger, TokenFeatures
from tests.tagged import names

ODD = ["Ærø-19", "北京", "", "a b", "İx", "🙂", "\0", "x" * 300, "Ærø-19"]


def test_features_equal_plain_slices():
    first, _, second = TokenFeatures().transform([ODD, [], ["End"]])
    for at, (word, step) in enumerate(zip(ODD, first, strict=True)):
        lower = word.lower()
        expected = {"word": word, "lower": lower, "lower[-1]": ["<edge>", *ODD][at].lower()}
        for n in range(1, 5):
            fits = len(lower) >= n
            expected |= {f"prefix{n}": lower[:n] * fits, f"suffix{n}": lower[-n:] * fits}
        assert {name: step.get(name, "") for name in expected} == expected
    assert first[0]["shape"] == "Xx-d"
    assert first[0]["lower lower[+1]"] == "ærø-19 北京"
    assert second[0]["lower[-1]"] == second[0]["lower[+2]"] == "<edge>"


def test_the_table_and_its_dicts_train_the_same_model():
    words, tags = names(40, 0)
    words, tags = [*words, ODD], [*tags, ["O"] * len(ODD)]
    table = TokenFeatures(functions=[len, str.istitle]).transform(words)
    fast, plain = (CRFTagger().fit(X, tags) for X in (table, list(table)))
    assert fast.features_ == plain.features_
    np.testing.assert_array_equal(fast.coef_, plain.coef_)


def test_lists_and_functions_are_asked_once_for_a_word():
    asked = []
    features = TokenFeatures(
        word_lists={"city": ["OSLO"], "cluster": {"in": 7}},
        functions={"last": lambda word: asked.append(word) or word[-1], "size": len},
    )
    near, city, _ = features.transform(["in", "Oslo", "in"])
    assert asked == ["in", "Oslo"]
    assert (city["city"], city["cluster[-1]"], city["last"], city["size:1"]) == ("1", "7", "o", 4)
    assert "city" not in near
    assert "city" not in features.set_params(word_lists=None).transform(["Oslo"])[0]


@pytest.mark.parametrize("window", [0, 2])
def test_scoring_by_distinct_words_changes_nothing(window):
    words, tags = names(700, 0)
    table = TokenFeatures(window=window, functions=[len]).transform(words)
    tagger = CRFTagger(max_iterations=1).fit(table, tags)
    np.testing.assert_allclose(*(np.vstack(tagger.predict_proba(X)) for X in (table, list(table))))


def test_a_series_keeps_its_index():
    tagger = make_pipeline(TokenFeatures(), CRFTagger()).fit(*names(40, 0))
    found = tagger.predict(pd.Series(["we", "met", "Karin"], [5, 6, 7]))
    assert found.to_dict() == {5: "O", 6: "O", 7: "B-PER"}


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, [["a"], ["b", None]], "sequence 1, position 1"),
        ({}, "a text", "split"),
        ({"window": -1}, ["a"], "window"),
        ({"word_lists": {"city": "Oslo"}}, ["a"], "collection of strings"),
        ({"functions": [list]}, ["a"], "'list' gave"),
    ],
)
def test_bad_input_is_named(settings, X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        TokenFeatures(**settings).transform(X)
