"""Walk forward through real prices beside arch, hmmlearn and statsmodels, and time the fits.

python -m benchmarks.regimes [--shared PATH] [PART ...]

The parts are indices, bars, portfolio, flaws and times, which run by default, and the slow ones,
switching and large. bars, portfolio and flaws take the shares in PATH/markets/bars. A score is the
mean one-step predictive log-density of 100 x log returns. Every model filters forward only.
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
from itertools import pairwise
from pathlib import Path
from timeit import repeat

import numpy as np
import pandas as pd
from arch import arch_model
from arch.data import nasdaq, sp500
from arch.univariate import SkewStudent
from hmmlearn.hmm import GaussianHMM
from scipy import optimize, stats
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

from benchmarks.price_files import write_minute_bars
from benchmarks.timing import header, row
from hmmkit import engine
from hmmkit_apps.regimes import PortfolioRisk, RegimeDetector, Returns, VolatilityForecaster

YEARS = range(2007, 2020)  # Each 1 January brings a refit, and the last one ends the walk.
PERIODS = range(2009, 2022, 3)
CENTS = np.log(100)


def percent_returns(prices):
    return 100 * np.log(prices).diff().dropna()


def gjr(returns):
    return arch_model(returns, o=1, dist="skewt")


def garch(past, returns):
    fixed = gjr(returns).fix(gjr(past).fit(disp="off").params)
    shape, variances = fixed.params[["eta", "lambda"]], fixed.conditional_volatility**2
    return SkewStudent().loglikelihood(shape, fixed.resid, variances, individual=True), None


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


def walk_peer(peer, prices, years=YEARS):
    returns, parts = percent_returns(prices), []
    for first, end in pairwise(years):
        so_far = returns.loc[: str(end - 1)]
        densities, labels = peer(returns.loc[: str(first - 1)], so_far)
        table = pd.DataFrame({"log_density": densities, "regime": labels}, so_far.index)
        parts.append(table.loc[str(first) :])
    return pd.concat(parts).dropna(axis=1, how="all")


def walk_own(estimator, prices):
    table = estimator.walk_forward(prices, start=str(YEARS[0]), every="year")
    return table.assign(log_density=table["log_density"] - CENTS)


def walk_periods(estimator, prices, **options):
    """Refit before each of `PERIODS`, and backtest on its years."""
    parts = []
    for first, end in pairwise(PERIODS):
        estimator.fit(prices.loc[: str(first - 1)])
        parts.append(estimator.backtest(prices, **options).loc[str(first) : str(end - 1)])
    return pd.concat(parts)


def describe(table):
    figures = {"log-density": f"{table['log_density'].mean(skipna=False):.4f}"}
    if "regime" in table:
        labels = table["regime"].to_numpy()
        figures["changes a year"] = f"{(labels[1:] != labels[:-1]).sum() / len(YEARS[1:]):.1f}"
    if "turbulent" in table:
        figures["Oct 2008 turbulent"] = f"{(table['regime']['2008-10'] == 'turbulent').mean():.0%}"
    if "breach" in table:
        figures["95% VaR breached"] = f"{table['breach'].mean():.1%}"
    return ", ".join(f"{name} {value}" for name, value in figures.items())


def compare(walks):
    header("Model", "S&P 500", "NASDAQ")
    for name, walk in walks.items():
        row(name, *(describe(walk(data.load())) for data in (sp500, nasdaq)))


def on_closes(walk, *arguments):
    return lambda bars: walk(*arguments, bars["Adj Close"])


def indices():
    compare(
        {
            "VolatilityForecaster, bars": partial(walk_own, VolatilityForecaster()),
            "VolatilityForecaster, closes": on_closes(walk_own, VolatilityForecaster()),
            "arch, GJR-GARCH, skewed t": on_closes(walk_peer, garch),
            "RegimeDetector, bars": partial(walk_own, RegimeDetector()),
            "RegimeDetector, closes": on_closes(walk_own, RegimeDetector()),
        }
    )


def switching_peers():
    best = partial(hmmlearn, n_starts=10, n_iter=100)
    peers = {"hmmlearn, best of 10": best, "statsmodels, 3 regimes": statsmodels}
    compare({name: on_closes(walk_peer, peer) for name, peer in peers.items()})


def bars(shares):
    """Print the lead over GJR-GARCH on each share's Close."""
    leads = {"Bars": [], "Closes": []}
    for table in shares.values():
        peer = walk_peer(garch, table["Close"], PERIODS)["log_density"]
        for name, prices in {
            "Bars": table.drop(columns="Adj Close"),
            "Closes": table["Close"],
        }.items():
            own = walk_periods(VolatilityForecaster(), prices)["log_density"] - CENTS
            leads[name].append((own - peer).mean())
    header("Lead over GJR-GARCH", *shares, "Mean")
    for name, found in leads.items():
        row(name, *(f"{lead:.4f}" for lead in (*found, np.mean(found))))


def constant_correlation(past, returns, weights):
    """Give the joint and the portfolio's log-density, and its 1% quantile, by CCC GJR-GARCH."""
    fits = [gjr(returns[name]).fix(gjr(past[name]).fit(disp="off").params) for name in returns]
    deviations = np.column_stack([fit.conditional_volatility for fit in fits])
    shocks = np.column_stack([fit.resid for fit in fits]) / deviations
    matrix = np.corrcoef(shocks[: len(past)].T)

    def law(dof):
        return stats.multivariate_t(shape=matrix * (1 - 2 / dof), df=dof)

    def loss(dof):
        return -law(dof).logpdf(shocks[: len(past)]).sum()

    dof = optimize.minimize_scalar(loss, bounds=(2.5, 50)).x
    exposures, mean = deviations * weights, weights @ [fit.params["mu"] for fit in fits]
    scales = np.sqrt(((exposures @ matrix) * exposures).sum(axis=1) * (1 - 2 / dof))
    whole = 100 * np.log1p(np.expm1(returns / 100) @ weights)
    columns = {
        "joint_log_density": law(dof).logpdf(shocks) - np.log(deviations).sum(axis=1),
        "log_density": stats.t.logpdf(whole, dof, mean, scales),
        "breach": whole < stats.t.ppf(0.01, dof, mean, scales),
    }
    return pd.DataFrame(columns, returns.index)


def portfolio(shares):
    closes = pd.DataFrame({name: table["Adj Close"] for name, table in shares.items()})
    returns, weights = percent_returns(closes), np.full(len(shares), 1 / len(shares))
    peer = pd.concat(
        constant_correlation(returns.loc[: str(first - 1)], returns, weights).loc[
            str(first) : str(end - 1)
        ]
        for first, end in pairwise(PERIODS)
    )
    header("Equal weights", "Holdings' joint log-density", "Portfolio's", "99% VaR breached")
    units = np.array([len(shares), 1, 0]) * CENTS
    found = {"Constant-correlation GJR-GARCH-t": peer.mean()}
    for name, prices in {"closes": closes, "bars": pd.concat(shares, axis=1)}.items():
        own = walk_periods(PortfolioRisk(weights), prices, level=0.99)
        found[f"PortfolioRisk, {name}"] = own[peer.columns].mean() - units
    for name, (joint, whole, breached) in found.items():
        row(name, f"{joint:.3f}", f"{whole:.4f}", f"{breached:.2%}")


def flaws(shares):
    """Plant splits, and falls of 25% to 60%, in real closes, and count those that are repaired."""
    rng, repaired = np.random.default_rng(0), {"Splits": [], "Falls": []}
    for closes in (table["Close"] for table in shares.values()):
        returns = Returns().fit(closes)
        for at in rng.integers(300, len(closes), 100):
            ratio = rng.choice([2, 3, 4, 5, 10]) ** rng.choice([-1.0, 1])
            fall = 0.4 + 0.35 * rng.beta(3, 1)  # Most falls lie near a quarter.
            for name, factor in {"Splits": ratio, "Falls": fall}.items():
                prices = closes.iloc[at - 300 : at + 1] * np.append(np.ones(300), factor)
                repaired[name].append(prices.index[-1] in returns.anomalies(prices).index)
    header("Planted in closes", "Cases", "Repaired")
    for name, found in repaired.items():
        row(name, len(found), f"{np.mean(found):.1%}")


def simulated_market(n_assets, n_days):
    rng = np.random.default_rng(0)
    levels = np.exp(np.sin(np.arange(n_days) / 150) / 2)[:, None]
    shocks = rng.standard_t(5, (n_days, n_assets)) + rng.standard_t(5, (n_days, 1))
    return pd.DataFrame(
        np.exp((0.007 * levels * shocks).cumsum(axis=0)), pd.bdate_range("2000", periods=n_days)
    )


def times():
    table, market = sp500.load().iloc[-5001:], simulated_market(100, 5000)
    closes = table["Adj Close"]
    jobs = {
        "RegimeDetector fit, 5,000 closes": lambda: RegimeDetector().fit(closes),
        "VolatilityForecaster fit, 5,000 closes": lambda: VolatilityForecaster().fit(closes),
        "VolatilityForecaster fit, 5,000 bars": lambda: VolatilityForecaster().fit(table),
        "arch, GJR-GARCH fit, 5,000 closes": lambda: gjr(percent_returns(closes)).fit(disp="off"),
    }
    header("Job", "CPU time", "Peak memory")
    for name, job in jobs.items():
        row(name, f"{min(repeat(job, timer=time.process_time, repeat=3, number=1)):.3f} s", "")
    with tempfile.TemporaryDirectory() as folder:
        market.add_prefix("S").rename_axis("Date").to_csv(path := Path(folder, "market.csv"))
        row("hmmkit regimes --weights, 100 x 5,000", *command(path, "--weights", "equal"))
    row("hmmkit regimes --demo", *command("--demo"))


def command(*arguments):
    """Give the command's CPU time and peak memory."""
    program = [sys.executable, "-c", "from hmmkit_apps.cli import main; main()", "regimes"]
    with subprocess.Popen([*program, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The command failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return f"{usage.ru_utime + usage.ru_stime:.1f} s", f"{peak:.2f} GB"


def large():
    header("hmmkit regimes --html", "CPU time", "Peak memory")
    for rows in (1_000_000, 5_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_minute_bars(path := Path(folder, "bars.csv"), rows)
            row(f"{rows:,} minute bars", *command(path, "--html", Path(folder, "report.html")))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["indices", "bars", "portfolio", "flaws", "times"]
    )
    parser.add_argument("--shared", type=Path, help="the folder that holds markets/bars")
    options = parser.parse_args()
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")  # The peers' notes on convergence.
    files = sorted(options.shared.glob("markets/bars/*.csv")) if options.shared else []
    shares = {file.stem: pd.read_csv(file, index_col=0, parse_dates=True) for file in files}
    parts = {"indices": indices, "times": times, "switching": switching_peers, "large": large}
    parts |= {part.__name__: partial(part, shares) for part in (bars, portfolio, flaws) if shares}
    for name in options.parts:
        if name in parts:
            parts[name]()
        else:
            print(f"\nSkipped {name}: it needs --shared, or is no part.")


if __name__ == "__main__":
    main()
