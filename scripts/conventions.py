"""What counts as a word at each granularity, applied to the teacher's labels.

Fine words are GSDSimp's. Coarse words start from the informal treebanks', which keep names and
suffixed nouns whole and part grammatical words. Neighbours then join where a dictionary would list
them as a word rather than a phrase.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

import regex
from labels import Labelled
from sources import FORMS, MINED

from hmmkit_apps.segmentation.dictionary import Entry

# Frequencies in jieba's list, of about 60 million words
_COMMON, _VERY_COMMON, _EVERYDAY = 8, 100, 1000
_LONGEST = 7
_LONGEST_NAME = 4

_PARTICLES = set("的地得了着过吗呢吧啊呀啦嘛哦")
_SURE_PARTICLES = _PARTICLES - set("地得着过")  # The others also end many words.
_ADVERBS = set("不很也都就还最太更没较才又再只真可挺便蛮")
_AUXILIARIES = set("是能会要想")
_POINTERS = set("这那哪每该此某各")
# Words that look like an adverb or a pointer with what it governs, but that readers take as one.
_PHRASES = """
不错 不同 不少 不用 不要 不管 不断 不久 不仅 不但 不过 不如 不够 不良 不适 不安
不满 不足 不止 不停 不再 不然 不必 不得不 很多 还是 还有 可是 可能 可见 可谓 最佳
最后 最近 最初 最终 最好 只有 只是 只要 只好 没有 没错 就算 更加 再次 再见 也许
真的 这个 那个 哪个 这些 那些 哪些 这样 那样 这里 那里 哪里 这种 这么 那么 每天
每年 各种 各位 此外 此后 此时 为什么 怎么样 差不多 之一 一下 你好 您好 别的 多少 紧接着
怪不得
"""
_SET_PHRASES = set(_PHRASES.translate(FORMS).split())
_OF_CLAUSES = re.compile("[我你她]们?|的")
_NOMINAL = {"NOUN", "PROPN", "PART"}
_GRAMMATICAL = {"PRON", "ADP", "AUX", "CCONJ", "DET"}

_NUMERAL = "[〇○零一二两三四五六七八九十]"
_SMALL = rf"(?:(?<![\d.])\d\d?|{_NUMERAL}{{1,3}})"
_QUANTITY = re.compile(
    rf"(?:(?<![\d.])\d{{4}}|[〇○零一二三四五六七八九]{{4}})年|{_SMALL}(?:[月日]|点[半钟])"
    rf"|(?<![\d.])\d\d?[时分秒点]|\d+[十百千万亿]+|第(?:\d+|[{_NUMERAL[1:-1]}百千]+)"
    rf"|(?<=[午上晨晚]){_SMALL}点"
)
_SIGN = regex.compile(r"[^\w○]|_")


def _words(text: str, cuts: Iterable[int]) -> list[str]:
    """Cut a text at the given offsets, and around every sign."""
    around = (end for sign in _SIGN.finditer(text) for end in sign.span())
    return [text[begin:end] for begin, end in pairwise(sorted({0, len(text), *cuts, *around}))]


def _cuts(ends: list[bool]) -> set[int]:
    return {0, len(ends), *(k for k, is_end in enumerate(ends, 1) if is_end)}


def fine_words(sentence: Labelled) -> list[str]:
    """Give the words by GSDSimp's convention."""
    return _words(sentence.text, _cuts(sentence.fine))


def coarse_words(sentence: Labelled, listed: Mapping[str, Entry]) -> list[str]:
    """Give the words that readers expect."""
    text, fine, cuts = sentence.text, _cuts(sentence.fine), _cuts(sentence.informal)
    for begin, end in pairwise(sorted(cuts)):
        word = text[begin:end]
        if sentence.pos[begin] != "PROPN":
            cuts.update(begin + k for k in _loose_ends(word, listed))
        # The teacher keeps titles whole, from which a model would learn to glue whole clauses.
        if word not in listed or listed[word].frequency <= MINED:
            cuts.update(begin + k for part in _OF_CLAUSES.finditer(word) for k in part.span())
            if len(word) > _LONGEST_NAME or _OF_CLAUSES.search(word):
                cuts.update(fine.intersection(range(begin, end)))

    people = re.finditer("BI*", "".join(tag[0] if "PER" in tag else " " for tag in sentence.names))
    wholes = [name.span() for name in people if len(name[0]) <= _LONGEST_NAME]
    wholes += [quantity.span() for quantity in _QUANTITY.finditer(text)]
    for begin, end in wholes:
        if {begin, end} <= cuts | fine:
            cuts = cuts - set(range(begin, end)) | {begin, end}

    bounds, k = sorted(cuts), 0
    while k < len(bounds) - 1:
        last, frequency = _best_join(sentence, bounds, k, listed)
        # The last piece may belong with what follows instead.
        if last == k + 2 and _best_join(sentence, bounds, k + 1, listed)[1] > frequency:
            last = k + 1
        cuts -= set(bounds[k + 1 : last])
        k = last
    return _words(text, cuts)


def _loose_ends(word: str, listed: Mapping[str, Entry]) -> list[int]:
    """Find where a grammatical word has been glued to a neighbour, as in 也是 and 对呀."""
    if len(word) < 2 or word in _SET_PHRASES:
        return []
    is_rare = word not in listed or listed[word].frequency < _VERY_COMMON
    if len(word) == 2 and word[0] in _ADVERBS | _POINTERS and (is_rare or word[1] in _AUXILIARIES):
        return [1]
    is_glued = word[-1] in _SURE_PARTICLES and word[-2] != word[-1] and is_rare and len(word) < 4
    return [len(word) - 1] if is_glued else []


def _best_join(
    sentence: Labelled, bounds: list[int], k: int, listed: Mapping[str, Entry]
) -> tuple[int, float]:
    """Find the longest word that begins with piece `k`: its last bound, and its frequency."""
    for last in range(min(k + _LONGEST, len(bounds) - 1), k + 1, -1):
        entry = listed.get(sentence.text[bounds[k] : bounds[last]])
        if entry and _is_one_word(entry, sentence, bounds[k : last + 1]):
            return last, entry.frequency
    return k + 1, 0


def _is_one_word(entry: Entry, sentence: Labelled, bounds: list[int]) -> bool:
    """Tell whether the pieces between some bounds, which spell a listed word, are that word."""
    word, frequency, tag = entry
    pieces = [sentence.text[begin:end] for begin, end in pairwise(bounds)]
    pos = [sentence.pos[begin] for begin in bounds[:-1]]
    is_fine_word = not any(sentence.fine[bounds[0] : bounds[-1] - 1])
    if tag == "i" and len(word) >= 4:
        return True
    if word in _SET_PHRASES:
        return True
    follows_number = bounds[0] > 0 and sentence.pos[bounds[0] - 1] in ("NUM", "DET")
    is_classifier = follows_number and len(pieces[0]) == 1 and pos[0] == "NOUN"
    if (
        frequency <= MINED
        or pieces[0] in _ADVERBS | _POINTERS
        or (is_classifier and not is_fine_word)
    ):
        return False
    if tag in ("m", "mq") or (pos[0] == "NUM" and tag == "j"):
        return is_fine_word and pos[-1] == "NUM"
    if word[1] in "不没" and word[0] == word[2:3]:  # 是不是 asks a question.
        return False
    if _PARTICLES & set(pieces) - {"地"} or pos[0] in _GRAMMATICAL:
        return (
            frequency >= _EVERYDAY and len(word) == 2 and (is_fine_word or tag in ("p", "c", "d"))
        )
    if len(word) == 2:
        return frequency >= (_COMMON if is_fine_word or set(pos) <= _NOMINAL else _VERY_COMMON)
    if (
        sum(len(piece) > 1 for piece in pieces) > 1
    ):  # 资本主义 is a word, but 门票/价格 is a phrase.
        is_famous = tag in ("ns", "nt") and frequency >= _EVERYDAY
        return is_famous or (
            len(word) == 4 and tag[0] in "nl" and frequency >= _VERY_COMMON and pos[-1] in _NOMINAL
        )
    takes_object = pos[0] == "VERB" and len(pieces[0]) == 1 and not tag.startswith("nz")
    is_compound = pos[-1] in _NOMINAL and not takes_object
    return frequency >= (_COMMON if is_compound or is_fine_word else _EVERYDAY)
