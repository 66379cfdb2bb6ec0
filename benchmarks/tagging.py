"""Part-of-speech tagging on the Universal Dependencies English Web Treebank."""

import argparse
from pathlib import Path

from benchmarks.timing import duration, header, row, timed
from hmmkit import HMMTagger
from hmmkit.chains import SecondOrder
from hmmkit.emissions import Categorical, Words


def read(folder, part):
    text = (folder / "corpora" / f"ewt_{part}.tsv").read_text(encoding="utf-8")
    sentences = [
        [line.split("\t") for line in block.split("\n")] for block in text.strip().split("\n\n")
    ]
    return ([[token[i] for token in sentence] for sentence in sentences] for i in (0, 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="holds corpora/ewt_*.tsv")
    folder = parser.parse_args().shared
    train, dev, test = (list(read(folder, part)) for part in ("train", "dev", "test"))
    header("Tagger", "Dev", "Test", "Fit", "Tagging the test part")
    for tagger in (
        HMMTagger(Categorical()),
        HMMTagger(Words()),
        HMMTagger(Words(), chain=SecondOrder()),
    ):
        on_dev = tagger.fit(*train).score(*dev)
        fitting = timed(lambda tagger=tagger: tagger.fit(*train))[0]
        tagging, on_test = timed(lambda tagger=tagger: tagger.score(*test))
        row(f"`{tagger}`", f"{on_dev:.2%}", f"{on_test:.2%}", duration(fitting), duration(tagging))


if __name__ == "__main__":
    main()
