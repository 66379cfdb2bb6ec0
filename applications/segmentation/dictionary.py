"""Reading word lists."""

import io
import os
import re
from collections.abc import Iterable
from typing import BinaryIO, NamedTuple, cast

from ..text import CHINESE, open_text

Source = str | os.PathLike[str] | Iterable[str]

LONGEST_ENTRY = 1000
_FREQUENCY = re.compile(r"\d+(?:\.\d+)?")
# Parts of speech of the ICTCLAS family, and the entity tags that jieba also uses.
_TAG = re.compile(r"[a-z]{1,2}|nr[a-z]{1,2}|nsf|nt[a-z]{1,2}|eng|PER|LOC|ORG|TIME")


class Entry(NamedTuple):
    """One line of a word list."""

    word: str
    frequency: float = 1
    tag: str = ""


def read_dictionary(source: Source, encoding: str | None = None) -> list[Entry]:
    """Read a file of ``word [frequency] [tag]`` lines, or take the words of a list as they are.

    As in jieba, a frequency of 0 means that the entry is no word.
    """
    if isinstance(source, str | os.PathLike | io.RawIOBase | io.BufferedIOBase):
        with open_text(cast(BinaryIO, source), encoding, candidates=CHINESE) as lines:
            return read_dictionary(lines)
    if hasattr(source, "read"):
        entries = [_parse(line.strip("\ufeff").strip()) for line in source]
    elif isinstance(source, Iterable):
        entries = [Entry(word) for word in source]
    else:
        raise ValueError(f"A dictionary is a path or a list of words, not {source!r}.")
    for word, _, _ in entries:
        if not isinstance(word, str) or len(word) > LONGEST_ENTRY or "\0" in word:
            raise ValueError(
                f"A dictionary's words are text of up to {LONGEST_ENTRY:,} characters, "
                f"not {word!r:.40}."
            )
    return [entry for entry in entries if entry.word and entry.frequency]


def _parse(line: str) -> Entry:
    if "\t" in line:  # Columns leave no doubt where the word ends.
        word, *rest = (field.strip() for field in line.split("\t"))
        return _parse(" ".join(["-", *rest]).strip())._replace(word=word)
    *head, last = line.rsplit(None, 1) or [""]
    if not head:
        return Entry(line)
    if _FREQUENCY.fullmatch(last):
        return Entry(head[0], float(last))
    *front, middle = head[0].rsplit(None, 1)
    if front and _FREQUENCY.fullmatch(middle) and re.fullmatch("[a-z_]+|[A-Z]{3,4}", last):
        return Entry(front[0], float(middle), last)
    # The last word of "machine learning" is no tag, but that of "云计算 tech" is.
    if _TAG.fullmatch(last) or (re.fullmatch("[a-z_]+", last) and head[0][-1] >= "\u3400"):
        return Entry(head[0], tag=last)
    return Entry(line)
