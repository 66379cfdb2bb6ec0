"""The volatility forecaster: its model, its measures of risk and their backtests."""
