"""From a model of volatility to value at risk and expected shortfall."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..checks import check_share
from ..filtering import State
from ..preparation.moves import Moves
from .averages import AveragesModel
from .grid import GridModel

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MOST_STEPS = 2_500
_PATHS = 40_000
_MOST_LOG_RETURN = 700  # A larger one overflows.

# Expected shortfall is the mean quantile over the tail. Gauss-Legendre nodes, raised to a power
# that crowds them towards the tail's far end, give it to five digits.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_TAIL_SHARES, _TAIL_WEIGHTS = ((_NODES + 1) / 2) ** 4, 2 * _WEIGHTS * ((_NODES + 1) / 2) ** 3


@dataclass(frozen=True)
class RiskFilter:
    """The recursion of a fitted forecaster, whose model works in units of `unit`."""

    model: AveragesModel | GridModel
    unit: float
    periods_per_year: float
    differences: bool
    level: float | None = None  # Without one, only the density and the volatility are worked out.

    @property
    def start(self) -> State:
        """What the model assumes before the first price."""
        return {"volatility": self.model.start}

    def advance(self, moves: Moves, state: State) -> tuple[pd.DataFrame, State]:
        """Set each move beside the forecast that was made the period before."""
        model, units = self.model, self.unit * moves.scales
        known = np.asarray(state["volatility"])
        states = model.states(moves.seen / self.unit, moves.sizes / self.unit, known)
        before = states[:-1]
        densities = model.log_density(before, moves.scored / units) - np.log(units)
        columns = {
            "log_density": np.where(np.isnan(moves.raw), np.nan, densities),
            "volatility": np.sqrt(model.variance(before) * self.periods_per_year) * units,
        }
        if self.level is not None:

            def loss(share: float) -> Floats:
                return -self._simple(model.quantile(before, share) * units)

            tail = 1 - self.level
            # The day after a bad print had no true price to lose from.
            returns = self._simple(np.where(moves.rebounds, np.nan, moves.believed))
            columns["value_at_risk"] = loss(tail)
            columns["return"] = returns
            columns["breach"] = returns < -columns["value_at_risk"]
            columns["expected_shortfall"] = _TAIL_WEIGHTS @ [loss(tail * s) for s in _TAIL_SHARES]
        return pd.DataFrame(columns, moves.index), {"volatility": states[-1]}

    def _simple(self, moves: Floats) -> Floats:
        """Turn log returns into fractions of the price."""
        return moves if self.differences else np.expm1(moves.clip(max=_MOST_LOG_RETURN))

    def forecast(
        self,
        state: State,
        price: float,
        scales: Floats,
        level: float,
        quantiles: Sequence[float],
        seed: int | None,
    ) -> pd.DataFrame:
        """Simulate a period for each of `scales`, from the state and the price before them."""
        tail = max(round((1 - check_share("level", level)) * _PATHS), 1)
        shares = [check_share("A quantile", share) for share in quantiles]
        rng = np.random.default_rng(seed)
        paths = self.model.simulate(np.asarray(state["volatility"]), _PATHS, rng)
        totals, rows = np.zeros(_PATHS), []
        for unit, (variance, moves) in zip(self.unit * scales, paths, strict=False):
            totals += moves * unit
            changes = self._simple(np.sort(totals))
            returns = changes[[int(share * _PATHS) for share in shares]]
            prices = price + returns if self.differences else price * (1 + returns)
            volatility = np.sqrt(variance * self.periods_per_year) * unit
            rows.append([volatility, -changes[tail - 1], -changes[:tail].mean(), *returns, *prices])
        names = [f"{kind}_{100 * share:g}%" for kind in ("return", "price") for share in shares]
        columns = ["volatility", "value_at_risk", "expected_shortfall", *names]
        return pd.DataFrame(np.array(rows), pd.RangeIndex(1, len(rows) + 1, name="step"), columns)
