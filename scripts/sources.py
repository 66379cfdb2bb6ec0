"""Reading what the pretrained segmenter is built from, all in simplified characters."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from opencc import OpenCC

from hmmkit_apps.segmentation.dictionary import Entry, read_dictionary

Tagged = list[tuple[str, str]]  # A sentence's words, each with a tag

MAIN = "gsdsimp_train"
INFORMAL = "hk", "cfl"
RAW = "kdconv", "cmrc", "drcd"
NAME_TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "B-ORG", "I-ORG"]

_SENTENCE = re.compile(r"[^。！？\n]{1,250}[。！？]*[”」』]?")  # BERT reads up to 512 characters.
# The tag that jieba would give the words of each of THUOCL's lists
_FIELDS = dict.fromkeys(["IT", "animal", "caijing", "car", "food", "law", "medical"], "nz")
_FIELDS |= {"diming": "ns", "lishimingren": "nrfg", "chengyu": "i"}
_LABELLED_FIELDS = "medical", "caijing", "food", "car"  # Those that the raw text says least about
# THUOCL counts each field in another corpus, so its words get one frequency, on jieba's scale.
_TERM_FREQUENCY, _IDIOM_FREQUENCY = 10, 30
_LONGEST_TERM = 5  # Longer entries are phrases, such as addresses and the titles of laws.
MINED = 3  # jieba gives this frequency or less to strings that were collected without checking.
_COMMON = 20  # The frequency from which a listed word is worth the teacher's time


def simplified_forms() -> dict[int, int]:
    """Map each traditional or regional character to one simplified character."""
    blocks = range(0x3400, 0xA000), range(0xF900, 0xFB00), range(0x20000, 0x32400)
    codes = [code for block in blocks for code in block]
    forms = {ord("妳"): ord("你"), ord("牠"): ord("它")}
    for name in ("t2s", "tw2s", "hk2s"):
        converted = OpenCC(name).convert("\n".join(map(chr, codes))).split("\n")
        for code, form in zip(codes, converted, strict=True):
            if len(form) == 1 and ord(form) != code:
                forms.setdefault(code, ord(form))
    # A form may have a simpler one in turn.
    return {code: forms.get(form, form) for code, form in sorted(forms.items())}


FORMS = simplified_forms()


def _read(path: Path) -> str:
    return path.read_text("utf-8-sig").translate(FORMS)


def read_tagged(path: Path) -> list[Tagged]:
    """Read lines of a word, a tab and a tag, with a blank line after each sentence."""
    blocks = (block.splitlines() for block in _read(path).split("\n\n") if block.strip())
    rows = ([line.rpartition("\t") for line in lines if line] for lines in blocks)
    # GSDSimp's release has one tag for all conjunctions.
    return [[(word, "CCONJ" if "CONJ" in tag else tag) for word, _, tag in row] for row in rows]


def treebank(corpora: Path, name: str) -> list[Tagged]:
    """Read the words and parts of speech of MAIN, or of an informal treebank."""
    return read_tagged(corpora / ("gsdsimp_pos_train.tsv" if name == MAIN else f"{name}_pos.tsv"))


def text_of(sentence: Tagged) -> str:
    """Join a sentence's words."""
    return "".join(word for word, _ in sentence)


def _jieba() -> list[Entry]:
    entries = read_dictionary(str(files("jieba") / "dict.txt"))
    return [entry._replace(word=entry.word.translate(FORMS)) for entry in entries]


def _terms(corpora: Path, field: str) -> list[str]:
    entries = read_dictionary(corpora / "thuocl" / f"THUOCL_{field}.txt")
    return [entry.word.translate(FORMS) for entry in entries]


def word_list(corpora: Path) -> dict[str, Entry]:
    """Merge jieba's list with THUOCL's."""
    listed: dict[str, Entry] = {}
    for word, frequency, tag in sorted(_jieba(), key=lambda entry: entry.frequency):
        is_doubtful = tag == "i" and frequency <= MINED
        listed[word] = Entry(word, frequency, "l" if is_doubtful else tag)
    terms = {field: _terms(corpora, field) for field in _FIELDS}
    words = {word for word, entry in listed.items() if entry.frequency > MINED}.union(
        *terms.values()
    )
    for field, tag in _FIELDS.items():
        for word in terms[field]:
            # 扫描二维码 is a phrase of two words.
            if tag == "nz" and any({word[:k], word[k:]} <= words for k in range(2, len(word) - 1)):
                continue
            known = listed.get(word, Entry(word, 0))
            if tag == "i":
                listed[word] = Entry(word, max(known.frequency, _IDIOM_FREQUENCY), tag)
            elif 1 < len(word) <= _LONGEST_TERM and known.frequency <= MINED:
                listed[word] = Entry(word, _TERM_FREQUENCY, tag)
    return listed


def texts_to_label(corpora: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the name and the texts of each source that the teacher labels."""
    for name in MAIN, *INFORMAL:
        yield name, list(map(text_of, treebank(corpora, name)))
    for name in RAW:
        sentences = map(str.strip, _SENTENCE.findall(_read(corpora / f"raw_{name}.txt")))
        yield name, list(dict.fromkeys(filter(None, sentences)))
    words = [entry.word for entry in _jieba() if entry.frequency >= _COMMON]
    words += [word for field in _LABELLED_FIELDS for word in _terms(corpora, field)]
    yield "words", list(dict.fromkeys(filter(re.compile("[一-鿿]{3,7}").fullmatch, words)))
