"""Tagging parts of speech and names beside CRFsuite, in processor time on one thread."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from sklearn.pipeline import make_pipeline
from sklearn_crfsuite import CRF
from threadpoolctl import threadpool_limits

from benchmarks.timing import duration, header, row
from hmmkit import CRFTagger, HMMTagger, TokenFeatures, span_f1
from hmmkit.chains import SecondOrder
from hmmkit.emissions import Categorical, Words
from hmmkit_apps.tagging import read_conll

CORPORA = {"ewt": "English tags", "danish_names": "Danish names"}
FURTHER = {"gsdsimp_pos": "Chinese tags", "gsdsimp_names": "Chinese names"}


def features(words):
    """Build the dicts that a CRFsuite user would: the word, its affixes, case and neighbours."""
    steps = []
    for at, word in enumerate(words):
        lower = word.lower()
        step = {
            "bias": 1.0,
            "word": word,
            "lower": lower,
            "prefix1": lower[:1],
            "prefix2": lower[:2],
            "prefix3": lower[:3],
            "suffix1": lower[-1:],
            "suffix2": lower[-2:],
            "suffix3": lower[-3:],
            "suffix4": lower[-4:],
            "upper": word.isupper(),
            "title": word.istitle(),
            "digit": word.isdigit(),
            "hyphen": "-" in word,
        }
        for distance, name, title, suffix in ((-1, "-1", "-1t", "-1s"), (1, "+1", "+1t", "+1s")):
            other = words[at + distance] if 0 <= at + distance < len(words) else ""
            step[name], step[title], step[suffix] = other.lower(), other.istitle(), other[-3:]
        step["-2"] = words[at - 2].lower() if at > 1 else ""
        step["+2"] = words[at + 2].lower() if at + 2 < len(words) else ""
        steps.append(step)
    return steps


def least(call, repeats):
    times = []
    for _ in range(repeats):
        begin = time.process_time()
        result = call()
        times.append(time.process_time() - begin)
    return min(times), result


def quality(name, true, found):
    if name.endswith("names"):
        return span_f1(true, [list(tags) for tags in found])
    pairs = [a == b for both in zip(true, found, strict=True) for a, b in zip(*both, strict=True)]
    return sum(pairs) / len(pairs)


def read(folder, name, part):
    return read_conll(folder / "corpora" / f"{name}_{part}.tsv")


def compare(folder, name, title):
    (words, tags), (new_words, new_tags) = (read(folder, name, part) for part in ("train", "test"))
    dicts, new_dicts = ([*map(features, sentences)] for sentences in (words, new_words))
    dev_words, dev_tags = read(folder, name, "dev")
    header(title, "Dev", "Test", "Fit", "Tagging dicts", "Tagging tokens")
    on_dicts = {
        "CRFsuite, L-BFGS": CRF("lbfgs", c1=0.1, c2=0.1, max_iterations=100),
        "CRFsuite, perceptron": CRF("ap", max_iterations=20),
        "`CRFTagger`, the same dicts": CRFTagger(),
    }
    on_tokens = {
        "`TokenFeatures`, `CRFTagger`": make_pipeline(TokenFeatures(), CRFTagger()),
        "`HMMTagger(Categorical())`": HMMTagger(Categorical()),
        "`HMMTagger(Words())`": HMMTagger(Words()),
        "The same with `SecondOrder()`": HMMTagger(Words(), chain=SecondOrder()),
    }
    for label, tagger in (on_dicts | on_tokens).items():
        X, build = (dicts, features) if label in on_dicts else (words, None)

        def tag(sentences=new_words, tagger=tagger, build=build):
            return tagger.predict([*map(build, sentences)] if build else sentences)

        fitting = least(lambda t=tagger, X=X: t.fit(X, tags), 1 if type(tagger) is CRF else 2)[0]
        tagging, found = least(tag, 5)
        ready = duration(least(lambda t=tagger: t.predict(new_dicts), 5)[0]) if build else ""
        scores = quality(name, dev_tags, tag(dev_words)), quality(name, new_tags, found)
        row(label, *map("{:.2%}".format, scores), duration(fitting), ready, duration(tagging))


def large_fit(folder, n_copies=10):
    """Fit on copies of the English corpus that share no word, which is the worst case."""
    words, tags = read(folder, "ewt", "train")
    sentences = [[f"{word}{copy}" for word in own] for copy in range(n_copies) for own in words]
    tagger = make_pipeline(TokenFeatures(), CRFTagger(n_jobs=1))
    seconds = least(lambda: tagger.fit(sentences, tags * n_copies), 1)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return sum(map(len, sentences)), len(tagger[-1].coef_), seconds, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, required=True, help="holds corpora/*.tsv")
    parser.add_argument("--chinese", action="store_true", help="take the Chinese corpora instead")
    options = parser.parse_args()
    if not options.chinese:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            n_tokens, n_features, seconds, peak = pool.submit(large_fit, options.shared).result()
        header("Tokens", "Features", "Fit", "Peak memory of the process")
        row(f"{n_tokens:,}", f"{n_features:,}", duration(seconds), f"{peak / 1e9:.2f} GB")
    with threadpool_limits(1):
        for name, title in (FURTHER if options.chinese else CORPORA).items():
            compare(options.shared, name, title)


if __name__ == "__main__":
    main()
