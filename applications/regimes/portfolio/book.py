"""The holdings' moves on one calendar, and the portfolio's own."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..filtering import Run
from ..preparation.compounding import START
from ..preparation.moves import Moves

_LEAST_LEFT = 1e-6  # Of a leveraged portfolio's value after a day that would wipe it out.


@dataclass(frozen=True)
class Book(Moves):
    """The portfolio's moves, and arrays of shape (n_dates, n_holdings) for its holdings.

    ``features`` holds the holdings' `seen` moves.
    """

    returns: Floats  # Log returns, with NaN where a holding has no price.
    deviations: Floats  # Their standard deviations, as forecast the period before.
    clocks: Floats  # Their factors of the time of day.
    weights: Floats  # 0 where a holding has no price, and so cannot move.
    covered: Floats  # Of shape (n_dates,): the share of the weights' sizes that is listed.


def open_book(runs: list[Run], weights: Floats, periods_per_year: Floats) -> Book:
    """Join the runs of the holdings' forecasters on every date on which any of them has a price.

    A holding whose market is closed keeps its price. Until one is listed, its weight is spread
    over the others.
    """
    index = reduce(pd.Index.union, (run.moves.index for run in runs))
    rows = [index.get_indexer(run.moves.index) for run in runs]

    def joined(columns: list[Floats]) -> Floats:
        table = np.full((len(index), len(runs)), np.nan)
        for holding, (at, column) in enumerate(zip(rows, columns, strict=True)):
            table[at, holding] = column
        return table

    returns = joined([run.moves.scored for run in runs])
    traded, spikes = (
        ~np.isnan(returns),
        joined([run.moves.withdrawn.astype(float) for run in runs]) == 1,
    )
    covered = np.logical_or.accumulate(traded) @ np.abs(weights) / np.abs(weights).sum()
    held = traded * weights / np.where(covered > 0, covered, 1)[:, None]
    gains = held * np.expm1(np.nan_to_num(returns))

    def log_return(parts: Floats) -> Floats:
        return np.asarray(np.log(np.maximum(1 + parts.sum(axis=1), _LEAST_LEFT)))

    moves = np.where(traded.any(axis=1), log_return(gains), np.nan)
    no_dates = np.zeros(len(index), bool)
    clocks = np.nan_to_num(joined([run.moves.scales for run in runs]))
    scales = clocks.max(axis=1)
    volatilities = joined([run.outputs["volatility"].to_numpy() for run in runs])
    return Book(
        index=index,
        prices=START * np.exp(log_return(gains * ~spikes).cumsum()),
        priced=~no_dates,
        raw=moves,
        believed=moves,
        seen=np.where(moves == 0, np.nan, moves / scales),
        scales=scales,
        sizes=np.full(len(index), np.nan),
        features=joined([run.moves.seen for run in runs]),
        withdrawn=spikes.any(axis=1),
        rebounds=no_dates,
        doubtful=no_dates,
        returns=returns,
        deviations=volatilities / np.sqrt(periods_per_year),
        clocks=clocks,
        weights=held,
        covered=covered,
    )
