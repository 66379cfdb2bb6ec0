import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from hmmkit_apps.segmentation import Segmenter


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("华人", "中华人民共和国 成立 了"),
        ("华人", "海外 华人 很多"),
        ("研究生", "研究 生命 起源"),
        ("研究生", "他 是 研究生"),
        ("市长", "南京市 长江大桥"),
        ("大学生", "他 在 北京大学 生活"),
        ("机器学习", "我 喜欢 机器学习"),
        ("岚汐跳跳", "我们 买 了 岚汐跳跳 的 股票"),
        ("*ST海润", "买入 *ST海润 股票"),
    ],
)
def test_an_entry_is_weighed_in_context(entry, expected):
    cut = Segmenter.pretrained(user_dict=[entry]).cut
    assert cut(expected.replace(" ", "")) == expected.split()


def test_forced_entries():
    words = ["*ST海润", "New York", "们喜", "们喜欢音", "Mate60", "AI", "院", "好。好"]
    cut = Segmenter.pretrained(user_dict=words, force=True).cut
    assert cut("在New York") == ["在", "New York"]
    assert cut("我们喜欢音乐") == ["我", "们喜欢音", "乐"]
    assert cut("Mate60Pro和MAIL") == ["Mate60", "Pro", "和", "MAIL"]
    assert cut("科学院") == ["科学", "院"]
    assert cut("好。好") == ["好。好"]


def test_words_are_added_and_removed_at_run_time():
    model, text = Segmenter.pretrained(), "我们喜欢机器学习"
    assert model.add_word("机器学习", tag="nz").tag(text)[-1] == ("机器学习", "PROPN")
    assert model.remove_word("机器学习").cut(text) == ["我们", "喜欢", "机器", "学习"]
    assert model.remove_word("喜欢").cut(text)[1:3] == ["喜", "欢"]
    assert model.add_word("欢机", force=True).cut(text)[2] == "欢机"
    assert clone(model).user_words_ == ["欢机"]
    assert pickle.loads(pickle.dumps(model)).cut(text) == model.cut(text)
    assert Segmenter.pretrained().cut(text)[1] == "喜欢"


letters = "我们科学院的a1 。"
frequencies = st.sampled_from([0, 1, 100, float("inf")])


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text(letters, max_size=12), max_size=3),
    st.dictionaries(st.text(letters, min_size=1, max_size=3), frequencies, max_size=8),
)
def test_any_dictionary_is_lossless(texts, entries):
    model = Segmenter.pretrained().set_params(user_dict=entries)
    found = model.predict(texts)
    assert list(map("".join, found)) == texts
    assert all(map(all, found))
    assert found == list(map(model.cut, texts))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_dictionary_files(tmp_path, encoding):
    lines = "云计算平台 5 n\r\n\r\n*ST海润 nz\r\nEdu Trust认证 2000\r\ndeep learning\r\n没有 0\r\n"
    (tmp_path / "words").write_bytes((lines + "iPhone 15\t3\tnz").encode(encoding))
    expected = ["云计算平台", "*ST海润", "Edu Trust认证", "deep learning", "iPhone 15"]
    segmenter = Segmenter.pretrained(user_dict=tmp_path / "words")
    assert segmenter.user_words_ == expected
    assert segmenter.cut("和".join(expected))[::2] == expected


@pytest.mark.parametrize("entry", [("词", -1), ("词", float("nan")), ("",), (None,)])
def test_bad_entries(entry):
    with pytest.raises(ValueError, match=r"frequency|empty|text"):
        Segmenter.pretrained().add_word(*entry)
