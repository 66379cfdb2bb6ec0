"""Market regimes, volatility forecasts and portfolio risk from price files."""

from .detection.detector import RegimeDetector
from .forecasting.forecaster import VolatilityForecaster
from .forecasting.validation import validate
from .portfolio.risk import PortfolioRisk
from .preparation.compounding import compound
from .preparation.returns import Returns
from .reading.prices import read_price_tables, read_prices
from .streaming.stream import PriceStream, RiskStream

__all__ = [
    "PortfolioRisk",
    "PriceStream",
    "RegimeDetector",
    "Returns",
    "RiskStream",
    "VolatilityForecaster",
    "compound",
    "read_price_tables",
    "read_prices",
    "validate",
]
