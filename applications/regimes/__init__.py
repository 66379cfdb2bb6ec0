"""Market regimes and volatility forecasts from price files."""

from .detector import RegimeDetector
from .forecaster import VolatilityForecaster
from .reading import read_price_tables, read_prices
from .returns import Returns

__all__ = ["RegimeDetector", "Returns", "VolatilityForecaster", "read_price_tables", "read_prices"]
