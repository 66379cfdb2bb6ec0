"""The distributions of observations, and the protocol for writing more."""

from hmmkit.emissions.autoregression import Autoregression
from hmmkit.emissions.base import Emission
from hmmkit.emissions.bernoulli import Bernoulli
from hmmkit.emissions.categorical import Categorical
from hmmkit.emissions.classifier import Classifier
from hmmkit.emissions.columns import Columns
from hmmkit.emissions.distribution import Distribution
from hmmkit.emissions.factor import FactorStudentT
from hmmkit.emissions.gamma import Gamma
from hmmkit.emissions.gaussian import Gaussian
from hmmkit.emissions.glm import GLM
from hmmkit.emissions.mixture import Mixture
from hmmkit.emissions.multinomial import Multinomial
from hmmkit.emissions.negative_binomial import NegativeBinomial
from hmmkit.emissions.poisson import Poisson
from hmmkit.emissions.precomputed import Precomputed
from hmmkit.emissions.regression import Regression
from hmmkit.emissions.student import StudentT
from hmmkit.emissions.von_mises import VonMises
from hmmkit.emissions.words import Words
from hmmkit.emissions.zero_inflated import ZeroInflated

__all__ = [
    "GLM",
    "Autoregression",
    "Bernoulli",
    "Categorical",
    "Classifier",
    "Columns",
    "Distribution",
    "Emission",
    "FactorStudentT",
    "Gamma",
    "Gaussian",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Precomputed",
    "Regression",
    "StudentT",
    "VonMises",
    "Words",
    "ZeroInflated",
]
