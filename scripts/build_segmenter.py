"""Rebuild the pretrained segmenter's files from treebanks, word lists and raw text.

    python scripts/build_segmenter.py CORPORA LABELS [--without hk --output FOLDER]

docs/segmentation-model.md lists the files of the folder CORPORA. The teacher's labels are kept in
the folder LABELS. The script needs the ``benchmarks`` extra and, until those labels exist, torch
and transformers. The credits are in applications/segmentation/NOTICE.md.
"""

import argparse
import random
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from conventions import coarse_words, fine_words
from labels import Labelled, labelled
from parts_of_speech import with_tags, write_tagger
from sources import FORMS, INFORMAL, MAIN, RAW, Tagged, texts_to_label, treebank, word_list
from student import Part, learn

from hmmkit.saved import atomic_file
from hmmkit_apps.segmentation.dictionary import Entry
from hmmkit_apps.segmentation.lexicon import LONGEST, listed_facts
from hmmkit_apps.segmentation.pretrained import write_pretrained

PACKAGE = Path(__file__).resolve().parents[1] / "applications" / "segmentation"
_TREEBANK_WEIGHT = 3  # How often a pass reads what people labelled
_REACH = 3  # Words on each side of an idiom; no feature looks further.

Sentences = list[list[str]]


def _ends(words: list[str]) -> list[bool]:
    return [k == len(word) for word in words for k in range(1, len(word) + 1)]


def _idioms_in_context(sentences: Sentences, listed: Mapping[str, Entry]) -> Iterator[list[str]]:
    """Give each listed idiom the neighbours of one that occurs, since most never do."""
    idioms = {w: None for w, entry in listed.items() if entry.tag == "i" and 4 <= len(w) <= LONGEST}
    places = [
        (words[max(k - _REACH, 0) : k], words[k + 1 : k + 1 + _REACH])
        for words in sentences
        for k, word in enumerate(words)
        if word in idioms
    ]
    rng = random.Random(0)
    for idiom in idioms:
        before, after = rng.choice(places)
        yield [*before, idiom, *after]


def fine_parts(gold: Mapping[str, Sentences], labels: Mapping[str, list[Labelled]]) -> list[Part]:
    """Give the treebanks as they are, and the teacher's words for all other text."""
    parts = [(sentences, _TREEBANK_WEIGHT) for sentences in gold.values()]
    return parts + [(list(map(fine_words, labels[name])), 1) for name in (*RAW, "words")]


def coarse_parts(
    gold: Mapping[str, Sentences], labels: Mapping[str, list[Labelled]], listed: Mapping[str, Entry]
) -> list[Part]:
    """Give all text in coarse words, for which a treebank's own words replace the teacher's."""
    parts = []
    for name in *gold, *RAW:
        found, layer = labels[name], "fine" if name == MAIN else "informal"
        if name in gold:
            pairs = zip(found, gold[name], strict=True)
            found = [sentence._replace(**{layer: _ends(words)}) for sentence, words in pairs]
        weight = _TREEBANK_WEIGHT if name in INFORMAL else 1
        parts.append(([coarse_words(sentence, listed) for sentence in found], weight))
    everything = [words for sentences, _ in parts for words in sentences]
    return [*parts, (list(_idioms_in_context(everything, listed)), 1)]


def tagged_sentences(
    gold: list[Tagged], labels: Mapping[str, list[Labelled]], listed: Mapping[str, Entry]
) -> list[Tagged]:
    """Give the treebank's tags, and the teacher's for fine and coarse words by turns."""
    raw = [sentence for name in RAW for sentence in labels[name]]
    fine = [with_tags(sentence, fine_words(sentence), listed) for sentence in raw[::2]]
    coarse = [with_tags(sentence, coarse_words(sentence, listed), listed) for sentence in raw[1::2]]
    return gold * _TREEBANK_WEIGHT + fine + coarse


def main() -> None:
    """Write variants.npz, and then the models, which are trained with it."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpora", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--without", choices=INFORMAL, help="A treebank to keep for measuring")
    parser.add_argument("--output", type=Path, default=PACKAGE)
    options = parser.parse_args()
    corpora, output = options.corpora, options.output
    if options.without and output == PACKAGE:
        parser.error("--without needs --output, or it would replace the shipped model.")
    for folder in options.labels, output:
        folder.mkdir(parents=True, exist_ok=True)

    traditional, simplified = np.array(list(FORMS.items()), np.int32).T
    with atomic_file(output / "variants.npz") as file:
        np.savez_compressed(file, traditional=traditional, simplified=simplified)

    informal = [name for name in INFORMAL if name != options.without]
    tagged = {name: treebank(corpora, name) for name in (MAIN, *informal)}
    gold = {name: [[word for word, _ in s] for s in found] for name, found in tagged.items()}
    labels = {
        name: list(labelled(texts, options.labels / f"{name}.npz", corpora, informal))
        for name, texts in texts_to_label(corpora)
    }
    listed = word_list(corpora)
    facts = listed_facts(list(listed.values()))
    parts = {"fine": fine_parts(gold, labels), "coarse": coarse_parts(gold, labels, listed)}
    models = {name: learn(own, facts) for name, own in parts.items()}
    seen = {word for sentences, _ in parts["fine"] for words in sentences for word in words}
    with atomic_file(output / "pretrained.npz") as file:
        write_pretrained(file, models, sorted(filter(str.strip, seen)))
        print(f"Wrote pretrained.npz, {file.tell() / 1e6:.2f} MB.")
    if not options.without:  # The tagger reads the word list from the package's pretrained.npz.
        with atomic_file(output / "tagger.npz") as file:
            write_tagger(file, tagged_sentences(tagged[MAIN], labels, listed))
            print(f"Wrote tagger.npz, {file.tell() / 1e6:.2f} MB.")


if __name__ == "__main__":
    main()
