import numpy as np
import pytest

from hmmkit import engine
from hmmkit_apps.segmentation import Segmenter
from hmmkit_apps.segmentation.tagging import WordTagger, pretrained_tags, word_rows
from hmmkit_apps.segmentation.universal import UPOS


def test_tags(segmenter):
    expected = "我们/PRON 在/ADP 北京/PROPN 买/VERB 了/PART 三/NUM 张/NOUN 地图/NOUN 。/PUNCT"
    assert list(map("/".join, segmenter.tag("我们在北京买了三张地图。"))) == expected.split()
    assert segmenter.tag(" 音乐\n👍") == [(" ", "X"), ("音乐", "NOUN"), ("\n", "X"), ("👍", "SYM")]
    assert segmenter.tag("") == []
    assert [word for word, _ in segmenter.tag("\0a\0\u0301\u0600\0好")] == segmenter.cut(
        "\0a\0\u0301\u0600\0好"
    )


def test_tags_are_the_best_path_under_the_weights():
    words = ["研究", "人员", "对", "这", "项", "研究", "很", "满意"]
    strings, table, transitions = pretrained_tags()
    scores = table[word_rows(words, strings)].sum(axis=1, dtype=float)
    path = engine.viterbi(np.ones(16), engine.Transitions(transitions[0], log=True), scores)[1]
    assert WordTagger({}).tag(words) == [UPOS[state] for state in path[1:-1]]


def test_a_long_text_gets_the_tags_of_its_sentences():
    tag, sentence = Segmenter.pretrained().tag, "研究人员对这项研究很满意。"
    assert tag(sentence * 1200) == tag(sentence) * 1200


@pytest.mark.parametrize(("given", "tag"), [("nr", "PROPN"), ("ADJ", "ADJ"), ("brand", "brand")])
def test_a_dictionarys_tags_are_respected(given, tag):
    segmenter = Segmenter.pretrained(user_dict=[("音乐", 5, given)])
    assert segmenter.tag("我们喜欢音乐")[-1] == ("音乐", tag)


def test_keywords_are_tf_idf():
    keywords = Segmenter.pretrained().keywords
    text = "我们在2020年看到了熊猫。熊猫吃竹子，但是我们不吃。"
    idf = {"熊猫": 3, "竹子": 8, "看到": 1}
    assert keywords(text, idf=idf) == [("竹子", 8 / 4), ("熊猫", 3 * 2 / 4), ("看到", 1 / 4)]
    assert [word for word, _ in keywords(text)] == ["熊猫", "竹子", "看到"]
    assert [word for word, _ in keywords(text, 1, stop_words=["熊猫"])] == ["竹子"]
    assert keywords("") == []
    with pytest.raises(ValueError, match="number of keywords"):
        keywords(text, -1)


def test_search_gives_parts_with_their_offsets():
    segmenter, text = Segmenter.pretrained(), "中华人民共和国的科学院"
    words = segmenter.cut_for_search(text)
    assert {"中华", "人民", "共和国", "中华人民共和国", "科学", "科学院"} <= set(words)
    assert "华人" not in words
    assert [text[a:b] for a, b in segmenter.offsets(text, for_search=True)] == words
    assert segmenter.offsets("", for_search=True).shape == (0, 2)
