"""Compare the segmenter with jieba, rjieba and CRFsuite: accuracy, speed, start-up and memory.

python -m benchmarks.segmentation --shared PATH [--held-out PATH] [--only accuracy speed ...]
"""

import argparse
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import accumulate, chain, pairwise
from pathlib import Path

import jieba
import jieba.posseg
import numpy as np
import pycrfsuite
import rjieba
from opencc import OpenCC

from hmmkit import HMMTagger
from hmmkit.emissions import Categorical
from hmmkit_apps.segmentation import Perceptron, Segmenter, read_corpus, word_scores
from hmmkit_apps.segmentation.dictionary import read_dictionary
from hmmkit_apps.segmentation.pretrained import pretrained_weights
from hmmkit_apps.segmentation.tagging import WordTagger

COMMAND = [str(Path(sys.executable).with_name("hmmkit")), "segment"]
# A child's peak memory starts from its parent's, so a small process goes in between.
PEAK_MEMORY = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def report(name, figure, goal=""):
    print(f"  {name:<46}{figure:>26}   {goal and 'goal: ' + goal}".rstrip(), flush=True)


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
    show("Pretrained, fine", fine.predict(texts), "96.8")
    show("Pretrained, fine, traditional", fine.predict(traditional), "96.8", traditional)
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


def spans(words):
    return list(pairwise(accumulate(map(len, words), initial=0)))


def straddling(right, predicted):
    """Count the words in a thousand that hold a true word's edge and end within a true word."""
    wrong = []
    for truth, words in zip(right, predicted, strict=True):
        edges = {0, *accumulate(map(len, truth))}
        for begin, end in spans(words):
            wrong.append(not edges.isdisjoint(range(begin + 1, end)) and not {begin, end} <= edges)
    return 1000 * np.mean(wrong)


def figures(right, predicted):
    f1 = 100 * word_scores(right, predicted).f1
    return f"F1 {f1:.1f}, straddling {straddling(right, predicted):.1f}"


def columns(path):
    """Give the words of each sentence, and their tags."""
    blocks = (block.splitlines() for block in path.read_text("utf-8").strip().split("\n\n"))
    return zip(
        *(zip(*(line.split("\t") for line in lines), strict=True) for lines in blocks), strict=True
    )


def held_out(corpora, name, granularity):
    """Give a segmenter whose models were built without a treebank."""
    segmenter, path = (
        Segmenter.pretrained(granularity),
        corpora["held_out"] / name / "pretrained.npz",
    )
    segmenter.model_, segmenter.coarse_model_ = (
        pretrained_weights(g, path) for g in ("fine", "coarse")
    )
    return segmenter


def domains(corpora, _):
    simplify, test = OpenCC("t2s").convert, corpora["gsdsimp_test"]
    cases = {"GSDSimp test": (test, Segmenter.pretrained)}
    for name in ("hk", "cfl") if corpora["held_out"] else ():
        words, _ = columns(corpora["folder"] / f"{name}_pos.tsv")
        cases[name.upper()] = (
            [list(map(simplify, s)) for s in words],
            partial(held_out, corpora, name),
        )
    terms = [
        entry for path in corpora["folder"].glob("thuocl/*.txt") for entry in read_dictionary(path)
    ]
    for name, (right, load) in cases.items():
        for granularity in "fine", "coarse":
            report(f"{name}, {granularity}", figures(right, load(granularity).predict(right)))
        loaded = load("coarse").set_params(user_dict=terms)
        report(f"{name}, coarse, with THUOCL", figures(right, loaded.predict(right)))
        report(f"{name}, jieba", figures(right, list(map(jieba.lcut, texts_of(right)))))
        if right is not test:
            model, own, rest = load("fine"), right[:300], right[300:]
            before = [100 * model.score(part) for part in (rest, test)]
            model.partial_fit(own)
            for where, old, part in zip(("the rest", "GSDSimp"), before, (rest, test), strict=True):
                report(
                    f"{name}, fine, tuned on 300, on {where}",
                    f"F1 {old:.1f} to {100 * model.score(part):.1f}",
                )


def wholes(corpora, _):
    sentences, tags = columns(corpora["folder"] / "gsdsimp_names_test.tsv")
    idioms = [
        entry.word for entry in read_dictionary(corpora["folder"] / "thuocl/THUOCL_chengyu.txt")
    ]
    for name, cut in ("coarse", Segmenter.pretrained().cut), ("jieba", jieba.lcut):
        whole = []
        for words, own in zip(sentences, tags, strict=True):
            pairs = zip(words, own, strict=True)
            marks = "".join(
                (t[0] if "PER" in t else "O").ljust(len(w), "I" if "PER" in t else "O")
                for w, t in pairs
            )
            found = spans(cut("".join(words)))
            whole += [m.span() in found for m in re.finditer("BI*", marks) if 2 <= len(m[0]) <= 4]
        report(
            f"Personal names whole, {name}", f"{sum(whole)} of {len(whole)}, {np.mean(whole):.1%}"
        )
        report(
            f"THUOCL's idioms whole, {name}",
            f"{np.mean([i in cut(f'他真是{i}啊') for i in idioms]):.1%}",
        )


def tagging(corpora, _):
    sentences, tags = columns(corpora["folder"] / "gsdsimp_pos_test.tsv")
    found = chain.from_iterable(WordTagger({}).tag(list(words)) for words in sentences)
    right = ["CCONJ" if tag == "CONJ" else tag for tag in chain.from_iterable(tags)]
    report("Tags of the true words", f"{np.mean(np.array(list(found)) == right):.1%}", "93%")


def speed(corpora, _):
    segmenter = Segmenter.pretrained().set_params(n_jobs=1)
    unseen = texts_of(corpora["gsdsimp_dev"] + corpora["gsdsimp_test"])
    raw = (corpora["folder"] / "raw_cmrc.txt").read_text("utf-8").replace("。", "。\n").split()

    def each(call):
        return lambda lines: [call(line) for line in lines]

    jobs = {
        "rjieba.cut": each(rjieba.cut),
        "predict, one batch": segmenter.predict,
        "jieba.lcut": each(jieba.lcut),
        "cut": each(segmenter.cut),
        "jieba.posseg.lcut": each(jieba.posseg.lcut),
        "tag": each(segmenter.tag),
    }
    peers = {"predict, one batch": "rjieba.cut", "cut": "jieba.lcut", "tag": "jieba.posseg.lcut"}
    runs = {f"{run} repeated": [run * 20] * 1000 for run in ("a@", "1,")}
    for title, lines in {"Unseen sentences": unseen, "CMRC's passages": raw, **runs}.items():
        chosen = (
            list(jobs)[: 6 if lines is unseen else 4] if title not in runs else list(jobs)[1:4:2]
        )
        times = {name: [] for name in chosen}
        for _ in range(6):  # Taking turns spreads the machine's noise evenly.
            for name in chosen:
                begin, found = time.process_time(), jobs[name](lines)
                times[name].append(time.process_time() - begin)
                del found
        rates = {
            name: sum(map(len, lines)) / np.median(own[1:]) / 1e6 for name, own in times.items()
        }
        for name, rate in rates.items():
            ratio = f", {rate / rates[peers[name]]:.3g}x" if peers.get(name) in rates else ""
            report(f"{title}: {name}", f"{rate:.3g} M chars/s{ratio}")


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
    empty = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    seconds = fastest(lambda: subprocess.check_output([*COMMAND, path], env=empty), 1)
    report("hmmkit segment, with an empty compile cache", f"{seconds:.2f} s", "5 s")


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
    parts = {
        part.__name__: part
        for part in (accuracy, domains, wholes, tagging, speed, startup, training, memory)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds corpora/")
    parser.add_argument("--held-out", type=Path, help="Holds hk/ and cfl/, each built --without it")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--megabytes", type=int, default=200, help="The size of the large file")
    options = parser.parse_args()
    parts["memory"] = lambda *inputs: memory(*inputs, options.megabytes)
    jieba.setLogLevel(logging.WARNING)
    names = "gsdsimp_train", "gsdsimp_dev", "gsdsimp_test", "gsd_test"
    corpora = {name: read_corpus(options.shared / "corpora" / f"{name}.txt") for name in names}
    corpora |= {"folder": options.shared / "corpora", "held_out": options.held_out}
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            print(name.capitalize())
            parts[name](corpora, Path(folder))


if __name__ == "__main__":
    main()
