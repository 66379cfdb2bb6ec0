"""The volatility forecaster: its grid model and its shocks."""
