"""Checks for the authors of plugins."""

from hmmkit.testing.emissions import check_emission

__all__ = ["check_emission"]
