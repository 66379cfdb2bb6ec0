"""Market regimes and volatility forecasts from price files."""
