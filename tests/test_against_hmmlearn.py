import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal

from hmmkit import HMM
from hmmkit.emissions import Categorical, Gaussian, Multinomial, Poisson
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
    for ours, theirs in names.items():
        value, expected = getattr(model.emission_, ours), getattr(peer, theirs)
        assert_allclose(
            value, expected[:, 0] if expected.ndim > value.ndim else expected, atol=1e-7
        )
