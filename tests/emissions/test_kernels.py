"""The emissions' kernels against NumPy, and the checks that keep them inside their arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

from hmmkit.emissions import Categorical, Gaussian, Regression


def normal(n_states, n_features, rng):
    roots = rng.normal(size=(n_states, n_features, n_features + 2))
    return Gaussian.from_params(rng.normal(size=(n_states, n_features)), roots @ roots.mT)


@pytest.mark.parametrize("n_steps", [1, 7, 64, 65, 256, 257, 700])
@pytest.mark.parametrize(("n_states", "n_features"), [(1, 1), (3, 1), (2, 5), (11, 9)])
def test_normal_densities_and_updates_in_any_layout(n_steps, n_states, n_features):
    rng = np.random.default_rng(n_steps)
    emission = normal(n_states, n_features, rng)
    X, weights = rng.normal(size=(n_features, n_steps)).T, rng.random((n_states, n_steps)).T
    pairs = zip(emission.means_, emission.covariances_, strict=True)
    expected = np.column_stack([multivariate_normal(*pair).logpdf(X) for pair in pairs])
    assert_allclose(emission.log_likelihood(X), expected)
    emission.update(emission.statistics(X, weights))
    assert_allclose(emission.means_, weights.T @ X / weights.sum(axis=0)[:, None], atol=1e-12)


@pytest.mark.parametrize("n_states", [1, 2, 3, 5, 9, 16, 17, 33])
def test_symbols_are_looked_up_and_counted(n_states):
    rng = np.random.default_rng(n_states)
    emission = Categorical.from_params(rng.dirichlet(np.ones(7), n_states))
    codes, weights = rng.integers(-1, 7, (100, 1)), rng.random((n_states, 100)).T
    seen = codes == np.arange(7)
    assert_allclose(emission.log_likelihood(codes), seen @ np.log(emission.probs_.T))
    assert_allclose(emission.statistics(codes, weights)["counts"], seen.T @ weights)
    with pytest.raises(IndexError):
        emission.log_likelihood(np.array([[9]]))


@pytest.mark.parametrize("n_symbols", [1, 6, 300])
def test_symbols_are_drawn_by_their_running_sums(n_symbols):
    rng = np.random.default_rng(0)
    probs = rng.random((3, n_symbols)) ** 8 * (np.arange(n_symbols) % 5 < 3)
    probs /= probs.sum(axis=1, keepdims=True)
    states, uniforms = rng.integers(3, size=5000), np.random.default_rng(1).random((5000, 1))
    drawn = Categorical.from_params(probs).sample(states, np.random.default_rng(1))
    assert_array_equal(drawn, (probs.cumsum(axis=1)[states] <= uniforms).sum(axis=1))


@pytest.mark.parametrize(
    "emission",
    [Gaussian.from_params([0, 3], [1, 1]), Regression.from_params([0, 3], [1, 1], [1, 1])],
)
def test_assigned_covariances_of_another_shape_are_refused(emission):
    emission.covariances_ = np.array([np.eye(2)] * 2)
    with pytest.raises(ValueError, match="cannot have the shape"):
        emission.log_likelihood(np.zeros((1, 1 + isinstance(emission, Regression))))


def test_assigned_covariances_that_are_not_positive_definite_are_refused():
    emission = normal(2, 2, np.random.default_rng(0))
    emission.covariances_[1] = [[1, 2], [2, 1]]
    with pytest.raises(ValueError, match="positive definite"):
        emission.log_likelihood(np.zeros((1, 2)))


@pytest.mark.parametrize("shape", [(30, 3), (2, 6)])
def test_statistics_of_another_model_are_refused(shape):
    rng = np.random.default_rng(0)
    stats = normal(*shape, rng).statistics(np.ones((5, shape[1])), np.ones((5, shape[0])))
    with pytest.raises(ValueError, match="shapes"):
        normal(2, 3, rng).update(stats)
