import io
import json

import pytest
from typer.testing import CliRunner

from hmmkit_apps.cli import app
from hmmkit_apps.tagging import read_conll, tokenize
from tests.tagged import names

WORDS = [["#", "Åse", ","], ['"', "#tag", "1"]]
TAGS = [["O", "B-PER", "O"], ["O", "O", "O"]]
PLAIN = '#\tO\nÅse\tB-PER\n,\tO\n\n"\tO\n#tag\tO\n1\tO\n'
CONLLU = """# text = Don't go
1-2	Don't	_	_	_	_	_	_	_	_
1	Do	do	AUX	VB	_	3	aux	_	_
2	n't	not	PART	RB	_	3	advmod	_	_
2.1	be	be	AUX	_	_	_	_	_	_
3	go on	go	_	VB	_	0	root	_	_

1	_	_	SYM	NFP	_	0	root	_	_
"""


def read(text, encoding="utf-8", **options):
    return read_conll(io.BytesIO(text.encode(encoding)), **options)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        '"#"\t"O"\n"Åse"\t"B-PER"\n","\t"O"\n\n""""\t"O"\n"#tag"\t"O"\n"1"\t"O"\n',
        PLAIN.replace("\n", "\r\n").rstrip(),
        PLAIN.replace("\t", "   ").replace("\n", " \n"),
        PLAIN.replace("\n", "\t\t\n"),
        "-DOCSTART- -X- O\n\n" + PLAIN.replace("\t", " NN "),
        "# sent_id = 1\n# a remark\n" + PLAIN.replace("\t", " NN ").replace("NN ", "NN NP "),
        "Token\tTag\n" + PLAIN.replace('"', '""""'),
        '#,O\nÅse,B-PER\n",",O\n,\n"""",O\n#tag,O\n1,O\n',
        'Sentence #;Word;Tag\nS1;#;O\n;Åse;B-PER\n;,;O\nS2;"""";O\n;#tag;O\n;1;O\n',
        '1\t#\tO\t-\n2\tÅse\tB-PER\tme\n3\t,\tO\t-\n1\t"\tO\t-\n2\t#tag\tO\t-\n3\t1\tO\t-\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_columns_as_people_save_them(text, encoding):
    assert read(text, encoding) == (WORDS, TAGS)


def test_conllu():
    assert read(CONLLU) == ([["Do", "n't", "go on"], ["_"]], [["AUX", "PART", None], ["SYM"]])
    assert (
        read(CONLLU, tag_column="XPOS")[1]
        == read(CONLLU, tag_column=4)[1]
        == [["VB", "RB", "VB"], ["NFP"]]
    )


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\n\n", {}, "no tokens"),
        ("O\tin\nB-LOC\tOslo\n", {}, "which columns"),
        ("in\tO\tchecked\nOslo\tB-LOC\tchecked\n", {}, "which columns"),
        ("one\ntwo\n", {}, "not in columns"),
        (PLAIN + "stray\n", {}, "Line 8 .* 1 column"),
        (PLAIN, {"tag_column": "xpos"}, "no column 'xpos'"),
        (CONLLU, {"tag_column": "misc"}, "no tags"),
    ],
)
def test_bad_files_are_named(text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_tokens_follow_the_corpus():
    text = "Mr. Li doesn't pay $3.50 (see https://a.org/b), 北京."
    expected = "Mr. Li does n't pay $ 3.50 ( see https://a.org/b ) , 北 京 ."
    assert " ".join(tokenize(text, {"Mr.", "n't"})) == expected
    assert tokenize("(f.eks. kl.", {"f.eks.", "kl."}) == ["(", "f.eks.", "kl", "."]
    assert tokenize(" ") == []
    assert tokenize(text)[:4] == ["Mr", ".", "Li", "doesn't"]


def run(*arguments, stdin=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_train_score_and_tag(tmp_path):
    corpus, model = tmp_path / "names.tsv", tmp_path / "model.joblib"
    blocks = ("".join(map("{}\t{}\n".format, *pair)) for pair in zip(*names(100, 0), strict=True))
    corpus.write_text("\n".join(blocks), "utf-8")
    run("tag-train", corpus, "-o", model)
    scores = run("tag-score", corpus, "-m", model).splitlines()
    assert float(scores[-3].split()[-2].rstrip("%")) > 90
    expected = "we\tO\nmet\tO\nKarin\tB-PER\n\n"
    assert run("tag", "-m", model, stdin="we met Karin\n\n" * 2) == expected * 2
    assert run("tag", "-m", model, "--input", "columns", stdin=expected) == expected
    first, blank = map(
        json.loads, run("tag", "-m", model, "--json", stdin="we  in Lomsa\n\n").splitlines()
    )
    span = {
        "start": 2,
        "stop": 3,
        "label": "LOC",
        "text": "Lomsa",
        "start_char": 7,
        "stop_char": 12,
    }
    assert (first["spans"], blank["tokens"]) == ([span], [])
    with pytest.raises(ValueError, match="overwritten"):
        run("tag-train", corpus, "-o", corpus)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# global.columns = ID FORM UPOS\n1\tY\n", "names 3 columns, but its lines have 2"),
        ('a\t"' + "b" * 200_000, "longer than the limit"),
    ],
    ids=["titles", "long line"],
)
def test_damaged_corpora(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("top", ["My corpus\t\n", "My corpus\n\n", "News\t\nword\ttag\n"])
def test_a_title_is_not_a_sentence(top, tmp_path):
    (path := tmp_path / "titled.tsv").write_text(top + "New York\tX\nsleeps\tY\n\nnot\tZ\n")
    assert read_conll(path) == ([["New York", "sleeps"], ["not"]], [["X", "Y"], ["Z"]])
