"""Printing the words of a text file, line by line and in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from json.encoder import encode_basestring
from typing import TextIO

from .cutter import BLOCK, Cutter
from .search import Parts
from .strings import split_at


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


@dataclass
class Printer:
    """Writes lines of words, each word either after its `parts` or with its tag, if asked."""

    out: TextIO
    delimiter: str
    parts: Parts | None = None
    tagger: Callable[[list[str]], list[str]] | None = None

    def write_delimited(self, line: Iterable[list[str]]) -> None:
        """Write a line's words, except white space."""
        lead = ""
        for words in line:
            if self.parts:
                words = self.parts.add_to(words)[0]
            if self.tagger:
                tagged = zip(words, self.tagger(words), strict=True)
                words = [f"{word}/{tag}" for word, tag in tagged if word.strip()]
            if text := self.delimiter.join(filter(str.strip, words)):
                self.out.write(lead + text)
                lead = self.delimiter
        self.out.write("\n")

    def write_json(self, line: Iterable[list[str]]) -> None:
        """Write a line as a JSON array of all its words, with their offsets in characters."""
        self.out.write("[")
        done = 0
        for words in filter(None, line):
            bounds = list(accumulate(map(len, words), initial=done))
            spans: Iterable[Iterable[int]] = pairwise(bounds)
            if self.parts:
                words, offsets = self.parts.add_to(words)
                spans = (offsets + done).tolist()
            tags = (
                [f', "tag": {encode_basestring(tag)}' for tag in self.tagger(words)]
                if self.tagger
                else None
            )
            items = [
                f'{{"word": {encode_basestring(word)}, "start": {start}, "end": {end}{tag}}}'
                for word, (start, end), tag in zip(
                    words, spans, tags or [""] * len(words), strict=True
                )
            ]
            self.out.write(", " * bool(done) + ", ".join(items))
            done = bounds[-1]
        self.out.write("]\n")
