"""The ``hmmkit segment`` command, and those that train and score its models."""

import gc
import io
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

import hmmkit

from .outputs import check_outputs

if TYPE_CHECKING:
    from ..segmentation import Segmenter
    from ..segmentation.cutter import Cutter
    from ..segmentation.dictionary import Entries

app = typer.Typer()
_STDIN = Path("-")


class _Granularity(StrEnum):
    COARSE = "coarse"
    FINE = "fine"


class _Scorer(StrEnum):
    PERCEPTRON = "perceptron"
    CONTEXT = "context"
    HMM = "hmm"


Texts = Annotated[
    list[Path] | None, typer.Argument(help="Text files; none or - for standard input.")
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]
Force = Annotated[
    bool, typer.Option("--force", help="Keep your words whole even where that breaks others.")
]
Corpora = Annotated[
    list[Path], typer.Argument(help="CoNLL-U, or a sentence a line with spaces between words.")
]
Model = Annotated[
    Path | None,
    typer.Option("--model", "-m", help="A model that you trained or fine-tuned."),
]
UserDicts = Annotated[
    list[Path] | None,
    typer.Option("--user-dict", "-u", help="Your own words, in jieba's format. May be repeated."),
]
Granularity = Annotated[
    _Granularity | None,
    typer.Option(
        "--granularity", "-g", case_sensitive=False, help="coarse: 科学院. fine: 科学 院."
    ),
]
Encoding = Annotated[
    str | None, typer.Option(help="The input's encoding. By default it is detected.")
]


@contextmanager
def _loading() -> Iterator[None]:
    """Keep the garbage collector off what is loaded, which it would search again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _entries(paths: list[Path] | None, force: bool) -> "Entries":
    from ..segmentation.dictionary import by_word, read_dictionary

    return by_word((entry for path in paths or () for entry in read_dictionary(path)), force=force)


def _sentences(paths: list[Path], encoding: str | None) -> list[list[str]]:
    from ..segmentation import read_corpus

    return [sentence for path in paths for sentence in read_corpus(path, encoding)]


def _segmenter(path: Path | None, granularity: str | None, entries: "Entries") -> "Segmenter":
    from ..segmentation import Segmenter

    model = Segmenter.pretrained() if path is None else hmmkit.load(path)
    if not (isinstance(model, Segmenter) and hasattr(model, "model_")):
        raise ValueError(f"{path} is not a trained segmenter. Make one with hmmkit segment-train.")
    model.set_params(
        granularity=str(granularity or model.granularity),
        user_dict=model.user_entries_ | entries,
        force=False,
    )
    return model


def _cutter(path: Path | None, granularity: str | None, entries: "Entries") -> "Cutter":
    from ..segmentation.cutter import Cutter
    from ..segmentation.pretrained import pretrained_weights

    if path is None:  # Without the estimator, whose import of scikit-learn takes a second
        return Cutter(pretrained_weights(str(granularity or "coarse")), entries)
    return _segmenter(path, granularity, entries).cutter()


def _opened(path: Path, encoding: str | None) -> AbstractContextManager[TextIO]:
    from ..text import CHINESE, open_text

    return open_text(sys.stdin.buffer if path == _STDIN else path, encoding, candidates=CHINESE)


def _utf8_output() -> TextIO:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    return sys.stdout


@app.command()
def segment(
    files: Texts = None,
    delimiter: Annotated[
        str, typer.Option("--delimiter", "-d", help=r"What goes between words; \t is a tab.")
    ] = " ",
    json: Annotated[
        bool, typer.Option("--json", help="Print each line as JSON, with offsets.")
    ] = False,
    tags: Annotated[bool, typer.Option("--tags", help="Add each word's part of speech.")] = False,
    search: Annotated[
        bool, typer.Option("--search", help="Add the words within words, for a search index.")
    ] = False,
    granularity: Granularity = None,
    model: Model = None,
    user_dict: UserDicts = None,
    force: Force = False,
    encoding: Encoding = None,
) -> None:
    """Cut Chinese text into words, and print each line's as UTF-8.

    \b
    Examples:
      echo 他2000年进入科学院 | hmmkit segment
      hmmkit segment novel.txt --delimiter / --user-dict names.txt
      hmmkit segment news.txt --json --tags --granularity fine
    """  # noqa: D301
    if tags and search:
        raise ValueError("The parts of words have no tags. Choose --tags or --search.")
    with _loading():
        from ..segmentation.lines import Printer, cut_lines
        from ..segmentation.search import Parts

        cutter = _cutter(model, granularity, _entries(user_dict, force))
        printer = Printer(_utf8_output(), delimiter.replace(r"\t", "\t").replace(r"\n", "\n"))
        if search:
            printer.parts = Parts(_cutter(model, "fine", {}), cutter.entries)
        if tags:
            from ..segmentation.tagging import WordTagger

            printer.tagger = WordTagger(cutter.entries).tag
    write = printer.write_json if json else printer.write_delimited
    for path in files or [_STDIN]:
        # Whoever feeds a pipe may be waiting for the answer.
        awaited = not sys.stdin.seekable() if path == _STDIN else not path.is_file()
        with _opened(path, encoding) as file:
            for line in cut_lines(cutter, file):
                write(line)
                if awaited:
                    printer.out.flush()
    printer.out.flush()  # Here a closed pipe ends the command quietly; at exit it would not.


@app.command()
def segment_keywords(
    files: Texts = None,
    top: Annotated[int, typer.Option("--top", "-n", min=1, help="The most to print.")] = 20,
    stop_words: Annotated[
        Path | None, typer.Option(help="More words to leave out, one a line.")
    ] = None,
    granularity: Granularity = None,
    model: Model = None,
    user_dict: UserDicts = None,
    force: Force = False,
    encoding: Encoding = None,
) -> None:
    """Print the keywords of Chinese text by TF-IDF, each with a tab and its weight.

    Several files count as one text.

    \b
    Example:
      hmmkit segment-keywords report.txt --top 10
    """  # noqa: D301
    from ..segmentation.keywords import top_keywords
    from ..segmentation.lines import cut_lines

    cutter = _cutter(model, granularity, _entries(user_dict, force))

    def words() -> Iterator[str]:
        for path in files or [_STDIN]:
            with _opened(path, encoding) as file:
                for line in cut_lines(cutter, file):
                    yield from chain.from_iterable(line)

    skipped = _entries([stop_words] if stop_words else None, force=False)
    out = _utf8_output()
    for word, weight in top_keywords(words(), top, cutter.entries, skipped):
        out.write(f"{word}\t{weight:.4g}\n")
    out.flush()


@app.command()
def segment_train(
    corpus: Corpora,
    output: Output,
    scorer: Annotated[
        _Scorer, typer.Option(case_sensitive=False, help="From the most accurate down.")
    ] = _Scorer.PERCEPTRON,
    word_list: Annotated[
        Path | None, typer.Option(help="Words for the perceptron to weigh, in jieba's format.")
    ] = None,
    encoding: Encoding = None,
) -> None:
    """Train a Chinese word segmenter.

    \b
    Examples:
      hmmkit segment-train train.conllu --output model.joblib
      hmmkit segment text.txt --model model.joblib
    """  # noqa: D301
    from ..segmentation import Perceptron, Segmenter

    check_outputs([*corpus, word_list], [output])
    sentences = _sentences(corpus, encoding)
    n_words = sum(map(len, sentences))
    print(f"Read {len(sentences):,} sentences, {n_words:,} words.", file=sys.stderr)
    chosen = Perceptron(verbose=True) if scorer is _Scorer.PERCEPTRON else scorer.value
    hmmkit.save(Segmenter(chosen, word_list=word_list).fit(sentences), output)
    print(f"Saved {output}.", file=sys.stderr)


@app.command()
def segment_score(
    corpus: Corpora,
    model: Model = None,
    granularity: Granularity = None,
    user_dict: UserDicts = None,
    force: Force = False,
    encoding: Encoding = None,
) -> None:
    """Score a Chinese word segmenter; by default the pretrained one, with fine words.

    \b
    Example:
      hmmkit segment-score test.conllu --model model.joblib
    """  # noqa: D301
    sentences = _sentences(corpus, encoding)
    granularity = granularity or (None if model else _Granularity.FINE)
    scores = _segmenter(model, granularity, _entries(user_dict, force)).evaluate(sentences)
    unseen = f"{scores.unseen_recall:.2%}" if scores.unseen_share else "none"
    print(f"Precision               {scores.precision:.2%}")
    print(f"Recall                  {scores.recall:.2%}")
    print(f"F1                      {scores.f1:.2%}")
    print(f"Recall of unseen words  {unseen} ({scores.unseen_share:.1%} of the words)")


@app.command()
def segment_tune(
    corpus: Corpora,
    output: Output,
    model: Model = None,
    granularity: Granularity = None,
    encoding: Encoding = None,
) -> None:
    """Fine-tune a Chinese word segmenter on your sentences; by default the pretrained one.

    \b
    Examples:
      hmmkit segment-tune clinic.txt --output clinic.joblib
      hmmkit segment notes.txt --model clinic.joblib
    """  # noqa: D301
    check_outputs([*corpus, model], [output])
    sentences = _sentences(corpus, encoding)
    hmmkit.save(_segmenter(model, granularity, {}).partial_fit(sentences), output)
    print(f"Saved {output}.", file=sys.stderr)
