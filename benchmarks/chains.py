"""The chains against fits in R, the coverage of intervals, and their time beside a plain chain."""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.timing import duration, header, row
from hmmkit import HMM
from hmmkit.chains import ContinuousTime, Covariates, Markov, SemiMarkov
from hmmkit.data.tables import listed
from hmmkit.emissions import Categorical, Columns, Gamma, Gaussian, VonMises, ZeroInflated

GRADES = [1, 2, 3, 4]
ONWARD = [(1, 2), (1, 4), (2, 3), (2, 4), (3, 4)]
MISREAD = [[0.9, 0.1, 0, 0], [0.1, 0.8, 0.1, 0], [0, 0.1, 0.9, 0], [0, 0, 0, 1]]
MSM_ERRORS = [0.00896, 0.00480, 0.03527, 0.03441, 0.02209, 0.03773, 0.04602]
MOVEHMM_ERRORS = [0.2984, 0.2567, 0.4456, 0.4630]
MOVEHMM_BANDS = [[0.30777, 0.63554, 0.78317, 0.84346], [0.65909, 0.82567, 0.93309, 0.97187]]


def cpu_time(call, rounds=3):
    """Give the least CPU time of some calls after a warm-up."""
    times = []
    for _ in range(rounds + 1):
        begin = time.process_time()
        call()
        times.append(time.process_time() - begin)
    return min(times[1:])


def peak_memory(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f} MB"


def hmm(emission, n_states=2, **settings):
    return HMM(emission, n_states, random_state=0, n_jobs=1, **settings)


def field_studies(folder):
    def report(name, model, X, reference):
        seconds = cpu_time(lambda: model.fit(X))
        row(name, f"{model.log_likelihood(X):.5f}", f"{reference:.5f}", duration(seconds))
        return model

    header("Study", "Log-likelihood", "In R", "Fit")
    cav = pd.read_csv(folder / "cav.csv").groupby("PTNUM")[["years", "state"]]
    fits = []
    for name, jumps, probs, exact, deviance in (
        ("observed", [*ONWARD, (2, 1), (3, 2)], np.eye(4), None, 3986.08708),
        ("exact death", [*ONWARD, (2, 1), (3, 2)], np.eye(4), 4, 3968.79788),
        ("hidden", ONWARD, MISREAD, None, 3973.99312),
    ):
        chain = ContinuousTime("years", Markov(jumps, first=1), exact=exact)
        model = hmm(Categorical(GRADES, probs_init=probs), 4, chain=chain, states=GRADES)
        fits.append(report(f"Heart transplants, {name}", model, cav, -deviance / 2))

    table = pd.read_csv(folder / "elk.csv").eval("z = (dist_water - 773.6457) / 791.1608")
    tracks = table.groupby("ID")[["step", "angle", "z"]]
    movement = Columns([("step", ZeroInflated(Gamma()), "step"), ("angle", VonMises(), "angle")])
    elk = hmm(movement, chain=Covariates("z"), start="estimated")
    report("Elk, two states", elk, tracks, -1884.74664)
    report("Elk, three states", clone(elk).set_params(n_states=3), tracks, -1798.8748)

    table = pd.read_csv(folder / "response_times.csv")
    runs = table.assign(Pacc=table.groupby("series")["Pacc"].shift()).groupby("series")
    responses = Columns([("rt", Gaussian(), "rt"), ("corr", Categorical(), "corr")])
    model = hmm(responses, chain=Covariates("Pacc"), start="estimated")
    report("Response times", model, runs[["rt", "corr", "Pacc"]], -248.972202)

    header("Against R", "Largest difference")
    rates = fits[0].summary(cav, errors=True).parameters.query("value > 0").loc["rates"]
    row(
        "Heart transplants' standard errors",
        f"{abs(rates['std_error'] / MSM_ERRORS - 1).max():.1%}",
    )
    for start in "estimated", "auto":
        elk.set_params(start=start).fit(tracks)
        errors = elk.summary(tracks, errors=True).parameters["std_error"]["logits"].dropna()
        row(f"Elk standard errors, {start} start", f"{abs(errors / MOVEHMM_ERRORS - 1).max():.1%}")
        bands = elk.interval(tracks, lambda m: m.chain_.stationary_at({"z": [-1, 0, 1, 2]})[:, 0])
        row(
            f"Elk stationary intervals, {start} start",
            f"{np.abs(np.subtract(bands, MOVEHMM_BANDS)).max():.3f}",
        )


def coverage(n_trials):
    rng, levels = np.random.default_rng(0), Gaussian.from_params([0, 2.5], [1, 1])
    at = {"z": [-1, 1]}
    cases = {
        "`Markov`: shares, mean stays": (
            None,
            Markov(),
            lambda m: [m.stationary_[0], *m.chain_.stays()],
        ),
        "`Covariates`: shares at two values": (
            Covariates("z", logits_init=[[[0, 0], [-2, 0.7]], [[-1.5, -0.5], [0, 0]]]),
            Covariates("z"),
            lambda m: m.chain_.stationary_at(at)[:, 0],
        ),
        "`ContinuousTime`: mean stays, a transition": (
            ContinuousTime("t", rates_init=[[0, 0.15], [0.3, 0]]),
            ContinuousTime("t"),
            lambda m: [*m.chain_.durations_, m.chain_.transmat_over(3)[0, 1]],
        ),
        "`SemiMarkov`: mean stays": (
            SemiMarkov(durations_init=[10, 6], duration_shapes_init=[4, 4]),
            SemiMarkov(),
            lambda m: m.chain_.durations_,
        ),
    }
    header(f"90% intervals, {n_trials} samples of 1,000 steps", "Cover the truth")
    for name, (planted, chain, function) in cases.items():
        truth, hits = (
            HMM.from_params([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], levels, chain=planted),
            [],
        )
        for seed in range(n_trials):
            rows = pd.DataFrame({"x": np.nan, "z": rng.normal(size=1000)})
            rows["t"] = rng.exponential(size=1000).cumsum()
            X = truth.sample(
                given=rows[["x", *([] if chain.columns is None else listed(chain.columns))]],
                random_state=seed,
            )[0]
            lower, upper = hmm(Gaussian(), chain=chain).fit(X).interval(X, function, 0.9)
            hits.append((lower <= function(truth)) & (function(truth) <= upper))
        row(name, ", ".join(f"{share:.1%}" for share in np.mean(hits, axis=0)))


def irregular_rows(n_steps=1_000_000):
    rng, levels = np.random.default_rng(0), Gaussian.from_params([0, 2, 4, 6], [1] * 4)
    chain = ContinuousTime("t", rates_init=rng.uniform(0.02, 0.1, (4, 4)))
    timed = HMM.from_params([0.25] * 4, None, levels, chain=chain)
    plain = HMM.from_params([0.25] * 4, timed.transmat_, levels)
    header("A million rows, 4 states: gaps", "EM pass", "Plain chain", "Ratio", "Memory")
    for name, gaps, passes in (
        ("Exponential", rng.exponential(size=n_steps), 12),
        ("Over eight decades", 10 ** rng.uniform(-4, 4, n_steps), 3),
    ):
        X = timed.sample(given=pd.DataFrame({"t": gaps.cumsum(), "x": np.nan}), random_state=0)[0]
        fits = [
            partial(clone(model).set_params(tol=0, max_iter=passes, n_jobs=1).fit, rows)
            for model, rows in ((timed, X), (plain, X[["x"]]))
        ]
        ours, theirs = (cpu_time(fit, 1) / passes for fit in fits)
        row(name, duration(ours), duration(theirs), f"{ours / theirs:.0f}×", peak_memory(fits[0]))


def whole_fits():
    header("States × steps, mean stay", "Plain fit", "`SemiMarkov`", "`Covariates`", "Their memory")
    for n, n_steps, stay in (
        (2, 1000, 10),
        (3, 10_000, 20),
        (8, 20_000, 10),
        (4, 100_000, 20),
        (3, 100_000, 100),
        (30, 10_000, 10),
    ):
        rng, n_stays = np.random.default_rng(0), 2 * n_steps // stay
        states = rng.integers(1, n, n_stays).cumsum() % n
        path = states.repeat(1 + rng.negative_binomial(5, 5 / (4 + stay), n_stays))[:n_steps]
        x = rng.normal(2.5 * path)
        covariate = np.c_[x, rng.normal(size=n_steps)]
        fits = [
            partial(hmm(Gaussian(), n, chain=chain).fit, X)
            for chain, X in ((None, x), (SemiMarkov(), x), (Covariates(1), covariate))
        ]
        plain, *others = (cpu_time(fit, 1 if n > 10 else 3) for fit in fits)
        ratios = (f"{seconds / plain:.1f}×" for seconds in others)
        row(
            f"{n} × {n_steps:,}, {stay}",
            duration(plain),
            *ratios,
            ", ".join(map(peak_memory, fits[1:])),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, help="holds reference/cav.csv and the other studies")
    parser.add_argument("--trials", type=int, default=100, help="samples for each coverage")
    arguments = parser.parse_args()
    if arguments.shared:
        field_studies(arguments.shared / "reference")
    irregular_rows()
    whole_fits()
    coverage(arguments.trials)


if __name__ == "__main__":
    main()
