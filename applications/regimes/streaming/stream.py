"""A model that takes its prices as they come."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from hmmkit.saved import Saved

from ..arrays import Date, Prices
from ..filtering import Run, run
from ..forecasting.risk import QUANTILES
from .checkpoint import Checkpoint, make_checkpoint, remembered
from .joining import join, on_same_clock

if TYPE_CHECKING:
    from ..estimator import PriceEstimator
    from ..forecasting.forecaster import VolatilityForecaster


class PriceStream(Saved):
    """Goes on from a model's latest prices, with the answers of a run over the whole history.

    Get one from an estimator's ``stream``. Its size does not grow, and `hmmkit.save` keeps it.

    A date that it has seen is skipped. A revised price, or a gap that is too long for a holiday,
    raises a `ValueError` and changes nothing.

    Attributes
    ----------
    model : RegimeDetector or VolatilityForecaster
    checkpoint : dict
        The latest prices, and the state of the filter 500 dates before their end.
    """

    def __init__(self, model: "PriceEstimator", checkpoint: Checkpoint, **options: float) -> None:
        self.model = model
        self.checkpoint = checkpoint
        self.options = options

    @property
    def last_date(self) -> pd.Timestamp:
        """The date of the latest price."""
        return remembered(self.checkpoint).index[-1]

    def update(self, date: Date, price: float | Mapping[str, float]) -> pd.Series | None:
        """Take one date's price.

        Parameters
        ----------
        date : date or str
        price : float, or dict or Series
            The price alone, or a row with the columns that ``fit`` takes.

        Returns
        -------
        Series
            The date's row of `extend`, with any ``note`` on a short gap. It is None for a date
            that lies over 500 rows back.
        """
        row = dict(price) if isinstance(price, Mapping | pd.Series) else {"price": price}
        records = self.extend(pd.DataFrame(row, pd.Index([date])))
        note = " ".join(records.attrs["notes"])
        return records.assign(note=note).iloc[0] if len(records) else None

    def extend(self, prices: Prices) -> pd.DataFrame:
        """Take the prices of several dates.

        Parameters
        ----------
        prices : Series or DataFrame, as in ``fit``

        Returns
        -------
        DataFrame
            A row for each of their dates, up to 500 rows before the last one already seen. From a
            detector: ``regime``, each regime's probability, ``log_density``, and the label's
            ``since`` and ``periods``. From a forecaster: the columns of ``backtest``.
            ``attrs["notes"]`` lists remarks on the seam.
        """
        returns, old = self.model.returns_, remembered(self.checkpoint)
        new = returns.table(prices)
        dates, new = new.index, new.set_axis(on_same_clock(new.index, old.index, returns.step_))
        compounded = bool(getattr(prices, "attrs", {}).get("returns"))
        table, notes = join(old, new, returns.step_, compounded)

        model, moves = self.model._filter(**self.options), returns.table_moves(table)
        row, state = self.checkpoint["row"], self.checkpoint["state"]
        outputs = run(model, moves[row:], state).outputs
        self.checkpoint = make_checkpoint(model, table, moves, row, state)
        answered = new.index.isin(outputs.index)
        records = outputs.loc[new.index[answered]].set_axis(dates[answered])
        records.attrs = {"notes": notes}
        return records

    def _replay(self, until: pd.Index | None = None) -> Run:
        """Run over the remembered dates again, up to the last of `until`."""
        returns, table = self.model.returns_, remembered(self.checkpoint)
        if until is not None:
            table = table.loc[: on_same_clock(until, table.index, returns.step_)[-1]]
        moves = returns.table_moves(table)[self.checkpoint["row"] :]
        return run(self.model._filter(**self.options), moves, self.checkpoint["state"])


class RiskStream(PriceStream):
    """The `PriceStream` of a forecaster, which also looks ahead."""

    model: "VolatilityForecaster"

    def forecast(self, steps: int = 1, *, quantiles: Sequence[float] = QUANTILES) -> pd.DataFrame:
        """Forecast the periods after the latest price, as `VolatilityForecaster.forecast` does."""
        dates = remembered(self.checkpoint).index
        return self.model._forecast(self._replay(), dates, steps, self.options["level"], quantiles)
