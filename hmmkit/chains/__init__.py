"""The ways in which states follow one another."""

from hmmkit.chains.base import Chain
from hmmkit.chains.markov import Markov

__all__ = ["Chain", "Markov"]
