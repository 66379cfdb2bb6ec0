"""The ``hmmkit tag`` command, and those that train and score its models."""

import io
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import chain, groupby, islice
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import hmmkit

from .outputs import check_outputs

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

app = typer.Typer()

_BATCH = 2000  # Sentences that are tagged together


class _Input(StrEnum):
    TEXT = "text"
    TOKENS = "tokens"
    COLUMNS = "columns"


Corpora = Annotated[
    list[Path], typer.Argument(help="CoNLL-U, or columns with a token a line and its tag last.")
]
Model = Annotated[Path, typer.Option("--model", "-m", help="A model from tag-train.")]
WordColumn = Annotated[
    str | None, typer.Option(help="The words' column: a position from 0, or a name.")
]
TagColumn = Annotated[
    str | None, typer.Option(help="The tags' column: a position from 0, or a name such as xpos.")
]
Encoding = Annotated[
    str | None, typer.Option(help="The input's encoding. By default it is detected.")
]


def _corpus(
    paths: list[Path], words: str | None, tags: str | None, encoding: str | None
) -> tuple[list[list[str]], list[list[str | None]]]:
    from ..tagging import read_conll

    words_at, tags_at = (
        int(c) if c and c.removeprefix("-").isdecimal() else c for c in (words, tags)
    )
    parts = [
        read_conll(path, word_column=words_at, tag_column=tags_at, encoding=encoding)
        for path in paths
    ]
    return [s for part in parts for s in part[0]], [t for part in parts for t in part[1]]


def _load(path: Path) -> "Pipeline":
    model = hmmkit.load(path)
    kinds = [type(step) for _, step in getattr(model, "steps", ())]
    if kinds != [hmmkit.TokenFeatures, hmmkit.CRFTagger]:
        raise ValueError(f"{path} is not a tagger of tokens. Make one with hmmkit tag-train.")
    return model


@app.command()
def tag_train(
    corpus: Corpora,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    word_list: Annotated[
        list[Path] | None, typer.Option(help="Words of one kind, one a line. May be repeated.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Passes over the corpus.")] = None,
    l1: Annotated[float, typer.Option("--l1", min=0, help="The L1 penalty.")] = 0.0,
    l2: Annotated[float | None, typer.Option("--l2", min=0, help="The L2 penalty.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    word_column: WordColumn = None,
    tag_column: TagColumn = None,
    encoding: Encoding = None,
) -> None:
    """Train a CRF that tags parts of speech, names or chunks.

    \b
    Examples:
      hmmkit tag-train train.conllu --output tagger.joblib
      hmmkit tag-train names.tsv --word-list cities.txt --output names.joblib
    """  # noqa: D301
    from sklearn.pipeline import make_pipeline

    from ..text import open_text

    check_outputs([*corpus, *(word_list or ())], [output])
    lists: dict[str, list[str]] = {}
    for path in word_list or ():
        with open_text(path, encoding) as file:
            lists.setdefault(f"in {path.stem}", []).extend(file.read().split())
    sentences, tags = _corpus(corpus, word_column, tag_column, encoding)
    labels = sorted(filter(None, set(chain.from_iterable(tags))))
    shown = ", ".join(labels[:20]) + ", ..." * (len(labels) > 20)
    sizes = f"{len(sentences):,} sentences, {sum(map(len, sentences)):,} tokens"
    print(f"Read {sizes} and {len(labels):,} tags: {shown}.", file=sys.stderr)
    tagger = hmmkit.CRFTagger(c1=l1, c2=l2, max_iterations=epochs, random_state=seed)
    model = make_pipeline(hmmkit.TokenFeatures(word_lists=lists or None), tagger)
    hmmkit.save(model.fit(sentences, tags), output)
    print(f"Saved {output}.", file=sys.stderr)


@app.command()
def tag_score(
    corpus: Corpora,
    model: Model,
    word_column: WordColumn = None,
    tag_column: TagColumn = None,
    encoding: Encoding = None,
) -> None:
    """Score a tagger by its accuracy and, if its tags mark spans, by those.

    \b
    Example:
      hmmkit tag-score test.conllu --model tagger.joblib
    """  # noqa: D301
    tagger = _load(model)
    sentences, tags = _corpus(corpus, word_column, tag_column, encoding)
    if not set(chain.from_iterable(tags)) & set(labels := tagger.classes_.tolist()):
        raise ValueError("The corpus has none of the model's tags. Choose them with --tag-column.")
    predicted = tagger.predict(sentences)
    pairs = zip(chain.from_iterable(tags), chain.from_iterable(predicted), strict=True)
    right = [true == found for true, found in pairs if true is not None]
    print(f"Accuracy  {sum(right) / len(right):.2%} of {len(right):,} tokens")
    if len(hmmkit.spans(labels)):
        print(hmmkit.span_report(tags, predicted).to_string(float_format="{:.2%}".format))


def _sentences(
    lines: Iterable[str], form: _Input, known: set[str]
) -> Iterator[tuple[str, list[str]]]:
    """Give each sentence's text and tokens."""
    from ..tagging import tokenize

    if form is _Input.COLUMNS:
        for filled, rows in groupby(map(str.strip, lines), bool):
            if filled:
                yield " ".join(words := [row.split("\t")[0] for row in rows]), words
    else:
        for line in (line.rstrip("\n") for line in lines):
            yield line, line.split() if form is _Input.TOKENS else tokenize(line, known)


def _write(batch: list[tuple[str, list[str]]], tagger: "Pipeline", json: bool) -> None:
    texts, sentences = map(list, zip(*batch, strict=True))
    found = tagger.predict(sentences) if any(sentences) else sentences
    tags = [list(map(str, some)) for some in found]
    if not json:
        for words, some in zip(sentences, tags, strict=True):
            print(*map("{}\t{}\n".format, words, some), sep="", end="\n" * bool(words))
        return
    spans: list[list[object]] = [[] for _ in batch]
    for span in hmmkit.spans(tags, sentences, texts).to_dict("records"):
        spans[span.pop("sequence")].append(span)
    for words, some, own in zip(sentences, tags, spans, strict=True):
        print(dumps({"tokens": words, "tags": some, "spans": own}, ensure_ascii=False))


@app.command()
def tag(
    model: Model,
    files: Annotated[
        list[Path] | None, typer.Argument(help="Text files; none or - for standard input.")
    ] = None,
    form: Annotated[
        _Input,
        typer.Option(
            "--input",
            case_sensitive=False,
            help="text: a sentence a line. tokens: the same, with spaces between all tokens. "
            "columns: a token a line.",
        ),
    ] = _Input.TEXT,
    json: Annotated[
        bool, typer.Option("--json", help="Print each sentence as JSON, with its spans' offsets.")
    ] = False,
    encoding: Encoding = None,
) -> None:
    """Tag text, and print a token and its tag on each line as UTF-8.

    \b
    Examples:
      echo "Ada Lovelace lived in London." | hmmkit tag --model names.joblib
      hmmkit tag news.txt --model names.joblib --json
    """  # noqa: D301
    from ..text import open_text

    tagger = _load(model)
    features = tagger[-1].features_ if form is _Input.TEXT else ()
    known = {name.removeprefix("word:") for name in features if name.startswith("word:")}
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    for path in files or [Path("-")]:
        piped = path == Path("-")
        with open_text(sys.stdin.buffer if piped else path, encoding) as file:
            sentences = _sentences(file, form, known)
            while batch := list(islice(sentences, 1 if piped and sys.stdin.isatty() else _BATCH)):
                _write(batch, tagger, json)
                sys.stdout.flush()
