"""Simulated prices for the tests."""

import numpy as np
import pandas as pd
from scipy import signal


def from_returns(returns, freq="B"):
    dates = pd.date_range("2015-01-01", periods=len(returns) + 1, freq=freq)
    return pd.Series(100 * np.exp(np.append(0, returns).cumsum()), dates, name="Close")


def switching(deviations=(0.004, 0.012, 0.036), length=100, rounds=2, seed=0):
    """Give prices that pass through the deviations in turn, and the true regime of each."""
    states = np.tile(np.arange(len(deviations)).repeat(length), rounds)
    returns = np.random.default_rng(seed).normal(0, np.take(deviations, states))
    return from_returns(returns), np.append(0, states)


def spoiled(prices):
    """Add one of every flaw, in the first 400 rows."""
    prices = prices.copy()
    prices.iloc[310:] /= 2
    prices.iloc[380] *= 1.12
    prices.iloc[330] *= 10
    prices.iloc[340:342] = prices.iloc[340] * 1.12
    prices.iloc[350] = -3
    prices.iloc[360:365] = prices.iloc[359]
    prices.iloc[370] = np.nan
    return prices


def bars(deviations, seed=0, steps=30):
    """Give the open, high, low and close of a random walk, with a deviation for each day."""
    moves = np.random.default_rng(seed).normal(0, 1, (len(deviations), steps)) / steps**0.5
    paths = 100 * np.exp((moves * np.asarray(deviations)[:, None]).cumsum()).reshape(-1, steps)
    columns = paths[:, 0], paths.max(axis=1), paths.min(axis=1), paths[:, -1]
    dates = pd.bdate_range("2015-01-01", periods=len(paths), name="Date")
    return pd.DataFrame(dict(zip(("Open", "High", "Low", "Close"), columns, strict=True)), dates)


def wandering(n, seed=0):
    """Give deviations of about 1%, whose logarithm reverts slowly."""
    pushes = np.random.default_rng(seed).normal(0, 0.1, n)
    return 0.01 * np.exp(signal.lfilter([1], [1, -0.97], pushes))


def sessions(n_days, minutes=1):
    """Give the times of a New York share's bars."""
    days = pd.bdate_range("2024-01-02", periods=n_days)
    times = np.arange(570, 960, minutes)
    local = days.repeat(len(times)) + pd.to_timedelta(np.tile(times, n_days), "min")
    return local.tz_localize("America/New_York")
