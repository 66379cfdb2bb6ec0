import io

import pytest
from sklearn.base import clone

from hmmkit_apps.segmentation import Segmenter, read_corpus
from hmmkit_apps.segmentation.dictionary import read_dictionary


def conllu(*rows):
    return "".join(f"{index}\t{form}" + "\t_" * 7 + f"\t{notes}\n" for index, form, notes in rows)


@pytest.mark.parametrize("opened", [io.StringIO, lambda text: io.BytesIO(text.encode())])
def test_an_open_file_is_read_as_its_path_would_be(opened):
    with opened("\ufeff云原生平台 5 n\r\nNew York\r\n") as file:
        segmenter = Segmenter.pretrained(user_dict=file)
    assert segmenter.user_words_ == clone(segmenter).user_words_ == ["云原生平台", "New York"]
    assert segmenter.cut("New York的云原生平台") == ["New York", "的", "云原生平台"]


@pytest.mark.parametrize(
    "line",
    [
        *("云计算 3000 n", "云计算,3000,n", "云计算;3000;n", '"云计算","3000","n"'),
        *("云计算\t3,000\tn", "云计算\t3 000\tn", "云计算\t3.0E+03\tn", '"云计算"\t"3000"\t"n"'),
    ],
)
def test_a_dictionary_from_a_spreadsheet(line):
    assert read_dictionary(io.StringIO(line)) == [("云计算", 3000, "n")]


@pytest.mark.parametrize("word", ["你好,世界", "1,000", "卖1,000", "Hello,World", '"引号"'])
def test_a_word_keeps_its_own_commas_and_quotes(word):
    assert read_dictionary(io.StringIO(word)) == [(word, 1, "")]


def test_conllu_keeps_its_spacing(tmp_path):
    close = "SpaceAfter=No"
    first = conllu((1, "在", close), (2, "New", "_"), (3, "York", close), (4, "住", "_"))
    second = conllu(("1-2", "don't", "_"), (1, "do", "_"), (2, "n't", "_"), (3, "go", "_"))
    (tmp_path / "corpus").write_text(f"{first}\n{second}", "utf-8")
    sentences = read_corpus(tmp_path / "corpus")
    assert sentences == [["在", "New", " ", "York", "住"], ["do", "n't", " ", "go"]]
    assert Segmenter.pretrained().score(sentences[:1]) == 1


def test_conllu_that_records_no_spacing_gets_none(tmp_path):
    (tmp_path / "corpus").write_text(conllu((1, "我们", "_"), (2, "学习", "_")), "utf-8")
    assert read_corpus(tmp_path / "corpus") == [["我们", "学习"]]
