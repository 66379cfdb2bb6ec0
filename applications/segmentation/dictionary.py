"""Reading word lists."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import BinaryIO, NamedTuple, cast

from ..text import CHINESE, EncodingError, open_text

Item = str | tuple[str | float | None, ...]
Source = str | os.PathLike[str] | BinaryIO | Iterable[Item]
Entries = dict[str, tuple[float, str]]  # Each word's frequency and tag

FORCED = float("inf")  # The frequency of an entry that comes out whole wherever it occurs
LONGEST_ENTRY = 1000
_FREQUENCY = re.compile(r"\d+(?:\.\d+)?(?:[eE][-+]\d\d?)?")
_THOUSANDS = re.compile(r"(?<=\d)[,\s](?=\d{3}\b)")
# A Chinese or quoted word, then only a frequency and a tag. 1,000 and 你好,世界 are words.
_CSV_ROW = re.compile(
    r'(?:"[^"\t]+"|[^,;\t]*[\u3400-\u9fff][^,;\t\d]*)(?P<delimiter>[,;])'
    r'(?:"?[\d.]*"?)(?:(?P=delimiter)?"?[A-Za-z_]*"?)?'
)
# Parts of speech of the ICTCLAS family, the entity tags that jieba also uses, and universal tags.
_TAG = re.compile(
    r"[a-z]{1,2}|nr[a-z]{1,2}|nsf|nt[a-z]{1,2}|eng|PER|LOC|ORG|TIME"
    r"|AD[JPV]|AUX|[CS]CONJ|DET|INTJ|NOUN|NUM|PART|PRON|PROPN|PUNCT|SYM|VERB"
)


class Entry(NamedTuple):
    """One line of a word list. As in jieba, a frequency of 0 means that it is no word."""

    word: str
    frequency: float = 1
    tag: str = ""


def read_dictionary(source: Source) -> list[Entry]:
    """Read a path or an open file of ``word [frequency] [tag]`` lines, or take a list's items."""
    if isinstance(source, str | os.PathLike | io.RawIOBase | io.BufferedIOBase):
        try:
            with open_text(cast(BinaryIO, source), candidates=CHINESE) as lines:
                return read_dictionary(lines)
        except EncodingError as error:
            raise ValueError(f"{error.problem} Save the dictionary as UTF-8 text.") from error
    if isinstance(source, bytes) or not isinstance(source, Iterable) or hasattr(source, "columns"):
        raise ValueError(
            f"A dictionary is a path, an open file or a list of words, not {source!r:.40}."
        )
    return [entry for entry in _entries(cast(Iterable[Item], source)) if entry.word]


def by_word(entries: Iterable[Entry], *, force: bool = False) -> Entries:
    """Index entries. A later one replaces an earlier, whose tag it keeps if it has none."""
    found: Entries = {}
    for word, frequency, tag in entries:
        found[word] = (
            FORCED if force and frequency else frequency,
            tag or found.get(word, (0, ""))[1],
        )
    return found


def _entries(source: Iterable[Item]) -> Iterator[Entry]:
    if isinstance(source, Mapping):
        for word, rest in source.items():
            yield as_entry(word, *rest) if isinstance(rest, tuple) else as_entry(word, rest)
        return
    is_file = hasattr(source, "read")
    for item in source:
        # The lines of a file are still lines after readlines, even a last one with no line break.
        is_file |= isinstance(item, str) and item.endswith("\n")
        if isinstance(item, tuple | list) and item:
            yield as_entry(*item)
        elif is_file and isinstance(item, str):
            yield as_entry(*_parse(item.strip().strip("\ufeff\x1a").strip()))
        else:
            yield as_entry(item)


def as_entry(word: object, *fields: object) -> Entry:
    """Check a word and its frequency and tag, either of which may be missing or None."""
    if not isinstance(word, str) or len(word) > LONGEST_ENTRY or "\0" in word:
        raise ValueError(
            f"A dictionary's words are text of up to {LONGEST_ENTRY:,} characters, "
            f"not {word!r:.40}."
        )
    frequency, tag = 1.0, ""
    for field in fields:
        if isinstance(field, str):
            tag = str(field)
        elif isinstance(field, float | int | Real) and float(field) >= 0:
            frequency = float(field)
        elif field is not None:
            raise ValueError(
                f"The dictionary gives {word} {field!r:.40}, which is neither a frequency of 0 or "
                "more nor a tag."
            )
    return Entry(str(word), frequency, tag)


def _from_columns(word: str, *cells: str) -> Entry:
    """Read a row as a spreadsheet saves it, where no doubt is left about the end of the word."""
    rest = [_THOUSANDS.sub("", cell.strip().strip('"')) for cell in cells]
    return _parse(" ".join(["-", *rest]).strip())._replace(word=word.strip())


def _parse(line: str) -> Entry:
    row = _CSV_ROW.fullmatch(line)
    if row or "\t" in line:
        delimiter = row["delimiter"] if row else "\t"
        is_quoted = line.startswith('"') and f'"{delimiter}' in line
        cells = (
            next(csv.reader([line], delimiter=delimiter)) if is_quoted else line.split(delimiter)
        )
        return _from_columns(*cells)
    *head, last = line.rsplit(None, 1) or [""]
    if not head:
        return Entry(line)
    if _FREQUENCY.fullmatch(last):
        return Entry(head[0], float(last))
    *front, middle = head[0].rsplit(None, 1)
    if front and _FREQUENCY.fullmatch(middle) and re.fullmatch("[a-z_]+|[A-Z]{3,5}", last):
        return Entry(front[0], float(middle), last)
    # The last word of "machine learning" is no tag, but that of "云计算 tech" is.
    if _TAG.fullmatch(last) or (re.fullmatch("[a-z_]+", last) and head[0][-1] >= "\u3400"):
        return Entry(head[0], tag=last)
    return Entry(line)
