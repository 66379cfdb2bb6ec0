"""The ways in which states follow one another, and the protocol for writing more."""

from hmmkit.chains.base import Chain
from hmmkit.chains.continuous_time import ContinuousTime
from hmmkit.chains.covariates import Covariates
from hmmkit.chains.markov import Markov
from hmmkit.chains.second_order import SecondOrder
from hmmkit.chains.semi_markov import SemiMarkov

__all__ = ["Chain", "ContinuousTime", "Covariates", "Markov", "SecondOrder", "SemiMarkov"]
