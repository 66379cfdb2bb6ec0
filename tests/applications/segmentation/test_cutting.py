import sys
from itertools import accumulate

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from hmmkit_apps.segmentation import Segmenter
from hmmkit_apps.segmentation.cutter import BLOCK, LONGEST_WORD

AWKWARD = [
    *"我们科学院的年万第，。 \t\r\n\0\1aZ19.,%-@/…é\u0301\u200d\ufe0f\u20e3\u0600\ud800",
    *"👨🏽🇨🇳𠮷각\u1100\u1161क्षำ\U000e0100\u302a\u3000\x85",
    *("http://", "www.", "2000", "a.cn"),
]
texts = st.one_of(st.text(), st.lists(st.sampled_from(AWKWARD), max_size=25).map("".join))
seeded = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def ends(pieces):
    return list(accumulate(map(len, pieces)))


@seeded
@given(texts)
def test_cutting_is_lossless_and_keeps_graphemes(segmenter, text):
    words = segmenter.cut(text)
    assert "".join(words) == text
    assert all(words)
    assert set(ends(words)) <= set(ends(regex.findall(r"\X", text)))
    assert [text[a:b] for a, b in segmenter.offsets(text)] == words


@seeded
@given(st.lists(texts, max_size=5))
def test_texts_get_the_same_words_together_as_alone(segmenter, batch):
    assert segmenter.predict(batch) == [segmenter.cut(text) for text in batch]


@pytest.mark.parametrize(
    "whole",
    [
        *("https://example.com/a_(b)?c=1&d=%20#e", "www.example.cn", "example.com/a/b"),
        *("li.ming+x@mail.example.com", "23,876", "3.5%", "３．５％", "192.168.0.1", "12:30"),
        *("Python", "naïve", "cafe\u0301", "Москва", "don't", "COVID-19", "5G", "C++"),
        *("👨‍👩‍👧‍👦", "👍🏽", "🇨🇳", "1️⃣", "……"),
    ],
)
@pytest.mark.parametrize("frame", ["{}", "他说{}很好", "请看{}，谢谢", "见 {}, 好", "({})"])
def test_runs_stay_whole(segmenter, whole, frame):
    assert whole in segmenter.cut(frame.format(whole))


def test_a_number_is_not_part_of_the_word_before_it(segmenter):
    assert segmenter.cut("GDP3.5%和USD23,876") == ["GDP", "3.5%", "和", "USD", "23,876"]


@pytest.mark.parametrize(
    ("granularity", "expected"),
    [
        ("fine", "他 2000 年 进入 科学 院"),
        ("coarse", "他 2000年 进入 科学院"),
        ("coarse", "他 ２０００年 進入 科學院"),
        ("coarse", "他们 都 是 服务员 ， 工作 了 20 年"),
        ("coarse", "北京大学 研究 人工智能"),
        ("coarse", "12月 31日 有 3万 人 做 B超"),
    ],
)
def test_granularity(granularity, expected):
    assert Segmenter.pretrained(granularity).cut(expected.replace(" ", "")) == expected.split()


def test_a_long_text_gets_the_words_of_its_sentences(segmenter):
    sentence = "研究人员在https://example.com/data公布了23,876份样本👍🏽。"
    copies = 5 * BLOCK // len(sentence)
    words = segmenter.cut(sentence)
    assert segmenter.cut(sentence * copies) == words * copies
    assert segmenter.offsets(sentence * copies)[:, 1].tolist() == ends(words * copies)
    assert segmenter.predict([sentence] * copies) == [words] * copies


def test_long_texts_without_sentences(segmenter):
    assert segmenter.cut("我们喜欢音乐" * BLOCK) == ["我们", "喜欢", "音乐"] * BLOCK
    assert segmenter.cut("用" + "a" * 100_000 + "写") == ["用", "a" * 100_000, "写"]
    assert "".join(segmenter.cut("a" * 3 * LONGEST_WORD)) == "a" * 3 * LONGEST_WORD


@pytest.mark.parametrize(
    "expected",
    [
        *("他 在 内蒙古 工作", "请 扫描 二维码", "我们 三点半 开会", "我 爱 北京 天安门"),
        *("记者 采访 了 赵启明 和 孙雅婷", "他 显得 胸有成竹", "这 本 书 是 你 的 吗 ？"),
    ],
)
def test_everyday_words(expected):
    assert Segmenter.pretrained().cut(expected.replace(" ", "")) == expected.split()


@seeded
@given(st.text("我们的了孙中山科学院三年，、“”《》：（）·—~‽", max_size=20))
def test_punctuation_is_never_glued_to_a_word(segmenter, text):
    assert not [word for word in segmenter.cut(text) if regex.search(r"\w\W|\W\w", word)]


def test_repeated_words_are_counted_references():
    def count():
        found = Segmenter.pretrained().predict(["我们喜欢音乐"] * 100)
        word = found[0][0]
        before = sys.getrefcount(word)
        holders = sum(words[0] is word for words in found)
        del found
        return before - sys.getrefcount(word), holders

    assert count() == (100, 100)
