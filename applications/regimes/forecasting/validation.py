"""The standard tests of value at risk and expected shortfall, beside two standard methods."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from ..arrays import Floats, Mask
from ..checks import check_share

YEAR = 250  # Periods in Basel's traffic light, and in the window of historical simulation.
FEWEST_TESTED = 50
_DECAY = 0.94  # RiskMetrics' weight on yesterday's variance.
_ZONES = {"green": 0.95, "yellow": 0.9999, "red": np.inf}  # Basel's cumulative probabilities.
_BLOCK = 4096  # Windows that are sorted at a time.


def validate(
    backtest: pd.DataFrame, level: float = 0.95, earlier: pd.Series | None = None
) -> pd.DataFrame:
    """Test a model's forecasts, and those of RiskMetrics and historical simulation.

    All three are tested on the same dates. A p-value below 0.05 counts against a method.

    Parameters
    ----------
    backtest : DataFrame
        From ``backtest`` or ``walk_forward``.
    level : float, default=0.95
        The level at which it was made.
    earlier : Series, optional
        The returns before its first date. The other two methods need 250 to begin with, or half
        of a short series, and take what is lacking from the start of `backtest`.

    Returns
    -------
    DataFrame of shape (3, 9)
        By method: the ``periods`` tested, the ``breaches`` and their ``rate``. The p-values of
        ``kupiec`` (the rate is right), ``independence`` (a breach makes the next no likelier),
        ``christoffersen`` (both) and ``shortfall`` (breaches are no worse than expected). The
        ``traffic_light`` of the last 250 periods, and the ``quantile_loss``, which is lower for a
        sharper forecast. ``attrs["first_date"]`` is the first date tested.

    References
    ----------
    Kupiec (1995), "Techniques for verifying the accuracy of risk measurement models".
    Christoffersen (1998), "Evaluating interval forecasts".
    McNeil and Frey (2000), "Estimation of tail-related risk measures for heteroscedastic financial
    time series".
    Basel Committee (1996), "Supervisory framework for the use of backtesting".
    """
    tail = 1 - check_share("level", level)
    before = np.empty(0) if earlier is None else earlier.dropna().to_numpy()[-YEAR:]
    returns = np.append(before, backtest["return"])
    window = min(YEAR, len(returns) // 2)
    tested = backtest.iloc[max(window - len(before), 0) :]
    if len(tested) < FEWEST_TESTED:
        raise ValueError(f"Too little data: the tests need {2 * FEWEST_TESTED} returns.")
    methods = {
        "hmmkit": (tested["value_at_risk"].to_numpy(), tested["expected_shortfall"].to_numpy()),
        "RiskMetrics": riskmetrics(returns, tail),
        "historical simulation": historical_simulation(returns, tail, window),
    }
    n = len(tested)
    rows = {
        name: _tests(-returns[-n:], value_at_risk[-n:], shortfall[-n:], tail)
        for name, (value_at_risk, shortfall) in methods.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")
    table.attrs = {"first_date": tested.index[0]}
    return table


def riskmetrics(returns: Floats, tail: float) -> tuple[Floats, Floats]:
    """Forecast each return but the first as normal, with an exponentially weighted variance."""
    deviations = np.sqrt(pd.Series(returns[:-1] ** 2).ewm(alpha=1 - _DECAY).mean().to_numpy())
    z = -special.ndtri(tail)
    return z * deviations, np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / tail * deviations


def historical_simulation(returns: Floats, tail: float, window: int) -> tuple[Floats, Floats]:
    """Forecast each return after the first `window` by the worst of the `window` before it."""
    n_worst = max(int(np.ceil(round(tail * window, 9))), 1)
    windows = sliding_window_view(-returns[:-1], window)
    blocks = np.array_split(windows, len(windows) // _BLOCK + 1)
    worst = np.vstack([np.sort(block, axis=1)[:, -n_worst:].copy() for block in blocks])
    return worst[:, 0], worst.mean(axis=1)


def _tests(
    losses: Floats, value_at_risk: Floats, shortfall: Floats, tail: float
) -> dict[str, object]:
    breaches = losses > value_at_risk
    coverage = 2 * (_log_likelihood(breaches) - _log_likelihood(breaches, tail))
    following, after_breach = breaches[1:], breaches[:-1]
    apart = _log_likelihood(following[after_breach]) + _log_likelihood(following[~after_breach])
    clustering = 2 * (apart - _log_likelihood(following))
    return {
        "periods": len(losses),
        "breaches": int(breaches.sum()),
        "rate": breaches.mean(),
        "kupiec": special.chdtrc(1, max(coverage, 0)),
        "independence": special.chdtrc(1, max(clustering, 0)),
        "christoffersen": special.chdtrc(2, max(coverage + clustering, 0)),
        "shortfall": _shortfall_test(losses[breaches], shortfall[breaches]),
        "traffic_light": traffic_light(int(breaches[-YEAR:].sum()), len(breaches[-YEAR:]), tail),
        "quantile_loss": np.mean((losses - value_at_risk) * (breaches - tail)),
    }


def _log_likelihood(breaches: Mask, rate: float | None = None) -> float:
    """Score independent breaches at a rate; by default their own."""
    hits, n = int(breaches.sum()), len(breaches)
    rate = hits / max(n, 1) if rate is None else rate
    return float(special.xlogy(hits, rate) + special.xlog1py(n - hits, -rate))


def _shortfall_test(losses: Floats, shortfall: Floats) -> float:
    """Give the one-sided t test that the losses beyond the value at risk average as forecast."""
    excess = losses[shortfall > 0] / shortfall[shortfall > 0] - 1
    if len(excess) < 2 or not np.ptp(excess):
        return np.nan
    t = excess.mean() / excess.std(ddof=1) * np.sqrt(len(excess))
    return float(special.stdtr(len(excess) - 1, -t))


def traffic_light(breaches: int, periods: int, tail: float) -> str:
    """Give Basel's zone. At 99% over 250 days, yellow begins at 5 breaches and red at 10."""
    chance = special.bdtr(breaches, periods, tail) if breaches else 0
    return next(zone for zone, bound in _ZONES.items() if chance < bound)
