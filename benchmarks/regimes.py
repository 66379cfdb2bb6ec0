"""Walk forward through two stock indices beside arch, hmmlearn and statsmodels, and time the fits.

python -m benchmarks.regimes [--skip-peers] [--rows 5000000]

The score is the mean one-step predictive log-density of 100 x log returns over 2007-2018. Each
model is refitted on all earlier days on each 1 January, and filters forward only.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from arch import arch_model
from arch.data import nasdaq, sp500
from hmmlearn.hmm import GaussianHMM
from scipy import stats
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from benchmarks.price_files import write_minute_bars
from hmmkit import engine
from hmmkit_apps.regimes import RegimeDetector, VolatilityForecaster

YEARS = range(2007, 2019)


def garch(past, returns, asymmetric):
    build = partial(arch_model, o=int(asymmetric), dist="t")
    fixed = build(returns).fix(build(past).fit(disp="off").params)
    dof = fixed.params["nu"]
    scales = fixed.conditional_volatility * np.sqrt((dof - 2) / dof)
    return stats.t.logpdf(returns, dof, fixed.params["mu"], scales), None


def hmmlearn(past, returns, n_starts, **settings):
    past = past.to_numpy()[:, None]
    fits = (GaussianHMM(3, random_state=seed, **settings).fit(past) for seed in range(n_starts))
    best = max(fits, key=lambda fit: fit.score(past))
    # hmmlearn has no forward filter, so its parameters go through hmmkit's.
    order = best.covars_.ravel().argsort()
    deviations = np.sqrt(best.covars_.ravel())
    scores = stats.norm.logpdf(returns.to_numpy()[:, None], best.means_.ravel(), deviations)
    inputs = best.startprob_, best.transmat_, scores
    return engine.step_log_likelihood(*inputs), engine.filtered(*inputs)[:, order].argmax(axis=1)


def switching(returns):
    return MarkovRegression(returns.to_numpy(), 3, switching_variance=True)


def statsmodels(past, returns):
    parameters = switching(past).fit(disp=False).params
    result = switching(returns).filter(parameters)
    order = parameters[-3:].argsort()
    return result.llf_obs, result.filtered_marginal_probabilities[:, order].argmax(axis=1)


def walk_peer(peer, prices):
    returns, parts = 100 * np.log(prices).diff().dropna(), []
    for year in YEARS:
        so_far = returns.loc[: str(year)]
        with warnings.catch_warnings(action="ignore"):
            densities, labels = peer(returns.loc[: str(year - 1)], so_far)
        table = pd.DataFrame({"log_density": densities, "regime": labels}, so_far.index)
        parts.append(table.loc[str(year)])
    return pd.concat(parts).dropna(axis=1, how="all")


def walk_own(estimator, prices):
    table = estimator.walk_forward(prices, start=str(YEARS[0]), every="year")
    return table.assign(log_density=table["log_density"] - np.log(100))


def describe(table):
    figures = {"log-density": f"{table['log_density'].mean(skipna=False):.4f}"}
    if "regime" in table:
        labels = table["regime"].to_numpy()
        figures["changes a year"] = f"{(labels[1:] != labels[:-1]).sum() / len(YEARS):.1f}"
    if "turbulent" in table:
        figures["Oct 2008 turbulent"] = f"{(table['regime']['2008-10'] == 'turbulent').mean():.0%}"
    if "breach" in table:
        figures["95% VaR breached"] = f"{table['breach'].mean():.1%}"
    return ", ".join(f"{name} {value}" for name, value in figures.items())


def compare(with_peers):
    walks = {
        "RegimeDetector": partial(walk_own, RegimeDetector()),
        "VolatilityForecaster": partial(walk_own, VolatilityForecaster()),
    }
    peers = {
        "arch GARCH(1,1)-t": partial(garch, asymmetric=False),
        "arch GJR-GARCH-t": partial(garch, asymmetric=True),
        "hmmlearn, defaults": partial(hmmlearn, n_starts=1),
        "hmmlearn, best of 10": partial(hmmlearn, n_starts=10, n_iter=100),
        "statsmodels, 3 regimes": statsmodels,
    }
    walks |= {name: partial(walk_peer, peer) for name, peer in peers.items() if with_peers}
    for index, data in {"S&P 500": sp500, "NASDAQ": nasdaq}.items():
        print(index)
        for name, walk in walks.items():
            print(f"  {name:24}{describe(walk(data.load()['Adj Close']))}", flush=True)


def time_fits():
    prices = sp500.load()["Adj Close"].iloc[-5001:]
    fits = {
        "RegimeDetector": lambda: RegimeDetector().fit(prices),
        "VolatilityForecaster": lambda: VolatilityForecaster().fit(prices),
        "statsmodels, 3 regimes": lambda: switching(100 * np.log(prices).diff()[1:]).fit(disp=0),
    }
    print("A fit on 5,000 days, best of three")
    for name, fit in fits.items():
        seconds = []
        for _ in range(3):
            began = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                fit()
            seconds.append(time.perf_counter() - began)
        print(f"  {name:24}{min(seconds):.3f} s", flush=True)


def time_command(rows):
    with tempfile.TemporaryDirectory() as folder:
        bars, report = Path(folder, "bars.csv"), Path(folder, "report.html")
        write_minute_bars(bars, rows)
        program = [sys.executable, "-c", "from hmmkit_apps.cli import main; main()"]
        began = time.perf_counter()
        command = [*program, "regimes", bars, "--html", report]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The command failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    seconds = time.perf_counter() - began
    print(f"hmmkit regimes --html on {rows:,} minute bars: {seconds:.0f} s, {peak:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skip-peers", action="store_true", help="their walks take minutes")
    parser.add_argument("--rows", type=int, default=5_000_000, help="0 skips the large file")
    options = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    for rows in (options.rows // 5, options.rows) if options.rows else ():
        time_command(rows)
    time_fits()
    compare(not options.skip_peers)


if __name__ == "__main__":
    main()
