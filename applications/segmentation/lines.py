"""Printing the words of a text file, line by line and in bounded memory."""

from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring
from typing import TextIO

from .cutter import BLOCK, Cutter, split_at


def cut_lines(cutter: Cutter, file: TextIO) -> Iterator[Iterable[list[str]]]:
    """Yield each line as batches of words; a long line has many, to be read before the next."""

    def pieces(piece: str) -> Iterator[str]:
        while piece and not piece.endswith("\n"):
            yield piece
            piece = file.readline(BLOCK)
        yield piece[:-1]

    while line := file.readline(BLOCK):
        if line.endswith("\n"):
            yield [cutter.cut(line[:-1])]
        else:
            yield (split_at(*part) for part in cutter.stream(pieces(line)))


def write_delimited(line: Iterable[list[str]], out: TextIO, delimiter: str) -> None:
    """Write a line's words, except white space."""
    lead = ""
    for words in line:
        if text := delimiter.join(filter(str.strip, words)):
            out.write(lead + text)
            lead = delimiter
    out.write("\n")


def write_json(line: Iterable[list[str]], out: TextIO) -> None:
    """Write a line as a JSON array of all its words, with their offsets in characters."""
    out.write("[")
    end = 0
    for words in line:
        items = [""] if end and words else []
        for word in words:
            start, end = end, end + len(word)
            items.append(f'{{"word": {encode_basestring(word)}, "start": {start}, "end": {end}}}')
        out.write(", ".join(items))
    out.write("]\n")
