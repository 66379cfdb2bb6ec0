"""Rebuild the pretrained segmenter's files from a corpus, jieba's word list and OpenCC's tables.

    python scripts/build_segmenter.py CORPUS

CORPUS is the training part of UD Chinese GSDSimp, as CoNLL-U or with spaces between the words.
The script needs the ``benchmarks`` extra. The credits are in applications/segmentation/NOTICE.md.
"""

import argparse
from importlib.resources import files
from pathlib import Path

import numpy as np
from opencc import OpenCC

from hmmkit.saved import atomic_file
from hmmkit_apps.segmentation import Perceptron, Segmenter, read_corpus
from hmmkit_apps.segmentation.pretrained import write_pretrained

FOLDER = Path(__file__).resolve().parents[1] / "applications" / "segmentation"
SCORER = Perceptron(epochs=30, generative_weight=0.1, verbose=True)


def simplified_forms() -> dict[int, int]:
    """Map each traditional or regional character to one simplified character."""
    blocks = range(0x3400, 0xA000), range(0xF900, 0xFB00), range(0x20000, 0x32400)
    codes = [code for block in blocks for code in block]
    forms = {ord("妳"): ord("你"), ord("牠"): ord("它")}
    for name in ("t2s", "tw2s", "hk2s"):
        converted = OpenCC(name).convert("\n".join(map(chr, codes))).split("\n")
        for code, form in zip(codes, converted, strict=True):
            if len(form) == 1 and ord(form) != code:
                forms.setdefault(code, ord(form))
    # A form may have a simpler one in turn.
    return {code: forms.get(form, form) for code, form in sorted(forms.items())}


def main() -> None:
    """Write variants.npz, and then pretrained.npz, which is trained with it."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    sentences = read_corpus(parser.parse_args().corpus)

    traditional, simplified = np.array(list(simplified_forms().items()), np.int32).T
    with atomic_file(FOLDER / "variants.npz") as file:
        np.savez_compressed(file, traditional=traditional, simplified=simplified)
    segmenter = Segmenter(SCORER, word_list=str(files("jieba") / "dict.txt")).fit(sentences)
    with atomic_file(FOLDER / "pretrained.npz") as file:
        write_pretrained(file, segmenter.model_, segmenter.vocabulary_)
        print(f"Wrote pretrained.npz, {file.tell() / 1e6:.2f} MB.")


if __name__ == "__main__":
    main()
