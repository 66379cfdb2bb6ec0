"""The ``hmmkit segment`` command, and those that train and score its models."""

import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import hmmkit

if TYPE_CHECKING:
    from ..segmentation import Segmenter
    from ..segmentation.cutter import Cutter

app = typer.Typer()


class _Granularity(StrEnum):
    COARSE = "coarse"
    FINE = "fine"


class _Scorer(StrEnum):
    PERCEPTRON = "perceptron"
    CONTEXT = "context"
    HMM = "hmm"


Corpora = Annotated[
    list[Path], typer.Argument(help="CoNLL-U, or a sentence a line with spaces between words.")
]
Model = Annotated[
    Path | None,
    typer.Option("--model", "-m", help="A model from segment-train, instead of the pretrained."),
]
UserDicts = Annotated[
    list[Path] | None,
    typer.Option("--user-dict", "-u", help="Words to keep whole, one a line. May be repeated."),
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


def _user_words(paths: list[Path] | None) -> list[str]:
    from ..segmentation.dictionary import read_dictionary

    return [entry.word for path in paths or () for entry in read_dictionary(path)]


def _sentences(paths: list[Path], encoding: str | None) -> list[list[str]]:
    from ..segmentation import read_corpus

    return [sentence for path in paths for sentence in read_corpus(path, encoding)]


def _load(path: Path | None) -> "Segmenter":
    from ..segmentation import Segmenter

    model = Segmenter.pretrained("fine") if path is None else hmmkit.load(path)
    if not (isinstance(model, Segmenter) and hasattr(model, "model_")):
        raise ValueError(f"{path} is not a trained segmenter. Make one with hmmkit segment-train.")
    return model


def _adjusted(path: Path | None, granularity: str | None, words: list[str]) -> "Segmenter":
    model = _load(path)
    model.set_params(
        granularity=str(granularity or model.granularity), user_dict=model.user_words_ + words
    )
    return model


def _cutter(path: Path | None, granularity: str | None, words: list[str]) -> "Cutter":
    from ..segmentation.cutter import Cutter
    from ..segmentation.pretrained import pretrained_weights

    if path is None:  # Without the estimator, whose import of scikit-learn takes a second
        return Cutter(pretrained_weights(), granularity or "coarse", words)
    model = _adjusted(path, granularity, words)
    return Cutter(model.model_, model.granularity, model.user_words_)


@app.command()
def segment(
    files: Annotated[
        list[Path] | None, typer.Argument(help="Text files; none or - for standard input.")
    ] = None,
    delimiter: Annotated[
        str, typer.Option("--delimiter", "-d", help=r"What goes between words; \t is a tab.")
    ] = " ",
    json: Annotated[
        bool, typer.Option("--json", help="Print each line as JSON, with offsets.")
    ] = False,
    granularity: Granularity = None,
    model: Model = None,
    user_dict: UserDicts = None,
    encoding: Encoding = None,
) -> None:
    """Cut Chinese text into words, and print each line's as UTF-8.

    \b
    Examples:
      echo 他2000年进入科学院 | hmmkit segment
      hmmkit segment novel.txt --delimiter / --user-dict names.txt
      hmmkit segment news.txt --json --granularity fine
    """  # noqa: D301
    with _loading():
        from ..segmentation.lines import cut_lines, write_delimited, write_json
        from ..text import CHINESE, open_text

        cutter = _cutter(model, granularity, _user_words(user_dict))
    delimiter = delimiter.replace(r"\t", "\t").replace(r"\n", "\n")
    out = sys.stdout
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(encoding="utf-8")
    for path in files or [Path("-")]:
        piped = path == Path("-")
        # Whoever feeds a pipe may be waiting for the answer.
        awaited = not sys.stdin.seekable() if piped else not path.is_file()
        with open_text(sys.stdin.buffer if piped else path, encoding, candidates=CHINESE) as file:
            for line in cut_lines(cutter, file):
                if json:
                    write_json(line, out)
                else:
                    write_delimited(line, out, delimiter)
                if awaited:
                    out.flush()
    out.flush()  # Here a closed pipe ends the command quietly; at exit it would not.


@app.command()
def segment_train(
    corpus: Corpora,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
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

    sentences = _sentences(corpus, encoding)
    if output.exists() and any(path and output.samefile(path) for path in (*corpus, word_list)):
        raise ValueError(f"{output} is an input. Give the model another name.")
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
    encoding: Encoding = None,
) -> None:
    """Score a Chinese word segmenter; by default the pretrained one, with fine words.

    \b
    Example:
      hmmkit segment-score test.conllu --model model.joblib
    """  # noqa: D301
    sentences = _sentences(corpus, encoding)
    scores = _adjusted(model, granularity, _user_words(user_dict)).evaluate(sentences)
    unseen = f"{scores.unseen_recall:.2%}" if scores.unseen_share else "none"
    print(f"Precision               {scores.precision:.2%}")
    print(f"Recall                  {scores.recall:.2%}")
    print(f"F1                      {scores.f1:.2%}")
    print(f"Recall of unseen words  {unseen} ({scores.unseen_share:.1%} of the words)")
