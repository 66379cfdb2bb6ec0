"""What a further column is, and the steady series that the detector sees in its place."""

import numpy as np
import pandas as pd

from ..vocabulary import has_word, meaning

_POSITIVE = 0.99  # Even oil has closed below zero.
_WANDERING = 0.8  # A price's autocorrelation exceeds this, even over three months.
_VOLUME_WINDOW = 250


def is_asset(values: pd.Series) -> bool:
    """Tell another asset's price from a volume, a gauge such as the VIX, or a code."""
    name, known = str(values.name), values[np.isfinite(values)]
    if meaning(name).role == "volume" or has_word(name, "gauge"):
        return False
    varied = known.nunique() > max(2, len(known) ** 0.5)
    return bool(varied and (known > 0).mean() > _POSITIVE and known.rank().autocorr() > _WANDERING)


def without_trend(volumes: pd.Series) -> pd.Series:
    """Give a volume's logarithm, less the mean of that over the last year."""
    logs = np.log(volumes.where(volumes > 0))
    return logs - logs.rolling(_VOLUME_WINDOW, min_periods=1).mean()
