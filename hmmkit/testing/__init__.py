"""Checks for the authors of plugins."""

from hmmkit.testing.chains import check_chain
from hmmkit.testing.emissions import check_emission

__all__ = ["check_chain", "check_emission"]
