"""The joint regimes and the risk of several holdings."""
