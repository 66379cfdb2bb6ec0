import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

from hmmkit import HMM, HMMTagger, engine
from hmmkit.chains import Covariates, Markov
from hmmkit.emissions import Gaussian


def walk(leaving, rng, first=0):
    """Give a path of two states, from the log-odds of leaving each, of shape (n_steps, 2)."""
    path = [first]
    for chances, draw in zip(expit(leaving[1:]), rng.random(len(leaving)), strict=False):
        path.append(path[-1] ^ int(draw < chances[path[-1]]))
    return np.array(path)


@pytest.fixture(scope="module")
def field():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"year": rng.uniform(1990, 2020, 2000), "cover": rng.choice(["bog", "moor", "wood"], 2000)}
    )
    z, wood = (X["year"] - 2005) / 10, X["cover"] == "wood"
    path = walk(np.c_[-1.5 + z - wood, -1 - z / 2 + wood], rng)
    return X.assign(x=12.0 * path + rng.normal(size=2000)), path


@pytest.mark.parametrize("estimator", [HMM, HMMTagger])
def test_plain_states_give_the_logistic_regressions_and_their_errors(estimator, field):
    X, path = field
    model = estimator(Gaussian(), chain=Covariates(["year", "cover"]), random_state=0).fit(X, path)
    table = model.summary(X, errors=True).parameters.sort_index()
    design = np.c_[np.ones(2000), X["year"], X["cover"] == "moor", X["cover"] == "wood"]
    for state in 0, 1:
        at = 1 + np.flatnonzero(path[:-1] == state)
        peer = sm.Logit(path[at] != state, design[at]).fit(disp=0)
        terms = ["intercept", "year", "cover[moor]", "cover[wood]"]
        found = table.loc["logits", state].loc[[f"{1 - state}, {term}" for term in terms]]
        assert_allclose(found["value"], peer.params, 1e-3, 1e-3)
        assert_allclose(found["std_error"], peer.bse, 5e-3)
        assert np.isnan(table.loc[("logits", state, f"{state}, year"), "std_error"])
    assert_allclose(model.summary(X).states["share"], np.bincount(path) / 2000, atol=1e-3)
    assert_allclose(model.stationary_, np.bincount(path) / 2000, atol=1e-3)


def test_values_are_given_by_name_in_any_container(field):
    X = field[0].astype({"cover": pd.CategoricalDtype(["wood", "bog", "moor", "unseen"])})
    chain = HMM(Gaussian(), chain=Covariates(["year", "cover"]), random_state=0).fit(X).chain_
    at = {"cover": "bog", "year": [1995, 2010]}
    moves = chain.transmat_at(at)
    assert_allclose(
        moves[:, 0, 1], expit(chain.logits_[0, 1] @ [[1, 1], [1995, 2010], [1, 1], [0, 0]])
    )
    assert_allclose(chain.transmat_at(pd.DataFrame(at).assign(x=0)), moves)
    assert_allclose(chain.transmat_at([[1995, "bog"], [2010, "bog"]]), moves)
    assert_allclose(chain.transmat_at(pd.Series({"cover": "bog", "year": 1995})), moves[:1])
    assert_allclose(
        chain.transmat_at({"cover": "bog"}), chain.transmat_at(at | {"year": X["year"].mean()})
    )
    assert_allclose(
        chain.stationary_at(at)[:, 0], moves[:, 1, 0] / (moves[:, 1, 0] + moves[:, 0, 1])
    )
    with pytest.raises(ValueError, match="'yaer'"):
        chain.transmat_at({"yaer": 2000})
    with pytest.raises(ValueError, match="'fen'"):
        chain.transmat_at({"cover": "fen"})


def test_the_penalty_shrinks_subjects_toward_the_rest(rng):
    effects = rng.normal(0, 0.5, 40)
    paths = [walk(np.full((60, 2), -1.5 + effect), rng) for effect in effects]
    X = [
        pd.DataFrame({"who": f"s{i:02}", "x": 8.0 * p + rng.normal(size=60)})
        for i, p in enumerate(paths)
    ]
    errors = {}
    for penalty in 0, 4, 1e6:
        chain = (
            HMM(Gaussian(), chain=Covariates("who", penalty=penalty), random_state=0).fit(X).chain_
        )
        found = chain.transmat_at({"who": [f"s{i:02}" for i in range(40)]})[:, 0, 1]
        errors[penalty] = np.abs(found - expit(-1.5 + effects)).mean()
    assert errors[4] < 0.9 * min(errors[0], errors[1e6])
    assert_allclose(chain.transmat_at({"who": "new"})[0, 0, 1], found, 1e-3)


def test_covariates_drive_the_first_state(rng):
    z = rng.normal(size=400)
    first = (rng.random(400) < expit(0.5 + 2 * z)).astype(int)
    paths = np.array([walk(np.full((4, 2), -1.0), rng, state) for state in first])
    X = np.dstack((z[:, None].repeat(4, 1), 12.0 * paths + rng.normal(size=paths.shape)))
    model = HMM(Gaussian(), chain=Covariates(0, drives_start=True), random_state=0).fit(X)
    peer = sm.Logit(first, sm.add_constant(z)).fit(disp=0)
    found = model.summary(X, errors=True).parameters.loc["start_logits"].iloc[2:]
    assert_allclose(found["value"], peer.params, 1e-3)
    assert_allclose(found["std_error"], peer.bse, 5e-3)
    assert model.n_parameters() == 10


def test_a_stationary_start_is_part_of_the_optimum(rng):
    z = rng.normal(size=200)
    paths = np.array([walk(np.tile([-1 + v, -1], (3, 1)), rng, int(v > 0)) for v in z])
    X = np.dstack((z[:, None].repeat(3, 1), 5.0 * paths + rng.normal(size=paths.shape)))
    model = HMM(Gaussian(), chain=Covariates(0), start="stationary", random_state=0).fit(X)
    best, logits = model.log_likelihood(X), model.chain_.logits_.copy()
    moves, scores = model.chain_.transmat_at(z), model.emission_.log_likelihood
    totals = [
        engine.log_likelihood(engine.stationary(m), m, scores(x[:, 1:]))
        for m, x in zip(moves, X, strict=True)
    ]
    assert best == pytest.approx(np.sum(totals))
    for nudge in 0.02 * np.vstack((np.eye(8), -np.eye(8))):
        model.chain_.logits_ = logits + nudge.reshape(2, 2, 2)
        assert model.log_likelihood(X) < best + 1e-5


def test_a_constant_covariate_costs_one_matrix(monkeypatch, rng):
    X = [np.c_[np.full(500, z), rng.normal(size=500)] for z in range(3)]
    model, sizes, real = (
        HMM(Gaussian(), chain=Covariates(0), random_state=0).fit(X),
        [],
        Covariates.transitions,
    )
    monkeypatch.setattr(
        Covariates, "transitions", lambda c, rows: sizes.append(len(rows)) or real(c, rows)
    )
    model.predict_proba(X)
    assert sizes == [3]


def test_only_given_logits_can_be_fixed(field):
    X = field[0][["year", "x"]]
    with pytest.raises(ValueError, match="give its values"):
        HMM(Gaussian(), chain=Covariates("year"), fixed=["logits"]).fit(X)
    logits = np.full((2, 2, 2), np.nan)
    logits[1, 0, 1] = 0
    model = HMM(
        Gaussian(), chain=Covariates("year", logits_init=logits), fixed=["logits"], random_state=0
    ).fit(X)
    path = field[1]
    assert model.chain_.logits_[1, 0, 1] == 0
    assert expit(model.chain_.logits_[1, 0, 0]) == pytest.approx(
        1 - path[1:][path[:-1] == 1].mean(), 1e-3
    )
    assert model.chain_.logits_[0, 1, 1] == pytest.approx(0.1, abs=0.03)
    assert model.n_parameters() == 8


def test_a_move_that_never_happens_spoils_no_interval(rng):
    path = (rng.random(1500) < 0.15).cumsum() % 3
    X = np.c_[rng.normal(size=1500), 10.0 * path + rng.normal(size=1500)]
    ring = np.eye(3, dtype=bool) | np.roll(np.eye(3, dtype=bool), 1, axis=1)
    found = []
    for base in None, Markov(ring):
        model = HMM(
            Gaussian(means_init=[0, 10, 20]), 3, chain=Covariates(0, base), random_state=0
        ).fit(X)
        found.append(model.interval(X, lambda m: m.chain_.stationary_at([0, 1])))
    assert_allclose(*found, atol=2e-3)
