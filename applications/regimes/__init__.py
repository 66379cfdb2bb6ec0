"""Market regimes and volatility forecasts from price files."""

from .detection.detector import RegimeDetector
from .forecasting.forecaster import VolatilityForecaster
from .preparation.returns import Returns
from .reading.prices import read_price_tables, read_prices

__all__ = ["RegimeDetector", "Returns", "VolatilityForecaster", "read_price_tables", "read_prices"]
