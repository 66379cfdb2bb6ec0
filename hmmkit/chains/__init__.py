"""The ways in which states follow one another."""

from hmmkit.chains.covariates import Covariates
from hmmkit.chains.markov import Markov
from hmmkit.chains.second_order import SecondOrder
from hmmkit.chains.semi_markov import SemiMarkov

__all__ = ["Covariates", "Markov", "SecondOrder", "SemiMarkov"]
