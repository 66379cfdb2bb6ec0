import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from hmmkit_apps.cli import app
from hmmkit_apps.segmentation import read_corpus
from hmmkit_apps.segmentation.cutter import BLOCK

WORDS = "我們 今天 在 科學院 開會 。\n\n他 喜歡 音樂\n"
TEXT = WORDS.replace(" ", "")


def run(*arguments, stdin=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030", "big5"])
def test_encodings_give_the_same_words(tmp_path, encoding):
    (path := tmp_path / "text").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert run("segment", path, path) == WORDS * 2
    assert run("segment", "--encoding", encoding, stdin=path.read_bytes()) == WORDS


def test_options(tmp_path):
    (tmp_path / "words").write_text("New York", "utf-8")
    options = "-d", "/", "-g", "fine", "-u", tmp_path / "words"
    assert run("segment", *options, stdin="New York 的科学院") == "New York/的/科学/院\n"


def test_a_long_line_in_both_forms():
    words = ["我们", "喜欢", '"', "音乐", "。"] * BLOCK
    line = "".join(words)
    assert run("segment", stdin=f"{line}\n好") == " ".join(words) + "\n好\n"
    first, blank = map(json.loads, run("segment", "--json", stdin=f"{line}\n\n").splitlines())
    assert [item["word"] for item in first] == words
    assert [line[item["start"] : item["end"]] for item in first] == words
    assert blank == []


def test_forcing(tmp_path):
    (path := tmp_path / "words").write_text("研究生\n起源 0", "utf-8")
    assert run("segment", "-u", path, stdin="研究生命起源") == "研究 生命 起 源\n"
    assert run("segment", "-u", path, "--force", stdin="研究生命起源") == "研究生 命 起 源\n"


def test_tags_search_and_keywords(tmp_path):
    assert (
        run("segment", "--tags", stdin="我们 喜欢音乐\n\n") == "我们/PRON 喜欢/VERB 音乐/NOUN\n\n"
    )
    tagged = json.loads(run("segment", "--tags", "--json", stdin="音乐"))
    assert tagged == [{"word": "音乐", "start": 0, "end": 2, "tag": "NOUN"}]
    assert run("segment", "--search", stdin="去科学院") == "去 科学 学院 科学院\n"
    line = "去科学院。" * BLOCK
    items = json.loads(run("segment", "--search", "--json", stdin=line))
    assert [line[item["start"] : item["end"]] for item in items] == [
        *("去", "科学", "学院", "科学院", "。")
    ] * BLOCK
    (path := tmp_path / "stop").write_text("熊猫", "utf-8")
    text = "熊猫吃竹子。\n熊猫很可爱。"
    assert run("segment-keywords", "-n", 1, stdin=text).split()[::2] == ["熊猫"]
    assert "熊猫" not in run("segment-keywords", "--stop-words", path, stdin=text)


def test_tuning_a_model(tmp_path, sentences):
    first, second, model = (tmp_path / name for name in ("first", "second", "model"))
    first.write_text("\n".join(map(" ".join, sentences)), "utf-8")
    second.write_text("我们 去 图书 馆\n图书 馆 很 好\n" * 10, "utf-8")
    run("segment-train", first, "-o", model)
    run("segment-tune", second, "-m", model, "-o", tmp_path / "tuned")
    assert run("segment", "-m", tmp_path / "tuned", stdin="老师去图书馆") == "老师 去 图书 馆\n"


def test_a_binary_file_is_refused():
    with pytest.raises(ValueError, match="not text"):
        run("segment", stdin=b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


def test_train_on_conllu_then_score_and_cut(tmp_path, sentences):
    corpus, model = tmp_path / "corpus", tmp_path / "model"
    with corpus.open("w", encoding="utf-8") as file:
        for words in sentences:
            rows = [("1-2", "".join(words[:2])), *enumerate(words, 1)]
            print(
                "# text", *(f"{i}\t{word}" + "\t_" * 8 for i, word in rows), "", sep="\n", file=file
            )
    assert read_corpus(corpus) == sentences
    run("segment-train", corpus, "-o", model)
    assert run("segment-score", corpus, "-m", model).count("100.00%") == 3
    assert run("segment", "-m", model, stdin="老师去图书馆") == "老师 去 图书馆\n"
    with pytest.raises(ValueError, match="would be overwritten"):
        run("segment-train", corpus, "-o", corpus)


def test_a_pipe_is_answered_at_once_without_scikit_learn_and_may_close():
    script = "import sys; sys.modules['sklearn'] = None; from hmmkit_apps.cli import main; main()"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script, "segment"], bufsize=0, **pipes) as process:
        process.stdin.write("我们喜欢音乐\n".encode())
        assert process.stdout.readline().decode().split() == ["我们", "喜欢", "音乐"]
        process.stdout.close()
        process.stdin.write("再见\n".encode())
        process.stdin.close()
        assert process.stderr.read() == b""
