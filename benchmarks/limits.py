"""How near each kernel comes to the machine's limits, and what a pass costs on a cluster."""

from functools import partial

import dask.bag
import numpy as np
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

from benchmarks.timing import duration, header, race, row
from benchmarks.workloads import STANDARD
from hmmkit import engine


def seconds(call):
    return race({"": call})[""]


def kernels():
    square, line = np.random.default_rng(0).random((1500, 1500)), np.ones((2, 30_000_000))
    flops = 2 * 1500**3 / seconds(partial(np.dot, square, square))
    bandwidth = line.nbytes / seconds(partial(np.copyto, *line))
    print(
        f"One core: dgemm at {flops / 1e9:.0f} GFLOP/s, and copying at {bandwidth / 1e9:.0f} GB/s."
    )
    header(
        "Kernels",
        "States",
        "E-step, a step",
        "Of dgemm's rate",
        "Of the bandwidth",
        "Viterbi, a step",
    )
    families = {
        "casino": "Strands",
        "sensors": "Strands",
        "speech": "Strands",
        "tags": "BLAS",
        "wide": "BLAS",
        "banded": "Log space",
    }
    for name, family in families.items():
        model, (rows, lengths, _) = STANDARD[name].ours(), STANDARD[name].data
        loglik, n = model.emission_.log_likelihood(rows), len(model.startprob_)
        inputs = (
            model.startprob_,
            engine.Transitions(model.transmat_),
            loglik,
            np.r_[0, lengths.cumsum()],
        )
        step, best = (
            seconds(partial(call, *inputs, n_jobs=1)) / len(rows)
            for call in (engine.expected_counts, engine.viterbi)
        )
        # An E-step needs three multiply-adds an arc, and moves the scores, α twice, and γ.
        shares = 6 * np.count_nonzero(model.transmat_) / flops / step, 32 * n / bandwidth / step
        row(family, n, duration(step), *(f"{share:.0%}" for share in shares), duration(best))


def cluster():
    # Dask's default of 64 kB makes the allocator return each block's memory, and fault it in again.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    header("Steps", "Pass in this process", "Pass on 2 workers, 4 partitions")
    workload = STANDARD["sensors"]
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as workers,
        Client(workers),
    ):
        for count in 4, 400, 4000:

            def draw(seed, model=workload.ours()):  # noqa: B008
                return model.sample(2500, seed)[0]

            bag = dask.bag.range(count, npartitions=4).map(draw).persist()
            times = []
            for X in [draw(seed) for seed in range(count)], bag:
                short, long = (
                    seconds(partial(workload.ours(max_iter=n, tol=0).fit, X)) for n in (1, 11)
                )
                times.append(duration((long - short) / 10))
            row(f"{count * 2500:,}", *times)


if __name__ == "__main__":
    with threadpool_limits(1):
        kernels()
    cluster()
