"""Training the shipped tagger, on the treebank's tags and on the teacher's."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import BinaryIO

import numpy as np
from labels import Labelled
from scipy import sparse
from sources import Tagged

from hmmkit import CRFTagger
from hmmkit_apps.segmentation.arrays import Ints, to_codes, to_text
from hmmkit_apps.segmentation.dictionary import Entry
from hmmkit_apps.segmentation.symbols import CLASSES, PUNCTUATION, SIGN
from hmmkit_apps.segmentation.tagging import N_SMALL_NOTES, TEMPLATES, word_rows
from hmmkit_apps.segmentation.trie import numbered, spell
from hmmkit_apps.segmentation.units import find_units
from hmmkit_apps.segmentation.universal import UPOS, universal

_FEWEST = 4  # The tags of rarer words are left to their characters and the word list.
_LEVELS = 63  # Weights are rounded to so many levels on each side of zero.
_PASSES = 5
_OF_SPEECH = set(
    "吗呢吧啊呀啦嘛哦嗯哈噢喔哇唉哎呗咯喽哟呵嘿咦"
)  # The treebank is all written prose.


def _symbols(word: str) -> Ints:
    return find_units(to_codes(word)).symbols[1:-1]


def with_tags(sentence: Labelled, words: list[str], listed: Mapping[str, Entry]) -> Tagged:
    """Tag words of either granularity, from the teacher's tags of the fine words in them."""
    spans = pairwise(accumulate(map(len, words), initial=0))
    pairs = zip(words, spans, strict=True)
    return [(word, _tag(sentence, *span, listed.get(word))) for word, span in pairs if word.strip()]


def _tag(sentence: Labelled, begin: int, end: int, entry: Entry | None) -> str:
    word = sentence.text[begin:end]
    if _OF_SPEECH.issuperset(word):
        return "PART" if begin and sentence.text[begin - 1].isalpha() else "INTJ"
    if not word[0].isalnum() and (kind := CLASSES[_symbols(word)[0]]) in (SIGN, PUNCTUATION):
        return "SYM" if kind == SIGN else "PUNCT"
    tags = [sentence.fine_pos[t] for t in range(begin, end) if t == begin or sentence.fine[t - 1]]
    if len(tags) == 1:
        return tags[0]
    if "O" not in sentence.names[begin:end]:
        return "PROPN"
    if entry and (listed := universal(entry.tag)) in UPOS and listed not in ("PROPN", "NUM", "X"):
        return listed
    if tags[0] == "VERB" and tags[-1] not in ("NOUN", "PART"):
        return "VERB"
    return "NOUN" if tags[-1] == "PART" else tags[-1]  # The treebank's suffixes are particles.


def write_tagger(file: BinaryIO, sentences: Sequence[Tagged]) -> None:
    """Train a CRF, and store its weights as `tagging.pretrained_tags` reads them."""
    known = _common_strings(word for sentence in sentences for word, _ in sentence)
    strings, width = numbered(spell(known)), max(len(known) + 1, N_SMALL_NOTES) * len(TEMPLATES)
    X, y = [], []
    for sentence in sentences:
        words, tags = zip(*sentence, strict=True)
        rows = word_rows(words, strings)
        bounds = np.arange(0, rows.size + 1, len(TEMPLATES))
        X.append(
            sparse.csr_array(
                (np.ones(rows.size, np.float32), rows.ravel(), bounds), (len(rows), width)
            )
        )
        y.append(["PUNCT", *tags, "PUNCT"])
    crf = CRFTagger("adagrad", max_iterations=_PASSES, allowed=None, verbose=True, n_jobs=1).fit(
        X, y
    )
    if tuple(crf.classes_) != UPOS:
        raise ValueError(f"The sentences have the tags {crf.classes_}, not {UPOS}.")
    table = crf.coef_[:width] - np.median(crf.coef_[:width], axis=1, keepdims=True)
    scale = _LEVELS / np.abs(table).max()
    np.savez_compressed(
        file,
        strings=spell(known),
        table=np.rint(table * scale).astype(np.int8),
        transitions=np.rint(crf.transitions_ * scale)[None].astype(float),
    )


def _common_strings(words: Iterable[str]) -> list[str]:
    """Give the words and characters that get weights of their own, in symbols."""
    counts: Counter[str] = Counter()
    for word, count in Counter(words).items():
        spelt = to_text(_symbols(word))
        counts.update(dict.fromkeys([spelt, *spelt], count))
    return sorted(string for string, count in counts.items() if count >= _FEWEST)
