import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from hmmkit import HMM
from hmmkit.chains import Markov
from hmmkit.emissions import Categorical, Gaussian, Mixture, Multinomial, Poisson
from tests import planted

PLAIN = {"n_iter": 1, "init_params": ""}


def pair(kind, n, rng):
    """Our emission, the peer with the same values, and the names of what both learn."""
    probs, means = rng.dirichlet(np.ones(5), n), rng.normal(size=(n, 3))
    if kind == "categorical":
        peer = hmm.CategoricalHMM(n, **PLAIN)
        peer.emissionprob_ = probs
        return Categorical.from_params(probs), peer, {"probs_": "emissionprob_"}
    if kind == "multinomial":
        peer = hmm.MultinomialHMM(n, n_trials=7, **PLAIN)
        peer.emissionprob_ = probs
        return Multinomial.from_params(probs, 7), peer, {"probs_": "emissionprob_"}
    if kind == "poisson":
        peer = hmm.PoissonHMM(n, **PLAIN)
        peer.lambdas_ = 20 * probs
        return Poisson.from_params(20 * probs), peer, {"rates_": "lambdas_"}
    roots = rng.normal(size=(n, 3, 6))
    full = roots @ roots.mT
    forms = {
        "full": full,
        "tied": full[0],
        "diag": full.diagonal(0, 1, 2),
        "spherical": full[:, 0, 0],
    }
    peer = hmm.GaussianHMM(n, kind, covars_prior=0, **PLAIN)
    peer.means_, peer.covars_ = means, forms[kind]
    names = {"means_": "means_", "covariances_": "_covars_"}
    return Gaussian.from_params(means, forms[kind], kind), peer, names


def assert_same(emission, peer, names, atol):
    for ours, theirs in names.items():
        value, expected = getattr(emission, ours), getattr(peer, theirs)
        assert_allclose(
            value, expected[:, 0] if expected.ndim > value.ndim else expected, atol=atol
        )


@pytest.mark.parametrize("n", [2, 5, 35])
@pytest.mark.parametrize(
    "kind", ["categorical", "multinomial", "poisson", "full", "tied", "diag", "spherical"]
)
def test_inference_and_one_em_step(kind, n, rng):
    emission, peer, names = pair(kind, n, rng)
    peer.startprob_, peer.transmat_ = rng.dirichlet(np.ones(n)), rng.dirichlet(np.ones(n), n)
    model = HMM.from_params(peer.startprob_, peer.transmat_, emission)
    lengths = [400, 1, 250, 30]
    X, _ = planted.sequences(model, lengths)
    flat = np.concatenate(X).reshape(sum(lengths), -1)

    assert_allclose(model.log_likelihood(X), peer.score(flat, lengths), rtol=1e-11)
    assert_allclose(np.vstack(model.predict_proba(X)), peer.predict_proba(flat, lengths), atol=1e-9)
    scores, paths = model.decode(X)
    assert_allclose(scores.sum(), peer.decode(flat, lengths)[0], rtol=1e-11)
    if kind != "categorical":  # Repeated symbols give tied paths.
        assert_array_equal(np.concatenate(paths), peer.predict(flat, lengths))

    model.set_params(max_iter=1, tol=0, start="estimated").fit(X)
    peer.fit(flat, lengths)
    assert model.n_iter_ == 1
    assert_allclose(model.history_, peer.monitor_.history, rtol=1e-6)
    assert_allclose(model.startprob_, peer.startprob_, atol=1e-7)
    assert_allclose(model.transmat_, peer.transmat_, atol=1e-7)
    assert_same(model.emission_, peer, names, atol=1e-7)


@pytest.mark.parametrize("kind", ["categorical", "full", "tied", "diag", "spherical"])
def test_fits_with_priors(kind, rng):
    emission, peer, names = pair(kind, 2, rng)
    peer.startprob_, peer.transmat_ = np.full(2, 0.5), 0.8 * np.eye(2) + 0.1
    model = HMM.from_params(peer.startprob_, peer.transmat_, emission)
    X = model.sample(80, rng)[0].reshape(80, -1)
    peer.set_params(n_iter=40, transmat_prior=3)
    peer.monitor_.n_iter, peer.monitor_.tol = 40, -np.inf
    model.set_params(max_iter=40, tol=0, start="estimated", chain__pseudocount=3 - 1)
    if kind == "categorical":
        peer.emissionprob_prior, model.emission.pseudocount = 2.5, 2.5 - 1
    else:
        centres, scale = rng.normal(size=(2, 3)), 5 * np.eye(3) if kind in ("full", "tied") else 5
        peer.set_params(means_prior=centres, means_weight=2, covars_prior=scale, covars_weight=8)
        dofs = {"tied": 8 - 2 + 1, "spherical": 8 - 2 + 2 / 3}.get(kind, 8)
        model.emission.set_params(mean_prior=centres, mean_precision_prior=2)
        model.emission.set_params(covariance_prior=scale, degrees_of_freedom_prior=dofs)
    model.fit(X), peer.fit(X)
    assert_allclose(model.transmat_, peer.transmat_, atol=1e-6)
    assert_same(model.emission_, peer, names, atol=1e-5)


def test_poisson_prior_agrees_on_one_state():
    X = np.array([[0], [3], [1]])
    ours = HMM(Poisson(mean_prior=6 / 2, mean_precision_prior=2), 1).fit(X).emission_
    assert_allclose(ours.rates_, hmm.PoissonHMM(lambdas_prior=6, lambdas_weight=2).fit(X).lambdas_)


def test_the_differences_that_the_manual_lists(rng):
    X = rng.normal(size=(90, 2)) + 6 * np.repeat([0, 1, 2], 30)[:, None]

    def count(peer):
        return round(peer.aic(X) / 2 + peer.score(X))

    peer = hmm.GaussianHMM(3, random_state=0).fit(X)
    model = HMM(Gaussian("diag"), 3, random_state=0).fit(X)
    assert (peer.covars_.shape, model.emission_.covariances_.shape) == ((3, 2, 2), (3, 2))
    assert count(peer) == model.n_parameters() == 20
    assert (np.ndim(peer.decode(X, [40, 50])[0]), len(model.decode([X[:40], X[40:]])[0])) == (0, 2)
    assert count(peer.set_params(params="mc")) == 20
    assert clone(model).set_params(chain=Markov("left-to-right")).fit(X).n_parameters() == 14

    peer = hmm.GMMHMM(3, 2, covariance_type="tied", random_state=0).fit(X)
    model = HMM(Mixture(Gaussian("tied")), 3, n_init=1, tol=1e-3, random_state=0).fit(X)
    assert peer.covars_.shape == (3, 2, 2)
    assert model.emission_.emission_.covariances_.shape == (2, 2)

    symbols = np.array([[0], [1], [1], [0], [2]] * 4)
    peer, model = hmm.CategoricalHMM(1).fit(symbols), HMM(Categorical(), 1).fit(symbols)
    assert model.log_likelihood([0, 3]) == model.log_likelihood([0])
    with pytest.raises(IndexError):
        peer.score([[0], [3]])
