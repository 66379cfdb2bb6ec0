"""The distributions of observations, and the protocol for writing more."""

from hmmkit.emissions.base import Emission
from hmmkit.emissions.categorical import Categorical
from hmmkit.emissions.gaussian import Gaussian
from hmmkit.emissions.student import StudentT

__all__ = ["Categorical", "Emission", "Gaussian", "StudentT"]
