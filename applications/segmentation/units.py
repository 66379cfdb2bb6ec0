"""Reading text as units, the steps that get a tag. No word ends inside a unit.

A unit is a Chinese character, any other grapheme, or a run such as a number or a URL.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import regex

from hmmkit.engine import kernel

from . import symbols as sym
from .arrays import Array, to_codes
from .loops import inner
from .trie import ABSENT, EMPTY, ROOT, VALUE, child

# What is settled about the gap before a unit.
FREE, CUT, JOIN = range(3)

_MARK = r"[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]"
_DIGITS = rf"(?>\d+(?!{_MARK}))"  # A digit under a mark is a keycap emoji.
_FIGURE = rf"{_DIGITS}(?:,\d\d\d(?!\d|{_MARK}))*+(?:[.:．]{_DIGITS})*+"
_PERCENT = "[%％‰]"
_LETTER = r"[\p{L}--\p{Han}]"
_LETTERS = rf"(?:[A-Za-z]+(?!{_MARK})|(?={_LETTER})\X)++"
# The digits of MP3 belong to the word; those of GDP3.5% and USD1,000 do not.
_SERIAL = rf"{_DIGITS}(?!(?:\.\d++)?{_PERCENT}|,\d\d\d)"
_PART = rf"(?:{_LETTERS}|{_SERIAL})++"
_WORD = rf"{_DIGITS}?+(?={_LETTER}){_PART}(?:[-'’._&]{_PART})*+(?:\+\+|(?<=[CFcf])\#)?"
_PATH = r"[-A-Za-z0-9._~:/?\#@!$&*+,;=%|]"
_HOST = r"[A-Za-z0-9][-A-Za-z0-9]{0,62}+"
_URL = (
    rf"(?:[A-Za-z]{{2,8}}+://|(?i:www)\.|(?:{_HOST}\.){{1,5}}+[a-z]{{2,6}}+(?=(?::\d++)?/[!-~]))"
    rf"(?:{_PATH}*+[(\[]{_PATH}*+[)\]])*+(?:{_PATH}+(?<![.,;:!?]))?(?<!://|\.)"
)
_EMAIL = rf"[A-Za-z0-9][-A-Za-z0-9._%+']{{0,63}}+@{_HOST}(?:\.{_HOST})++"
_ITSELF = -1
# Nearly all of a Chinese text is these units of one code point, which need no match of their own.
_SIMPLE = "[一-鿿，。、《》“”（）：；「」！？·\0]"
# Most other units are short runs just before one of those.
_COMMON_UNITS = (
    (sym.SMALL_NUMBER, r"\d\d?+"),
    (sym.YEAR, r"\d{4}"),
    (sym.NUMBER, r"\d++"),
    (_ITSELF, "[A-Za-zＡ-Ｚａ-ｚ](?=[一-鿿])"),  # T恤 and A股 are words.
    (sym.FOREIGN, "[A-Za-z]++"),
)
# The first that matches wins.
_UNITS = (
    (sym.EDGE, rf"\r\n|[\p{{Cc}}--\t]|[\s--\p{{Cc}}||\t]++{_MARK}*+"),
    (sym.SIGN, rf"(?=[A-Za-z0-9])(?:{_EMAIL}|{_URL}){_MARK}*+"),
    (sym.PERCENTAGE, rf"{_FIGURE}{_PERCENT}{_MARK}*+"),
    (sym.FOREIGN, rf"{_WORD}{_MARK}*+"),
    (sym.NUMBER, _FIGURE),
    (sym.SIGN, r"(?=[\p{S}\p{Extended_Pictographic}\p{Cf}--○]|[\#*\d]\uFE0F?\u20E3)\X"),
    (_ITSELF, rf"(?:\.{{2,}}+|…++|—++){_MARK}*+|\X"),
)


def _either(units: tuple[tuple[int, str], ...]) -> str:
    return "|".join(f"({pattern})" for _, pattern in units)


# The standard library's engine is faster, and the other knows Unicode's properties.
_match_common: Any = re.compile(
    f"{_SIMPLE}*+(?:(?:{_either(_COMMON_UNITS)})(?={_SIMPLE}|\\Z))?"
).match
_is_mark = regex.compile(_MARK).match
_match_unit = regex.compile(_either(_UNITS), regex.V1).match
_KINDS = np.array([0, *(kind for kind, _ in _COMMON_UNITS + _UNITS)])
_NO_RUNS = np.zeros(0, np.intp)


class Units(NamedTuple):
    """The units of a text, between two added units of the symbol EDGE."""

    symbols: Array
    starts: Array  # Where each begins in the text
    gaps: Array  # FREE, CUT or JOIN before each


def find_units(text: str, user_words: Array = EMPTY) -> Units:
    """Read a text. The words in the trie `user_words` are joined, and cut from their neighbours."""
    runs: list[int] = []
    end = 0
    while end < len(text):
        match = _match_common(text, end)
        before, end = end, match.end()
        if group := match.lastindex:
            runs += match.start(group), end, group
        elif end < len(text):
            # A mark belongs to the character that was just passed.
            match = _match_unit(text, end - bool(end > before and _is_mark(text, end)))
            end = match.end()
            runs += match.start(), end, len(_COMMON_UNITS) + match.lastindex
    found = np.array(runs, np.intp) if runs else _NO_RUNS
    return Units(*_lay_out(to_codes(text), found, _KINDS, sym.folding(), user_words))


@kernel
def _lay_out(
    codes: Array, runs: Array, kinds: Array, folding: Array, user_words: Array
) -> tuple[Array, Array, Array]:
    n = len(codes)
    symbols, inside = np.empty(n, np.int32), np.zeros(n + 1, np.bool_)
    for i in range(n):
        symbols[i] = folding[np.uintp(codes[i])]
    for k in range(0, len(runs), 3):
        begin, end, kind = runs[k], runs[k + 1], kinds[runs[k + 2]]
        for i in range(begin, end):
            inside[i] = i > begin
            if kind != _ITSELF:
                symbols[i] = kind
    marks = np.zeros(n + 1, np.uint8)
    if len(user_words) > 1:
        _mark_user_words(codes, symbols, inside, user_words, marks)

    steps, starts = np.empty(n + 2, np.int32), np.empty(n + 2, np.intp)
    gaps = np.empty(n + 2, np.uint8)
    steps[0], starts[0], gaps[0] = sym.EDGE, 0, CUT
    t = 1
    for i in range(n + 1):
        if not inside[i]:
            steps[t], starts[t] = symbols[i] if i < n else sym.EDGE, i
            alone = min(steps[t - 1], steps[t]) <= sym.LAST_ALONE
            gaps[t] = CUT if alone and marks[i] == FREE else marks[i]
            t += 1
    return steps[:t], starts[:t], gaps[:t]


@inner
def _may_cut(codes: Array, symbols: Array, inside: Array, i: int) -> bool:
    """Allow a cut between units, and where letters meet digits or hyphens, as in Mate60-Pro."""
    if not inside[i]:
        return True
    before, after = codes[i - 1], codes[i]
    in_word = symbols[i] == sym.FOREIGN and max(before, after) < 128
    return bool(in_word and (before >= ord("A")) != (after >= ord("A")))


@inner
def _mark_user_words(
    codes: Array, symbols: Array, inside: Array, trie: Array, marks: Array
) -> None:
    """Mark the longest match at the leftmost place, again and again."""
    end = 0
    for begin in range(len(codes)):
        if begin < end or not _may_cut(codes, symbols, inside, begin):
            continue
        node = ROOT
        for i in range(begin, len(codes)):
            node = child(trie, node, codes[i])
            if node == ABSENT:
                break
            if trie[node, VALUE] and _may_cut(codes, symbols, inside, i + 1):
                end = i + 1
        if end > begin:
            for i in range(begin, end):
                marks[i] = JOIN
            marks[begin] = marks[end] = CUT
            inside[begin] = inside[end] = False
