"""Special functions of counts."""

import numpy as np
from scipy.special import betaln, gammaln

from hmmkit.engine.arrays import Floats

_LOG_FACTORIALS = gammaln(np.arange(1, 4097))


def log_factorial(counts: Floats) -> Floats:
    """Give log(n!) for whole numbers, from a table if they are small."""
    if counts.max(initial=0) < len(_LOG_FACTORIALS):
        return np.asarray(_LOG_FACTORIALS.take(counts.astype(np.intp)))
    return np.asarray(gammaln(counts + 1))


def log_negative_binomial(x: Floats, mean: Floats | float, shape: Floats | float) -> Floats:
    """Give the log-probability of counts, for a variance of ``mean + mean**2 / shape``."""
    ways = -betaln(shape, x + 1) - np.log(shape + x)
    result: Floats = ways - shape * np.log1p(mean / shape) - x * np.log1p(shape / mean)
    return result
