"""Market regimes and volatility forecasts from price files."""

from .reading import read_price_tables, read_prices

__all__ = ["read_price_tables", "read_prices"]
