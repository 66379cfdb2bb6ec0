"""Compare the segmenter with jieba, rjieba and CRFsuite: accuracy, speed, start-up and memory.

python -m benchmarks.segmentation --shared PATH [--only accuracy speed ...] [--megabytes 200]
"""

import argparse
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jieba
import numpy as np
import pycrfsuite
import rjieba

from hmmkit import HMMTagger
from hmmkit.emissions import Categorical
from hmmkit_apps.segmentation import Perceptron, Segmenter, read_corpus, word_scores

COMMAND = [str(Path(sys.executable).with_name("hmmkit")), "segment"]
# A child's peak memory starts from its parent's, so a small process goes in between.
PEAK_MEMORY = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def report(name, figure, goal=""):
    print(f"  {name:<46}{figure:>24}   {goal and 'goal: ' + goal}".rstrip(), flush=True)


def fastest(job, repeats=3):
    times = []
    for _ in range(repeats):
        begin = time.perf_counter()
        job()
        times.append(time.perf_counter() - begin)
    return min(times)


def texts_of(sentences):
    return ["".join(words) for words in sentences]


def tags_of(words):
    return list("".join("S" if len(w) == 1 else f"B{'M' * (len(w) - 2)}E" for w in words))


def words_of(text, tags):
    marked = (c + "\n" * (tag in "ES") for c, tag in zip(text, tags, strict=True))
    return "".join(marked).split()


def crf_features(text):
    """The usual templates: five characters, four pairs, and the pair around the character."""
    padded = f"^^{text}$$"
    spans = [(i, i + 1) for i in range(5)] + [(i, i + 2) for i in range(4)]
    return [
        [f"{a}{b}={padded[t + a : t + b]}" for a, b in spans] + [f"s={padded[t + 1 : t + 4 : 2]}"]
        for t in range(len(text))
    ]


def train_crf(sentences, path):
    trainer = pycrfsuite.Trainer(verbose=False)
    for words in sentences:
        trainer.append(crf_features("".join(words)), tags_of(words))
    trainer.train(str(path))


def accuracy(corpora, _):
    train, test = corpora["gsdsimp_train"], corpora["gsdsimp_test"]
    texts = texts_of(test)

    def show(name, predicted, goal="", right=test):
        report(name, f"F1 {100 * word_scores(right, predicted).f1:.2f}", goal)

    for name, scorer, goal in [
        ("Segmenter()", "perceptron", "94.4"),
        ("The perceptron alone", Perceptron(generative_weight=0), ""),
        ('Segmenter("context")', "context", "93.5"),
        ('Segmenter("hmm")', "hmm", ""),
    ]:
        show(name, Segmenter(scorer).fit(train).predict(texts), goal)
    tagger = HMMTagger(Categorical()).fit(
        [np.array(list(text)) for text in texts_of(train)], [tags_of(words) for words in train]
    )
    tags = tagger.predict([np.array(list(text)) for text in texts])
    show("HMMTagger(Categorical())", map(words_of, texts, tags), "81")
    fine, traditional = Segmenter.pretrained("fine"), corpora["gsd_test"]
    show("Pretrained, fine", fine.predict(texts), "95.5")
    show("Pretrained, fine, traditional", fine.predict(traditional), "95.5", traditional)
    show("jieba (its words are coarser)", map(jieba.lcut, texts))
    show("rjieba", map(rjieba.cut, texts))


def training(corpora, folder):
    train, test = corpora["gsdsimp_train"], corpora["gsdsimp_test"]
    ours = fastest(lambda: Segmenter().fit(train))
    theirs = fastest(lambda: train_crf(train, folder / "crf"), 1)
    tagger = pycrfsuite.Tagger()
    tagger.open(str(folder / "crf"))
    predicted = [words_of(text, tagger.tag(crf_features(text))) for text in texts_of(test)]
    report("CRFsuite", f"F1 {100 * word_scores(test, predicted).f1:.2f}, {theirs:.1f} s")
    report("Segmenter()", f"{ours:.2f} s, {theirs / ours:.0f}x CRFsuite", "10x")


def speed(corpora, _):
    lines = [text for name in corpora if "simp" in name for text in texts_of(corpora[name])]
    coarse, fine = Segmenter.pretrained(), Segmenter.pretrained("fine")
    jobs = {
        ("jieba", ""): lambda: [jieba.lcut(line) for line in lines],
        ("rjieba", ""): lambda: [rjieba.cut(line) for line in lines],
        ("predict, coarse", "12x"): lambda: coarse.predict(lines),
        ("predict, fine", "12x"): lambda: fine.predict(lines),
        ("cut, coarse", "4x"): lambda: [coarse.cut(line) for line in lines],
        ("cut, fine", "4x"): lambda: [fine.cut(line) for line in lines],
        ("offsets of all lines as one text, coarse", ""): lambda: coarse.offsets("\n".join(lines)),
    }
    # Taking turns spreads the machine's noise evenly.
    times = np.min([[fastest(job, 2) for job in jobs.values()] for _ in range(4)], axis=0)
    for (name, goal), seconds in zip(jobs, times, strict=True):
        rate = sum(map(len, lines)) / seconds / 1e6
        report(name, f"{rate:.2f} M chars/s, {times[0] / seconds:4.1f}x", goal)


def startup(corpora, folder):
    path = folder / "line.txt"
    path.write_text("".join(corpora["gsdsimp_test"][0]) + "\n", "utf-8")
    for name, command, goal in [
        ("python -m jieba", [sys.executable, "-m", "jieba"], ""),
        ("hmmkit segment", COMMAND, "no slower"),
    ]:
        seconds = fastest(
            lambda c=command: subprocess.check_output([*c, path], stderr=subprocess.DEVNULL), 5
        )
        report(name, f"{seconds:.2f} s", goal)


def memory(corpora, folder, megabytes):
    path = folder / "large.txt"
    for name, ending in ("many lines", "\n"), ("one line", ""):
        block = "".join(text + ending for text in texts_of(corpora["gsdsimp_train"])).encode()
        for size in megabytes // 4, megabytes:
            with path.open("wb") as file:
                file.writelines([block] * round(size * 1e6 / len(block)))
            begin = time.perf_counter()
            peak = int(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, *COMMAND, path]))
            peak *= 1 if sys.platform == "darwin" else 1024
            figure = f"{time.perf_counter() - begin:.1f} s, {peak / 1e6:.0f} MB"
            report(f"{size} MB, {name}", figure, "500 MB, linear time")


def main():
    parts = {part.__name__: part for part in (accuracy, speed, startup, training, memory)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds corpora/")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--megabytes", type=int, default=200, help="The size of the large file")
    options = parser.parse_args()
    parts["memory"] = lambda *inputs: memory(*inputs, options.megabytes)
    jieba.setLogLevel(logging.WARNING)
    names = "gsdsimp_train", "gsdsimp_dev", "gsdsimp_test", "gsd_test"
    corpora = {name: read_corpus(options.shared / "corpora" / f"{name}.txt") for name in names}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            print(name.capitalize())
            parts[name](corpora, Path(folder))


if __name__ == "__main__":
    main()
