"""Time EM passes, predict, predict_proba and score beside hmmlearn, dynamax and pomegranate."""

import argparse
import json
import os
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

from benchmarks.timing import duration, header, race, row
from benchmarks.workloads import OTHERS, SMALL, STANDARD

CALLS = ("EM pass", "predict", "predict_proba", "score")
WORKLOADS = SMALL | STANDARD | OTHERS
CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None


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


def passes_for(workload):
    """Give 12, or 2 where each of hmmlearn's takes seconds."""
    return 12 if len(workload.data[0]) * workload.n_states**2 < 1e8 else 2


def against_hmmlearn(workload):
    """Give the seconds for each call, by library."""
    rows, lengths, X = workload.data
    # The log mode is far the slower one with more than a few states.
    modes = ["scaling", "log"] if workload.n_states <= 4 else ["scaling"]
    if workload.banded and workload.kind != "symbols":
        modes = ["log"]  # Scaling underflows here.
    check_agreement(workload, modes)
    passes, results = passes_for(workload), {}

    def refit(mode):
        workload.hmmlearn(mode, passes).fit(rows, lengths)

    for name in CALLS:
        method, calls = "fit" if name == "EM pass" else name, {}
        for label, n_jobs in ("hmmkit", 1), ("all threads", -1):
            model = workload.ours(max_iter=passes, tol=0, n_jobs=n_jobs)
            calls[label] = partial(getattr(model, method), X)
        for mode in modes:
            query = partial(getattr(workload.hmmlearn(mode), method), rows, lengths)
            calls[mode] = partial(refit, mode) if method == "fit" else query
        times = {k: t / (passes if method == "fit" else 1) for k, t in race(calls).items()}
        results[name] = times | {"hmmlearn": min(times[mode] for mode in modes)}
    return results


def against(peer, workload):
    """Give how many times as fast hmmkit's EM pass and `predict` are as a peer's."""
    model, ratios = workload.ours(max_iter=passes_for(workload), tol=0, n_jobs=1), []
    for name, theirs in peer.calls(workload).items():
        ours, per = (model.fit, model.max_iter) if name == "EM pass" else (model.predict, 1)
        times = race({"ours": partial(ours, workload.data[2]), "theirs": theirs})
        ratios.append(times["theirs"] / times["ours"] * per)
    return ratios


def hmmlearn_table(names):
    print("Times as fast as hmmlearn on one thread (and on all).")
    header("Workload", "EM pass a step", *CALLS)
    found = {}
    for name in names:
        times = found[name] = against_hmmlearn(WORKLOADS[name])
        ratios = (
            f"{t['hmmlearn'] / t['hmmkit']:.1f} ({t['hmmlearn'] / t['all threads']:.1f})"
            for t in times.values()
        )
        row(name, duration(times["EM pass"]["hmmkit"] / len(WORKLOADS[name].data[0])), *ratios)
    means = (
        geometric_mean(t[c]["hmmlearn"] / t[c]["hmmkit"] for t in found.values()) for c in CALLS
    )
    row("Geometric mean", "", *(f"{mean:.1f}" for mean in means))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"from {[*WORKLOADS]}")
    parser.add_argument(
        "--peer", choices=["hmmlearn", "dynamax", "pomegranate"], default="hmmlearn"
    )
    parser.add_argument("--json", type=Path, help="write hmmlearn's times, for benchmarks.chart")
    options = parser.parse_args()
    if options.peer == "hmmlearn":
        found = hmmlearn_table(options.workloads or WORKLOADS)
        if options.json:
            options.json.write_text(json.dumps(found))
        return
    if CORES:  # XLA has no setting that keeps every operation to one thread.
        os.sched_setaffinity(0, {min(CORES)})
    peer = import_module(f"benchmarks.{options.peer}_peer")
    header("Workload", f"EM pass, against {options.peer}", "predict")
    for name, workload in ({n: WORKLOADS[n] for n in options.workloads} or peer.WORKLOADS).items():
        row(name, *(f"{ratio:.1f}" for ratio in against(peer, workload)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
