import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from hmmkit import HMM
from hmmkit.emissions.factor import FactorStudentT
from hmmkit.testing import check_emission

RNG = np.random.default_rng(0)
STATES = np.repeat(np.arange(20) % 2, 150)
SCALES = [0.3 + 0.7 * np.eye(5), 6 + 3 * np.eye(5)]
DRAWS = [stats.multivariate_t(shape=scale, df=5).rvs(3000, RNG) for scale in SCALES]
WHOLE = np.where(STATES[:, None], DRAWS[1], DRAWS[0])
X = np.where(RNG.random(WHOLE.shape) < 0.1, np.nan, WHOLE)


@pytest.fixture(scope="module")
def model():
    fitted = HMM(FactorStudentT(), 2, n_init=2, random_state=0).fit(X)
    fitted.emission_.reorder(fitted.emission_.noises_[:, 0].argsort())
    return fitted


@pytest.mark.parametrize("n_factors", [1, 2, 9])
def test_it_follows_the_protocol(n_factors):
    check_emission(FactorStudentT(n_factors), WHOLE[:300])


def test_densities_are_those_of_the_features_that_are_seen(model):
    emission = model.emission_
    laws = list(zip(emission.means_, emission.scale_matrices(), emission.dofs_, strict=True))
    expected = [
        [stats.multivariate_t(m[seen], s[seen][:, seen], d).logpdf(row[seen]) for m, s, d in laws]
        for row, seen in zip(X[:30], ~np.isnan(X[:30]), strict=True)
    ]
    assert_allclose(emission.log_likelihood(X[:30]), expected)


def test_planted_values_are_found(model):
    assert_allclose(model.emission_.scale_matrices(), SCALES, rtol=0.25)
    assert_allclose(model.emission_.dofs_, 5, rtol=0.2)


def test_samples_have_the_models_covariance_and_marginals(model):
    emission = model.emission_
    drawn = emission.sample(np.ones(40_000, int), np.random.default_rng(1))
    dof, scale = emission.dofs_[1], emission.scale_matrices()[1]
    assert_allclose(np.cov(drawn.T), scale * dof / (dof - 2), rtol=0.1)
    law = emission._marginal(2)
    assert stats.kstest(drawn[:, 2], lambda x: law.cdf(x[:, None])[:, 1]).pvalue > 0.01


@pytest.mark.parametrize(("n_factors", "in_matrix"), [(1, 10), (2, 14), (4, 15)])
def test_a_rotation_is_no_parameter(n_factors, in_matrix):
    (emission := FactorStudentT(n_factors)).initialize(X, 2, RNG)
    assert emission.n_parameters() == 2 * (5 + in_matrix + 1)


def test_states_can_share_their_tails():
    fit = HMM(FactorStudentT(), 2, shared=["dofs"], n_init=1, tol=0.1, random_state=0)
    dofs = fit.fit(WHOLE[:600]).emission_.dofs_
    assert dofs[0] == dofs[1] == pytest.approx(5, rel=0.4)
