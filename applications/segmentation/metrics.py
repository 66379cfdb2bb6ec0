"""Comparing predicted words with the right ones."""

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple


class Scores(NamedTuple):
    """Shares of words, from 0 to 1. A word is right if both of its ends are.

    Attributes
    ----------
    precision, recall, f1 : float
    unseen_recall : float
        Recall of the words that the training corpus lacks; NaN if there are none.
    unseen_share : float
        The share of the right words that those make up.
    """

    precision: float
    recall: float
    f1: float
    unseen_recall: float
    unseen_share: float


def _placed(words: Iterable[str]) -> Iterator[tuple[int, str]]:
    offset = 0
    for word in words:
        if word.strip():
            yield offset, word
        offset += len(word)


def word_scores(
    right: Iterable[Iterable[str]], predicted: Iterable[Iterable[str]], seen: Container[str] = ()
) -> Scores:
    """Score any segmenter's output. White space does not count as a word.

    Parameters
    ----------
    right, predicted : lists of lists of str
        Two ways to cut the same sentences.
    seen : set of str, optional
        The words of the training corpus.

    Returns
    -------
    Scores
    """
    n_right = n_predicted = hits = n_unseen = unseen_hits = 0
    for truth, guess in zip(right, predicted, strict=True):
        wanted, found = set(_placed(truth)), set(_placed(guess))
        unseen = {item for item in wanted if item[1] not in seen}
        n_right += len(wanted)
        n_predicted += len(found)
        n_unseen += len(unseen)
        hits += len(wanted & found)
        unseen_hits += len(unseen & found)
    if not n_right:
        raise ValueError("The sentences hold no words.")
    return Scores(
        hits / max(n_predicted, 1),
        hits / n_right,
        2 * hits / (n_right + n_predicted),
        unseen_hits / n_unseen if n_unseen else float("nan"),
        n_unseen / n_right,
    )
