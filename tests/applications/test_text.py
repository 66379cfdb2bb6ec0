import io
import os

import pytest

from hmmkit_apps.text import CHINESE, open_text

SIMPLIFIED = "今天天气很好，我们去公园散步。\n研究生命的起源。\n"
TRADITIONAL = "今天天氣很好，我們去公園散步。\n研究生命的起源。\n"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


def read(source, *arguments, **options):
    with open_text(source, *arguments, **options) as stream:
        return stream.read()


@pytest.mark.parametrize("copies", [1, 10_001])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((SIMPLIFIED, encoding) for encoding in UNICODE),
        (SIMPLIFIED, "gbk"),
        (SIMPLIFIED + "𠀀\n", "gb18030"),
        (TRADITIONAL, "big5"),
        (TRADITIONAL + "約翰‧史密斯付了€20～30。\n", "cp950"),
    ],
    ids=lambda value: value if value.isascii() else "",
)
def test_chinese_reads_from_files_and_streams(tmp_path, text, encoding, copies):
    data = (text * copies).encode(encoding)
    (tmp_path / "text").write_bytes(data)
    assert read(tmp_path / "text") == text * copies
    assert read(io.BytesIO(data), candidates=CHINESE) == text * copies


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_line_endings_become_newlines(ending):
    assert read(io.BytesIO(f"a{ending}b{ending}".encode())) == "a\nb\n"


def test_a_long_ascii_start_may_go_on_as_utf8():
    text = "plain words\n" * 30_000 + SIMPLIFIED
    assert read(io.BytesIO(text.encode())) == text


def test_a_pipe_gives_lines_as_they_arrive_and_stays_open():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as source, os.fdopen(writer, "wb", buffering=0) as sink:
        sink.write("第一行\n".encode())
        with open_text(source) as stream:
            assert stream.readline() == "第一行\n"
            sink.write("第二行\n".encode())
            assert stream.readline() == "第二行\n"
        assert not source.closed


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_a_delivery_may_end_inside_a_character(encoding):
    data = (SIMPLIFIED * 20).encode(encoding)
    reader, writer = os.pipe()
    os.write(writer, data[:-2])
    with os.fdopen(reader, "rb") as source, open_text(source) as stream:
        os.write(writer, data[-2:])
        os.close(writer)
        assert stream.read() == SIMPLIFIED * 20


def test_a_named_encoding_is_used_and_drops_the_byte_order_mark():
    assert read(io.BytesIO("ΑΒ".encode("cp1253")), "cp1253") == "ΑΒ"
    assert read(io.BytesIO("é".encode("utf-8-sig")), "UTF-8") == "é"


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("encoding", ["gb18030", "utf-8", "utf-16-le", "utf-16-be", "utf-32-be"])
def test_a_byte_order_mark_is_dropped(encoding, named):
    data = f"\ufeff{SIMPLIFIED}".encode(encoding)
    assert read(io.BytesIO(data), encoding if named else None) == SIMPLIFIED


@pytest.mark.parametrize(
    ("names", "encoding"), [("日期,收盘", "gbk"), ("Дата,Цена", "cp1251"), ("日付,終値", "cp932")]
)
def test_figures_do_not_drown_a_tables_few_words(names, encoding):
    text = f"{names}\n" + "2020-01-02,101.5\n" * 5000
    assert read(io.BytesIO(text.encode(encoding))) == text


@pytest.mark.parametrize(
    "data",
    [
        "plain words".encode("utf-16-le"),
        "Привет, как дела у вас сегодня?".encode("cp1251"),
        SIMPLIFIED.encode() + b"\xff" + SIMPLIFIED.encode(),
    ],
    ids=["UTF-16 without a mark", "not Chinese", "damaged UTF-8"],
)
def test_what_cannot_be_told_is_not_guessed(data):
    with pytest.raises(ValueError, match="--encoding"):
        read(io.BytesIO(data), candidates=CHINESE)


def test_empty_input_is_empty_text():
    assert read(io.BytesIO()) == ""


def test_bad_input_gets_a_message(tmp_path):
    with pytest.raises(ValueError, match="Cannot open"):
        read(tmp_path / "absent")
    with pytest.raises(ValueError, match="Cannot open"):
        read(tmp_path)
    with pytest.raises(ValueError, match="not text"):
        read(io.BytesIO(b"\x89PNG\r\n\x1a\n" + bytes(range(256))))
    with pytest.raises(ValueError, match="not the name of an encoding"):
        read(io.BytesIO(b"a"), "klingon")
    with pytest.raises(ValueError, match=r"not all utf-8 text.*--encoding"):
        read(io.BytesIO(SIMPLIFIED.encode("gbk")), "utf-8")
