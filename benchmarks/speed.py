"""Time EM passes, predict, predict_proba and score beside hmmlearn and dynamax."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.timing import duration, header, race, row
from benchmarks.workloads import OTHERS, STANDARD

CALLS = ("EM pass", "predict", "predict_proba", "score")


def check_agreement(workload, modes):
    rows, lengths, X = workload.data
    ours, peer = workload.ours(max_iter=1, tol=0, start="estimated"), workload.hmmlearn(modes[0])
    assert_allclose(ours.log_likelihood(X), peer.score(rows, lengths), rtol=1e-9)
    assert_allclose(np.sum(ours.decode(X)[0]), peer.decode(rows, lengths)[0], rtol=1e-9)
    shares = ours.predict_proba(X)
    shares = np.vstack(shares) if shares.ndim == 1 else shares
    assert_allclose(shares, peer.predict_proba(rows, lengths), atol=1e-6)
    visited = shares.sum(axis=0) > 5
    assert_allclose(
        ours.fit(X).transmat_[visited], peer.fit(rows, lengths).transmat_[visited], atol=1e-6
    )


def measure(workload, with_dynamax):
    """Give the seconds for each call, by library."""
    rows, lengths, X = workload.data
    # The log mode takes minutes with many states, and is the slower one wherever both are timed.
    modes = ["scaling", "log"] if workload.n_states <= 32 else ["scaling"]
    if workload.banded and workload.kind != "symbols":
        modes = ["log"]  # Scaling underflows here.
    check_agreement(workload, modes)
    cost = len(rows) * workload.n_states**2
    passes = 20 if cost < 1e6 else 5 if cost < 2e9 else 2

    def refit(mode):
        workload.hmmlearn(mode, passes).fit(rows, lengths)

    results = {}
    for name in CALLS:
        method, calls = "fit" if name == "EM pass" else name, {}
        for label, n_jobs in ("hmmkit", None), ("one thread", 1):
            calls[label] = partial(
                getattr(workload.ours(max_iter=passes, tol=0, n_jobs=n_jobs), method), X
            )
        for mode in modes:
            query = partial(getattr(workload.hmmlearn(mode), method), rows, lengths)
            calls[mode] = partial(refit, mode) if method == "fit" else query
        times = race(calls)
        for label in calls if method == "fit" else ():
            times[label] /= passes
        results[name] = times | {"hmmlearn": min(times[mode] for mode in modes)}
    if with_dynamax:
        from benchmarks import dynamax_peer

        for name, theirs in dynamax_peer.calls(workload).items():
            model = workload.ours(max_iter=passes, tol=0)
            ours, per = (model.fit, passes) if name == "EM pass" else (model.predict, 1)
            times = race({"ours": partial(ours, X), "theirs": theirs})
            results[name]["dynamax ratio"] = times["theirs"] / times["ours"] * per
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"from {[*STANDARD, *OTHERS]}; all by default")
    parser.add_argument("--no-dynamax", action="store_true")
    parser.add_argument("--json", type=Path, help="write the times, for benchmarks.chart")
    options = parser.parse_args()
    print("Times as fast as hmmlearn, with default threads (and with one); then as dynamax.")
    header("Workload", "EM pass an observation", *CALLS, "dynamax EM pass", "dynamax predict")
    found = {}
    for name in options.workloads or STANDARD | OTHERS:
        workload = (STANDARD | OTHERS)[name]
        times = found[name] = measure(workload, name in STANDARD and not options.no_dynamax)
        ratios = [
            f"{t['hmmlearn'] / t['hmmkit']:.1f} ({t['hmmlearn'] / t['one thread']:.1f})"
            for t in times.values()
        ]
        second = [
            f"{t['dynamax ratio']:.1f}" if "dynamax ratio" in t else "–" for t in times.values()
        ]
        row(
            name, duration(times["EM pass"]["hmmkit"] / len(workload.data[0])), *ratios, *second[:2]
        )
    if options.json:
        options.json.write_text(json.dumps(found))


if __name__ == "__main__":
    main()
