import numpy as np
import pandas as pd
import pytest

from hmmkit import Parameter
from hmmkit.chains import Chain, ContinuousTime, Covariates, Markov, SecondOrder, SemiMarkov
from hmmkit.testing import check_chain

RNG = np.random.default_rng(0)
X = pd.DataFrame({"t": RNG.random(300).cumsum(), "z": RNG.normal(size=300), "kind": [*"ab"] * 150})


@pytest.mark.parametrize(
    "chain",
    [
        Markov(stickiness=2),
        SemiMarkov([1, 2, 3]),
        SecondOrder(),
        Covariates(["z", "kind"], penalty=1, drives_start=True),
        ContinuousTime("t"),
        ContinuousTime("t", exact=2, covariates=["z", "kind"], penalty=1),
    ],
    ids=lambda chain: type(chain).__name__,
)
def test_the_built_in_chains_pass(chain):
    check_chain(chain, [X[:100], X[100:200], X[200:]])


class Sticky(Chain):
    learns = (Parameter("staying", ("state",), "probability"),)

    def initialize(self, transmat, X):
        self.staying_ = transmat.diagonal().copy()

    def transitions(self, X):
        n = len(self.staying_)
        return np.where(np.eye(n), self.staying_, (1 - self.staying_[:, None]) / (n - 1))


class Counted(Sticky):
    def update(self, stats):
        self.staying_ = stats["moves"].diagonal() / stats["moves"].sum(axis=1)


class Leaky(Sticky):
    def transitions(self, X):
        return 0.9 * super().transitions(X)


class Miscounted(Sticky):
    def update(self, stats):
        self.staying_ = stats["moves"].diagonal() / stats["moves"].sum()


class Unset(Sticky):
    learns = (*Sticky.learns, Parameter("other"))


class Undeclared(Sticky):
    def initialize(self, transmat, X):
        super().initialize(transmat, X)
        self.tilt = np.array([1.0, 2, 5])

    def transitions(self, X):
        weights = super().transitions(X) * self.tilt
        return weights / weights.sum(axis=1, keepdims=True)


class Centring(Covariates):
    def transitions(self, X):
        return super().transitions(X - X.mean(axis=0))


class Averaging(Covariates):
    def statistics(self, X, moves):
        return super().statistics(X, moves / len(X))


class Steep(Covariates):
    def expected_gradient(self, X, moves):
        return super().expected_gradient(X, 2 * moves)


@pytest.mark.parametrize("chain", [Sticky(), Counted()], ids=repr)
def test_a_sound_plugin_passes(chain):
    check_chain(chain)


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        (Leaky(), "do not sum to 1"),
        (Miscounted(), "must maximise"),
        (Unset(), "other_"),
        (Undeclared(), "Renumbering"),
        (Centring("z", logits_init=RNG.random((3, 3, 2))), "depend on other rows"),
        (Averaging("z"), "do not add up"),
        (Steep("z"), "expected_gradient"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_fault_is_named(chain, message):
    with pytest.raises(AssertionError, match=message):
        check_chain(chain, X)
