"""Reading CoNLL columns and CoNLL-U."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

from ..text import open_text

Column = int | str | None
Split = Callable[[str], list[str]]

CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")

_SAMPLE = 2000  # Lines by which the layout is told
_FEW_TAGS = 20
_BLANK = " \t\r\n\ufeff\x1a"
_ID = re.compile(r"\d+([-.]\d+)?")
_COMMENT = re.compile(r"# +[\w.]+( [\w.]+)? *[=:] *\S|#\s*(new(doc|par)|begin doc|end doc)")
_SPAN_TAG = re.compile(r"O|[BIESLUM]-\S+")
_PLUS = "# global.columns ="
_WORD_TITLES = {"word", "words", "token", "tokens", "form", "text"}
_TAG_TITLES = ("tag", "tags", "label", "labels", "ner", "ne", "ner_tag", "ner_tags", "upos", "pos")
_SENTENCE_TITLE = re.compile(r"sent(ence)?[ _]?(#|id|no|idx|number)?")


class _Row(NamedTuple):
    line: int
    cells: list[str]
    begins: bool  # Whether a sentence ends before it


def read_conll(
    source: str | os.PathLike[str] | BinaryIO,
    *,
    word_column: Column = None,
    tag_column: Column = None,
    encoding: str | None = None,
) -> tuple[list[list[str]], list[list[str | None]]]:
    """Read a token a line, with an empty line after each sentence.

    Columns are parted by tabs, spaces, commas or semicolons. Comments, ``-DOCSTART-`` lines, a
    title and a header are passed over, as are CoNLL-U's multiword ranges and empty nodes.

    Parameters
    ----------
    source : path-like or binary stream
    word_column, tag_column : int or str, optional
        A position from 0, or from -1 for the last; or a name in the header or in CoNLL-U, such as
        "xpos". By default words come first, after any numbering, and tags last; in CoNLL-U they
        are FORM and UPOS.
    encoding : str, optional
        By default it is detected.

    Returns
    -------
    sentences : list of lists of str
    tags : list of lists of str
        None where the file has "_" or an empty cell, which taggers take as unknown.

    Raises
    ------
    ValueError
        If the file holds no tagged tokens, or a line has other columns than the rest.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The input"
    with open_text(source, encoding) as file:
        lines = file.read().split("\n")
    if max(map(len, lines)) > (most := csv.field_size_limit()):
        raise ValueError(f"A line of {name} is longer than the limit of {most:,} characters.")
    plus = next((line for line in lines[:1] if line.startswith(_PLUS)), "")
    split, width = _layout(lines, name)
    _blank_title(lines, split)
    sample = list(islice(_rows(lines, split, width, name), _SAMPLE))
    header = [cell.lower() for cell in sample[0].cells]
    has_header = _is_header(header)
    has_header |= isinstance(tag_column, str) and tag_column.lower() in header
    sample = sample[has_header:]
    numbered = width > 2 and _is_numbered(sample)
    titles = header if has_header else plus[len(_PLUS) :].lower().split()
    titles = titles or (list(CONLLU) if numbered and width == len(CONLLU) else [])
    if len(titles) > width and not has_header:
        raise ValueError(f"{name} names {len(titles)} columns, but its lines have {width}.")
    word_at, tag_at = _usual_columns(titles, sample, numbered, width)
    word_at = _position(word_column, word_at, titles, width, name)
    tag_at = _position(tag_column, tag_at, titles, width, name)
    if word_column is None and tag_column is None and not titles:
        _check_guess(sample, word_at, tag_at, name)
    if word_at == tag_at:
        raise ValueError(f"The words and the tags of {name} cannot be the same column.")
    group_at = next((at for at, t in enumerate(titles) if _SENTENCE_TITLE.fullmatch(t)), None)

    sentences: list[list[str]] = []
    tags: list[list[str | None]] = []
    known: dict[str, str] = {}  # One string for each distinct word saves most of the memory.
    group, pending = "", True
    for line, cells, begins in islice(_rows(lines, split, width, name), has_header, None):
        pending |= begins
        if group_at is not None and cells[group_at] not in ("", group):
            group, pending = cells[group_at], True
        if numbered and not cells[0].isdecimal():
            if not _ID.fullmatch(cells[0]):
                raise ValueError(f"Line {line} of {name} does not begin with a token's number.")
            continue
        if not (word := cells[word_at]):
            raise ValueError(f"Line {line} of {name} has no word.")
        if pending or (numbered and cells[0] == sample[0].cells[0].partition("-")[0]):
            sentences.append([])
            tags.append([])
        tag, pending = cells[tag_at], False
        sentences[-1].append(known.setdefault(word, word))
        tags[-1].append(None if tag in ("", "_") else known.setdefault(tag, tag))
    if not any(map(any, tags)):
        raise ValueError(f"{name} has no tags in column {tag_at}, counting from 0.")
    return sentences, tags


def _by_tabs(line: str) -> list[str]:
    cells = line.split("\t")
    if '"' in line:  # A spreadsheet quotes the cells that hold a quotation mark or a comma.
        cells = [_unquoted(cell.strip(" ")) for cell in cells]
    return [cell.strip(" ") for cell in cells] if " " in line else cells


def _unquoted(cell: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")+)"', cell)
    return quoted[1].replace('""', '"') if quoted and re.search('[",;]', quoted[1]) else cell


def _by_spaces(line: str) -> list[str]:
    return [cell for cell in line.replace("\t", " ").split(" ") if cell]


def _by(delimiter: str) -> Split:
    def split(line: str) -> list[str]:
        cells = (
            next(csv.reader([line], delimiter=delimiter)) if '"' in line else line.split(delimiter)
        )
        return [cell.strip(" ") for cell in cells]

    return split


def _filled(cells: list[str]) -> int:
    """Count the cells up to the last that is not empty."""
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1]), 0)


def _layout(lines: list[str], name: str) -> tuple[Split, int]:
    """Find the splitting that gives the most lines one number of columns, and that number."""
    filled = (line.strip("\ufeff\x1a") for line in lines if line.strip(_BLANK + ",;"))
    sample = list(islice((line for line in filled if not line.startswith(("#", "-DOC"))), _SAMPLE))
    if not sample:
        raise ValueError(f"{name} holds no tokens.")
    found, all_quoted = [], all(line.startswith('"') and '"\t"' in line for line in sample)
    for split in (_by("\t") if all_quoted else _by_tabs, _by(","), _by(";"), _by_spaces):
        rows = [cells for cells in map(split, sample) if len(cells) > 1]
        widths = Counter(width for width in map(_filled, rows) if width > 1)
        if widths:
            width = widths.most_common(1)[0][0]
            found.append(
                (sum(_filled(cells) <= width <= len(cells) for cells in rows), split, width)
            )
    n_fitting, split, width = max(found, key=lambda item: item[0], default=(0, _by_tabs, 0))
    if 2 * n_fitting < len(sample):
        raise ValueError(
            f"{name} is not in columns. Each line needs a word and its tag, with a tab or a space "
            "between them, and an empty line ends a sentence."
        )
    return split, width


def _is_header(cells: list[str]) -> bool:
    titles = {cell.lower() for cell in cells}
    return bool(titles & _WORD_TITLES and titles & {*_TAG_TITLES})


def _blank_title(lines: list[str], split: Split) -> None:
    """Empty a first line without a tag, if it has several words or stands above a header."""
    filled = (at for at, line in enumerate(lines) if line.strip(_BLANK + ",;"))
    first, second = next(filled), next(filled, None)
    cells = split(lines[first])
    if second is None or _filled(cells) != 1 or lines[first].startswith("#"):
        return
    if " " in cells[0] or _is_header(split(lines[second])):
        lines[first] = ""


def _rows(lines: list[str], split: Split, width: int, name: str) -> Iterator[_Row]:
    begins = True
    for number, line in enumerate(lines, 1):
        cells = split(line := line.strip("\ufeff\x1a"))
        if not (any(cells) and line.strip()) or cells[0] == "-DOCSTART-":
            begins = True
            continue
        fits = len(cells) == width or _filled(cells) <= width <= len(cells)
        # "#" and hashtags are words too, when they have their columns.
        if line[0] == "#" and (not fits or _COMMENT.match(line) or not any(cells[1:])):
            continue
        if not fits:
            raise ValueError(
                f"Line {number} of {name} has {len(cells)} column(s), but most have {width}: "
                f"{line!r:.80}."
            )
        yield _Row(number, cells, begins)
        begins = False


def _is_numbered(sample: list[_Row]) -> bool:
    """Tell whether the first column counts the tokens, and is not words that are numbers."""
    return bool(sample) and sum(bool(_ID.fullmatch(row.cells[0])) for row in sample) > 0.9 * len(
        sample
    )


def _usual_columns(
    titles: list[str], sample: list[_Row], numbered: bool, width: int
) -> tuple[int, int]:
    word_at = next((at for at, title in enumerate(titles) if title in _WORD_TITLES), int(numbered))
    if tagged := [title for title in _TAG_TITLES if title in titles]:
        return word_at, titles.index(tagged[0])
    # After numbered tokens' span tags come other notes, as in Universal NER and GermEval.
    for at in range(word_at + 1, width if numbered else 0):
        if all(_SPAN_TAG.fullmatch(row.cells[at]) for row in sample):
            return word_at, at
    return word_at, width - 1


def _check_guess(sample: list[_Row], word_at: int, tag_at: int, name: str) -> None:
    """Refuse the usual columns if their contents suggest others."""
    columns = [
        set(cells) - {"", "_"} for cells in zip(*(row.cells for row in sample), strict=False)
    ]
    marks_spans = [len(cells) > 1 and all(map(_SPAN_TAG.fullmatch, cells)) for cells in columns]
    swapped = len(columns[tag_at]) > max(2 * len(columns[word_at]), _FEW_TAGS)
    if swapped or (any(marks_spans) and not marks_spans[tag_at] and columns[tag_at] != {"O"}):
        raise ValueError(
            f"It is not clear which columns of {name} hold the words and the tags. Give their "
            "positions from 0 with --word-column and --tag-column."
        )


def _position(column: Column, usual: int, titles: list[str], width: int, name: str) -> int:
    if column is None:
        return usual
    if isinstance(column, str) and column.lower() in titles:
        return titles.index(column.lower())
    if isinstance(column, str) or not -width <= column < width:
        has = f"the columns {', '.join(titles)}" if titles else f"{width} columns, counted from 0"
        raise ValueError(f"{name} has no column {column!r}. It has {has:.500}.")
    return column % width
