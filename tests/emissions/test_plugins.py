import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from hmmkit import HMM, HMMTagger
from hmmkit.emissions import Mixture
from hmmkit.testing import check_emission
from tests import planted
from tests.emissions.plugins import Laplace, LaplaceWithGradient, Normal, Waits

STATES = planted.blocks(30, 40, 3)
WAITS = np.random.default_rng(0).exponential(np.array([1, 8, 60])[STATES])


class InAList(Waits):
    """Keeps its parameters where no default can find them."""

    means_ = property(
        lambda self: np.array(self.box), lambda self, values: setattr(self, "box", list(values))
    )


@pytest.mark.parametrize("plugin", [Waits, InAList])
@pytest.mark.parametrize("seed", range(3))
def test_four_methods_buy_both_kinds_of_fit(plugin, seed):
    check_emission(plugin(), WAITS)
    model = HMM(plugin(), 3, random_state=seed).fit(WAITS)
    assert_allclose(model.emission_.means_, [1, 8, 60], rtol=0.15)
    tagger = HMMTagger(plugin(), random_state=seed).fit(WAITS, STATES)
    assert_allclose(tagger.emission_.means_, [WAITS[k == STATES].mean() for k in range(3)])


@pytest.mark.parametrize("plugin", [Laplace, LaplaceWithGradient])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_two_methods_reach_the_closed_form(plugin, unit, rng):
    x = rng.laplace(4 * STATES, 1 + STATES / 2) * unit
    check_emission(plugin(), x)
    check_emission(Mixture(plugin()), x[:300], 2)
    tagger = HMMTagger(plugin(), random_state=0).fit(x, STATES)
    medians = np.array([np.median(x[k == STATES]) for k in range(3)])
    widths = np.bincount(STATES, np.abs(x - medians[STATES])) / 400
    assert_allclose(tagger.emission_.centres_, medians, atol=0.03 * unit)
    assert_allclose(tagger.emission_.widths_, widths, rtol=0.005)
    model = HMM(plugin(), 3, random_state=0).fit(x)
    assert model.score(x) > tagger.score_samples(x).mean()
    assert np.diff(model.history_).min() >= 0


def test_a_plugin_can_be_mixed_counted_and_fixed():
    assert HMM(Mixture(Waits()), random_state=0).fit(WAITS).n_parameters() == 3 + 2 + 4
    model = HMM(Waits(), 3, random_state=0).fit(WAITS)
    before = model.emission_.means_.copy()
    model.set_params(warm_start=True, fixed={"means": [0]}).fit(2 * WAITS)
    assert model.emission_.means_[0] == before[0]
    assert model.emission_.means_[2] > 1.5 * before[2]


class Transposed(Waits):
    def log_likelihood(self, X):
        return super().log_likelihood(X).T


class Averages(Waits):
    def statistics(self, X, weights):
        return {name: value / len(X) for name, value in super().statistics(X, weights).items()}


class NoGaps(Waits):
    def log_likelihood(self, X):
        return -X / self.means_ - np.log(self.means_)


class GapsAsZeros(Waits):
    def statistics(self, X, weights):
        return super().statistics(np.nan_to_num(X), weights)


class WrongStep(Waits):
    def update(self, stats):
        self.means_ = stats["n"] / stats["sum"]


class Lazy(Waits):
    def update(self, stats):
        pass


class Alike(Waits):
    def initialize(self, X, n_states, rng):
        self.means_ = np.ones(n_states)


class Renamed(Waits):
    def __init__(self, floor=0):
        self.least = floor


class Unpicklable(Waits):
    def update(self, stats):
        super().update(stats)
        self.rule = lambda: 0


class Undeclared(Laplace):
    learns = ()


class WrongAxes(Laplace):
    def initialize(self, X, n_states, rng):
        super().initialize(X, n_states, rng)
        self.widths_ = self.widths_[:1]


class WrongGradient(LaplaceWithGradient):
    def gradient(self, X):
        return super().gradient(X) | {"widths": np.abs(X - self.centres_)}


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (Transposed, "shape"),
        (Averages, "do not add up"),
        (NoGaps, "missing rows.*NaN"),
        (GapsAsZeros, "Missing rows change the fit"),
        (WrongStep, "not monotone"),
        (Lazy, "does not change"),
        (Alike, "all states the same"),
        (Renamed, "clone"),
        (Unpicklable, "pickle"),
        (Undeclared, "Declare what"),
        (WrongAxes, "widths is declared with the axes"),
        (WrongGradient, "not the derivative of log_likelihood by widths"),
    ],
)
def test_the_kit_says_what_is_wrong(plugin, message):
    with pytest.raises(AssertionError, match=message):
        check_emission(plugin(), WAITS)


@pytest.mark.parametrize("seed", range(3))
def test_a_plugin_with_values_is_refined_from_them(seed):
    given = Waits()
    given.means_ = np.array([50.0, 1, 10])
    model = HMM.from_params("stationary", planted.sticky(3), given).set_params(random_state=seed)
    learned = clone(model).set_params(fixed={"means": [2]}).fit(WAITS).emission_.means_
    assert_allclose(learned, [60, 1, 10], rtol=0.15)
    assert learned[2] == 10


def test_a_plugin_may_work_in_place():
    class InPlace(Waits):
        def update(self, stats):
            stats["sum"] /= stats["n"]
            self.means_[:] = stats["sum"]

    model = HMM(InPlace(), 3, random_state=0).partial_fit(WAITS[:600]).partial_fit(WAITS[600:])
    assert_allclose(model.emission_.means_, [1, 8, 60], rtol=0.15)


@pytest.mark.parametrize("n", [100, 5000])
def test_an_outlier_does_not_stop_the_numerical_m_step(n, rng):
    X = np.append(rng.normal(size=n), 1e6)
    found = HMM(Normal(), 1, random_state=0).fit(X).emission_
    assert found.centres_[0] == pytest.approx(X.mean(), abs=1e-4 * X.std())
    assert found.widths_[0] == pytest.approx(X.std(), rel=1e-3)
