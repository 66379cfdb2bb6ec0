"""Spans of tags, such as names, and scores that count whole spans.

References
----------
Tjong Kim Sang and De Meulder (2003). Introduction to the CoNLL-2003 shared task. CoNLL.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hmmkit.data.sequences import Data, Sequences, ages
from hmmkit.engine.arrays import Array, Ints, Mask
from hmmkit.schemes import parse

_AVERAGES = "micro", "macro", "weighted"


class _Spans(NamedTuple):
    begins: Ints
    ends: Ints
    kinds: Array


def _find(tags: Array, offsets: Ints) -> _Spans:
    """Read spans as conlleval does: whatever cannot continue a span begins another."""
    codes, labels = pd.factorize(tags, use_na_sentinel=False)
    roles, kinds = parse(labels)
    numbers = pd.factorize(kinds)[0][codes]
    inside, waits, follows = (np.isin(roles, list(some))[codes] for some in ("BIES", "BI", "IE"))
    continues = np.zeros(len(tags) + 1, bool)
    continues[1:-1] = waits[:-1] & follows[1:] & (numbers[:-1] == numbers[1:])
    continues[offsets] = False
    begins = np.flatnonzero(inside & ~continues[:-1])
    ends = np.flatnonzero(inside & ~continues[1:]) + 1
    return _Spans(begins, ends, np.where(kinds == "", "_", kinds)[codes[begins]])


def spans(tags: Data, tokens: Data = None, text: str | list[str] | None = None) -> pd.DataFrame:
    """List the spans that tags mark, in the BIO, IOB1, BIOES, BILOU or BMES scheme.

    Parameters
    ----------
    tags : list of str, or a list of those
    tokens : optional
        Nested as `tags`.
    text : str or list of str, optional
        What each sequence's `tokens` were cut from.

    Returns
    -------
    DataFrame
        ``start`` and ``stop`` slice the tokens, and ``label`` is the type, or "_" without one.
        `tokens` adds ``text``, and `text` adds ``start_char`` and ``stop_char``, which slice it.
        With many sequences, ``sequence`` comes first.

    Examples
    --------
    >>> spans(["B-LOC", "I-LOC", "O"], ["New", "York", "!"], "New York!").to_numpy().tolist()
    [[0, 2, 'LOC', 'New York', 0, 8]]
    """
    sequences = Sequences(tags, "tags", check=False)
    offsets = sequences.offsets
    begins, ends, kinds = _find(sequences.aligned(tags, "tags"), offsets)
    owners = offsets.searchsorted(begins, "right") - 1
    table: dict[str, object] = {"sequence": owners} if sequences.many else {}
    table |= {"start": begins - offsets[owners], "stop": ends - offsets[owners], "label": kinds}
    if tokens is None:
        if text is not None:
            raise ValueError("Offsets into text need the tokens too.")
        return pd.DataFrame(table)
    words = _paired(sequences, tokens, "tags", "tokens").tolist()
    if text is None:
        pieces = [" ".join(words[begin:end]) for begin, end in zip(begins, ends, strict=True)]
        return pd.DataFrame(table | {"text": pieces})
    texts = [text] if isinstance(text, str) else list(text)
    places = _locate(words, offsets, texts)
    starts, stops = places[begins, 0], places[ends - 1, 1]
    pieces = [texts[at][a:b] for at, a, b in zip(owners, starts, stops, strict=True)]
    return pd.DataFrame(table | {"text": pieces, "start_char": starts, "stop_char": stops})


def _locate(words: list[str], offsets: Ints, texts: list[str]) -> Ints:
    """Find each token's first character, and the one after its last."""
    if len(texts) != len(offsets) - 1:
        raise ValueError(f"There are {len(offsets) - 1} sequences, but {len(texts)} texts.")
    places, end = np.empty((len(words), 2), np.intp), 0
    owners = np.arange(len(texts)).repeat(np.diff(offsets)).tolist()
    for at, (word, owner, age) in enumerate(
        zip(words, owners, ages(offsets).tolist(), strict=True)
    ):
        if (begin := texts[owner].find(word, end if age else 0)) < 0:
            raise ValueError(f"At sequence {owner}, position {age}: {word!r} is not in the text.")
        places[at] = begin, (end := begin + len(word))
    return places


def _paired(sequences: Sequences, other: Data, name: str, other_name: str) -> Array:
    """Pool what must be nested as `sequences` are."""
    pooled = Sequences(other, other_name, check=False)
    mine, theirs = np.diff(sequences.offsets), np.diff(pooled.offsets)
    if len(mine) != len(theirs):
        raise ValueError(f"{name} has {len(mine)} sequences, but {other_name} has {len(theirs)}.")
    if (wrong := mine != theirs).any():
        at = wrong.argmax()
        raise ValueError(
            f"Sequence {at} has {mine[at]} steps in {name}, but {theirs[at]} in {other_name}."
        )
    return pooled.aligned(other, other_name)


def _scorable(found: _Spans, unknown: Mask, offsets: Ints) -> pd.DataFrame:
    """Leave out the spans that hold or touch a step whose true label is unknown."""
    before, owners = np.append(0, unknown.cumsum()), offsets.searchsorted(found.begins, "right")
    low = np.maximum(found.begins - 1, offsets[owners - 1])
    high = np.minimum(found.ends + 1, offsets[owners])
    return pd.DataFrame(found._asdict())[before[low] == before[high]]


def span_report(y_true: Data, y_pred: Data) -> pd.DataFrame:
    """Score predicted spans by type. One is right if its type and both its ends are.

    The figures are those of seqeval's default mode, and of conlleval. Spans that hold or touch a
    step whose true label is None or NaN are left out.

    Parameters
    ----------
    y_true, y_pred : list of str, or a list of those
        Tags in the BIO, IOB1, BIOES, BILOU or BMES scheme.

    Returns
    -------
    DataFrame
        ``precision``, ``recall``, ``f1`` and ``support``, which counts the true spans. There is a
        row for each type, and then ``micro avg``, ``macro avg`` and ``weighted avg``.
    """
    sequences = Sequences(y_true, "y_true", check=False)
    if not sequences.n_steps:
        raise ValueError("y_true is empty.")
    tags = sequences.aligned(y_true, "y_true"), _paired(sequences, y_pred, "y_true", "y_pred")
    offsets, unknown = sequences.offsets, pd.isna(tags[0])
    labels = pd.unique(np.concatenate((tags[0][~unknown], tags[1]), dtype=object))
    if (parse(labels)[0] == "O").all() and (others := [tag for tag in labels if tag != "O"]):
        raise ValueError(
            f"Tags such as {others[0]!r} mark no spans, as 'B-PER' and 'I-PER' do. To score each "
            "step, use score or token_scorer."
        )
    true, found = (_scorable(_find(some, offsets), unknown, offsets) for some in tags)
    parts = {"right": true.merge(found), "found": found, "true": true}
    counts = pd.DataFrame({name: part["kinds"].value_counts() for name, part in parts.items()})
    counts = counts.fillna(0).astype(int).sort_index().rename_axis(None)
    counts.loc["micro avg"] = counts.sum()
    right, n_found, n_true = (counts[name].astype(int) for name in parts)
    ratios = {"precision": right / n_found, "recall": right / n_true}
    report = pd.DataFrame(ratios | {"f1": 2 * right / (n_found + n_true)}).fillna(0)
    by_type, total = report.iloc[:-1], int(n_true.iloc[-1])
    report.loc["macro avg"] = by_type.mean()
    report.loc["weighted avg"] = n_true.iloc[:-1] @ by_type / max(total, 1)
    return report.fillna(0).assign(support=[*n_true, total, total])


def span_f1(y_true: Data, y_pred: Data, y: Data = None, *, average: str = "micro") -> float:
    """Give the F1 of whole spans, as a metric or as a scorer.

    ``span_f1(y_true, y_pred)`` is a metric. ``span_f1(estimator, X, y)`` predicts first, so that
    ``scoring=span_f1`` works in ``GridSearchCV`` and ``cross_val_score``.

    Parameters
    ----------
    y_true, y_pred : list of str, or a list of those
        As in `span_report`.
    average : {"micro", "macro", "weighted"}, default="micro"
        The row of `span_report`.

    Returns
    -------
    float
    """
    if average not in _AVERAGES:
        raise ValueError(f"average must be one of {_AVERAGES}, not {average!r}.")
    if y is not None:
        y_true, y_pred = y, y_true.predict(y_pred)
    return float(span_report(y_true, y_pred).loc[f"{average} avg", "f1"])
