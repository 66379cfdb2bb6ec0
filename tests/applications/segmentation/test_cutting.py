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
seeded = settings(max_examples=300, deadline=None, derandomize=True, database=None)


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


def test_user_words_are_honoured():
    words = ["*ST海润", "New York", "们喜", "们喜欢音", "Mate60", "AI", "院", "好。好"]
    cut = Segmenter.pretrained(user_dict=words).cut
    assert cut("买入*ST海润股票") == ["买入", "*ST海润", "股票"]
    assert cut("在New York") == ["在", "New York"]
    assert cut("我们喜欢音乐") == ["我", "们喜欢音", "乐"]
    assert cut("Mate60Pro和MAIL") == ["Mate60", "Pro", "和", "MAIL"]
    assert cut("科学院") == ["科学", "院"]
    assert cut("好。好") == ["好。好"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_dictionary_files(tmp_path, encoding):
    lines = "云计算平台 5 n\r\n\r\n*ST海润 nz\r\nEdu Trust认证 2000\r\ndeep learning\r\n没有 0\r\n"
    (tmp_path / "words").write_bytes((lines + "iPhone 15\t3\tnz").encode(encoding))
    expected = ["云计算平台", "*ST海润", "Edu Trust认证", "deep learning", "iPhone 15"]
    segmenter = Segmenter.pretrained(user_dict=tmp_path / "words")
    assert segmenter.user_words_ == expected
    assert segmenter.cut("和".join(expected))[::2] == expected
