"""Simulated prices for the tests."""

import numpy as np
import pandas as pd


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
