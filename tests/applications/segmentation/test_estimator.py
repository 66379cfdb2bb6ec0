import math
from collections import Counter
from itertools import pairwise, product
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import hmmkit
from hmmkit import engine
from hmmkit_apps import segmentation
from hmmkit_apps.segmentation import ContextHMM, Perceptron, Scorer, Segmenter, word_scores
from hmmkit_apps.segmentation.corpus import tag_sentences

ARCS = ["BM", "BE", "MM", "ME", "EB", "ES", "SB", "SS"]


class Given(Scorer):
    def __init__(self, scores):
        self.scores = scores

    def learn(self, corpus):
        return lambda symbols: self.scores


def tags_of(words):
    return "".join("S" if len(w) == 1 else f"B{'M' * (len(w) - 2)}E" for w in words)


@pytest.mark.parametrize("scorer", ["hmm", "context", "perceptron"])
def test_scorers_learn(sentences, scorer):
    model = Segmenter(scorer).fit(sentences)
    assert model.score(sentences) > 0.95
    assert model.cut("老师在北京学习") == ["老师", "在", "北京", "学习"]


@pytest.mark.parametrize("seed", range(5))
def test_a_plugin_gets_the_best_legal_path(sentences, seed):
    text = "甲乙丙丁戊己庚"
    scores = np.random.default_rng(seed).normal(size=(len(text) + 2, 8))

    def total(words):
        arcs = pairwise(f"S{tags_of(words)}S")
        return sum(scores[t, ARCS.index(a + b)] for t, (a, b) in enumerate(arcs, 1))

    every = ("".join(map(str.__add__, text, gaps)).split() for gaps in product(["", " "], repeat=7))
    assert Segmenter(Given(scores)).fit(sentences).cut(text) == max(every, key=total)


@pytest.mark.parametrize("n_matrices", [1, 30])
def test_the_compiled_viterbi_agrees_with_the_engine(n_matrices):
    rng = np.random.default_rng(0)
    moves, loglik = rng.normal(size=(n_matrices, 4, 4)), rng.normal(size=(30, 4))
    transitions = engine.Transitions(moves.squeeze(), log=True)
    expected = engine.viterbi(np.ones(4), transitions, loglik)[1]
    assert engine.compiled_viterbi((0, 1, 2, 3), moves, loglik).tolist() == expected.tolist()


def test_the_context_model_is_kneser_ney(sentences):
    symbols, tags = tag_sentences(sentences)
    steps = list(zip(symbols.tolist(), ("BMES"[tag] for tag in tags), strict=True))
    pairs = Counter(pairwise(steps))
    model = Segmenter(ContextHMM(0.5)).fit(sentences).model_

    def score(before, after):
        return float(model(np.array([0, before[0], after[0], 0], np.int32))[2, arc(before, after)])

    def arc(before, after):
        return ARCS.index(before[1] + after[1])

    # Up to the table's scale, each pair scores as its interpolated probability.
    kinds, totals = Counter(a for a, _ in pairs), Counter(steps[:-1])
    continuations = Counter(b for _, b in pairs)
    moves = Counter(a[1] + b[1] for a, b in pairs)
    once = Counter(tag for (_, tag), n in continuations.items() if n == 1)
    by_tag = Counter(b[1] for _, b in pairs)

    def plain(a, b):
        mass = by_tag[b[1]] + once[b[1]] / 10 + 0.1 * (len(set(symbols)) + 1)
        leaving = sum(n for move, n in moves.items() if move[0] == a[1])
        return (continuations[b] + 0.1) / mass * (moves[a[1] + b[1]] + 0.5) / (leaving + 1)

    inside = [(a, b) for a, b in pairs if a[0] and b[0]]
    expected = [
        math.log((pairs[a, b] - 0.5 + 0.5 * kinds[a] * plain(a, b)) / totals[a]) for a, b in inside
    ]
    assert np.corrcoef(expected, [score(*pair) for pair in inside])[0, 1] > 0.9999


def test_word_scores():
    scores = word_scores(
        [["我们", "学习", " ", "中文"]], [["我", "们", "学习", " ", "中文"]], {"学习"}
    )
    assert scores == pytest.approx((2 / 4, 2 / 3, 4 / 7, 1 / 2, 2 / 3))


def test_grid_search(sentences):
    grid = {"scorer__epochs": [1, 5]}
    search = GridSearchCV(Segmenter(Perceptron()), grid, cv=2).fit(sentences * 2)
    assert search.best_score_ > 0.9


def test_as_a_tokenizer_in_parallel(tmp_path):
    cut = Segmenter.pretrained().cut
    pipeline = make_pipeline(TfidfVectorizer(tokenizer=cut, token_pattern=None), MultinomialNB())
    texts, labels = (
        ["球队赢了比赛", "股票市场上涨", "比赛中球队输了", "市场里股票下跌"],
        [0, 1, 0, 1],
    )
    assert cross_val_score(pipeline, texts, labels, cv=2, n_jobs=2).tolist() == [1, 1]
    hmmkit.save(pipeline.fit(texts, labels), tmp_path / "model")
    assert hmmkit.load(tmp_path / "model").predict(["股票"]).tolist() == [1]


@pytest.mark.parametrize("load", [joblib.load, hmmkit.load])
def test_a_saved_model_keeps_its_dictionary(tmp_path, sentences, load):
    (path := tmp_path / "words").write_text("欢学\n", "utf-8")
    model = Segmenter(Perceptron()).fit(sentences).set_params(user_dict=path, force=True)
    joblib.dump(model, tmp_path / "model")
    path.unlink()
    assert load(tmp_path / "model").cut("喜欢学习") == ["喜", "欢学", "习"]


def test_a_model_of_format_1_still_loads():
    model = hmmkit.load(Path(__file__).parent / "fixtures" / "format1.joblib.xz")
    assert model.predict(["我们喜欢学习中文。", "他们喜欢图书馆", "我们去颐和园"]) == [
        ["我们", "喜欢", "学习", "中文", "。"],
        ["他们", "喜欢", "图书馆"],
        ["我们", "去", "颐和园"],
    ]


def test_a_dictionary_of_format_1_stays_forced():
    model = hmmkit.load(Path(__file__).parent / "fixtures" / "format1-dictionary.joblib.xz")
    assert model.predict(["我们喜欢学习中文", "他在图书馆"]) == [
        ["我们", "喜", "欢学", "习", "中文"],
        ["他", "在", "图书馆"],
    ]
    assert not [name for name in model.__getstate__()["attributes"] if name.startswith("_")]


def test_fine_tuning_learns_a_convention_and_spares_the_shared_model(tmp_path):
    frames = "我们 坐 {} 去 学校", "{} 已经 来 了", "他 在 等 {} 。", "这 辆 {} 很 新"
    own = [frame.format("公 交车").split() for frame in frames] * 5
    tuned, text = Segmenter.pretrained().partial_fit(own), "昨天的公交车太挤"
    assert tuned.cut(text)[:4] == ["昨天", "的", "公", "交车"]
    assert "公交车" in Segmenter.pretrained().cut(text)
    assert tuned.cut("他2000年进入科学院") == ["他", "2000年", "进入", "科学院"]
    hmmkit.save(tuned, tmp_path / "model")
    assert hmmkit.load(tmp_path / "model").cut(text) == tuned.cut(text)


def test_settings_apply_without_fitting_again():
    model = Segmenter.pretrained()
    assert model.cut("科学院") == ["科学院"]
    assert model.set_params(granularity="fine").cut("科学院") == ["科学", "院"]
    assert model.set_params(user_dict=["科学院"]).cut("科学院") == ["科学院"]
    assert model.set_params(user_dict=["学院"], force=True).cut("科学院") == ["科", "学院"]


def test_the_pretrained_model_is_small():
    files = Path(segmentation.__file__).parent.glob("*.npz")
    assert 0 < sum(file.stat().st_size for file in files) <= 12e6


def test_bad_input(sentences):
    with pytest.raises(NotFittedError):
        Segmenter().cut("你好")
    model = Segmenter("hmm").fit(sentences)
    for call, message in [
        (lambda: Segmenter().fit(["我们 学习"]), "list of words"),
        (lambda: Segmenter().fit([[]]), "no words"),
        (lambda: Segmenter("crf").fit(sentences), "scorer is"),
        (lambda: Segmenter(Perceptron(epochs=0)).fit(sentences), "epochs"),
        (lambda: Segmenter(granularity="coarse").fit(sentences), "word list"),
        (lambda: Segmenter(Given(np.zeros((1, 8)))).fit(sentences).cut("你好"), "8 finite"),
        (lambda: Segmenter.pretrained("medium"), "granularity"),
        (lambda: Segmenter.pretrained(user_dict=[3]), "dictionary"),
        (lambda: model.predict("你好"), "use cut"),
        (lambda: model.predict([None]), "is a str"),
        (lambda: model.cut(b"abc"), "is a str"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
