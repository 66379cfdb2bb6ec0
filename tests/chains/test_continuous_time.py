import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.linalg import expm
from scipy.optimize import minimize
from sklearn.base import clone

import hmmkit
from hmmkit import HMM, HMMTagger
from hmmkit.chains import ContinuousTime, Markov
from hmmkit.emissions import Categorical, Gaussian
from tests.oracles import enumerate_paths, textbook

RATES = np.array([[-0.4, 0.3, 0.1], [0.2, -0.7, 0.5], [0.6, 0.2, -0.8]])
ILLNESS = np.array([[-0.4, 0.3, 0.1], [0.2, -0.7, 0.5], [0, 0, 0]])
LEVELS = Gaussian.from_params([0, 3, 6], [1, 1, 1])
STATES = ["well", "ill", "dead"]
JUMPS = [("well", "ill"), ("well", "dead"), ("ill", "well"), ("ill", "dead")]


def given(rates=RATES, emission=LEVELS, column="t", start=(0.5, 0.3, 0.2), **settings):
    chain = ContinuousTime(column, rates_init=rates, **settings)
    return HMM.from_params(start, None, emission, chain=chain)


def rows(n, seed=0, model=None):
    t = np.random.default_rng(seed).exponential(size=n).cumsum()
    return (model or given()).sample(given=pd.DataFrame({"t": t, "x": np.nan}), random_state=seed)


def patients(n, seed, effect=0.0):
    """Follow each patient jump by jump, with visits until death, whose time is known."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(n):
        treated, visits = rng.integers(2), np.append(0, rng.uniform(0.2, 2, 6).cumsum())
        rates, now, state, seen = ILLNESS.clip(0), 0.0, 0, []
        rates[0, 1] *= np.exp(effect * treated)
        while state < 2 and now <= visits[-1]:
            end = now + rng.exponential(1 / rates[state].sum())
            seen += [(t, STATES[state]) for t in visits if now <= t < end]
            now, state = end, rng.choice(3, p=rates[state] / rates[state].sum())
        seen += [(now, "dead")] * bool(now <= visits[-1])
        found.append(pd.DataFrame(seen, columns=["t", "seen"]).assign(arm="ab"[treated]))
    return found


def panel_model(probs=None, **settings):
    emission = Categorical(STATES, probs_init=np.eye(3) if probs is None else probs)
    chain = ContinuousTime("t", Markov(JUMPS, first="well"), **settings)
    return HMM(emission, 3, states=STATES, chain=chain, random_state=0)


def test_agrees_with_enumeration():
    model, X = given(), pd.DataFrame({"t": [0, 0.3, 0.3, 5, 45, 45.001], "x": [0, 2, 3, 7, 1, 2.0]})
    moves = np.array([expm(RATES * gap) for gap in np.diff(X["t"], prepend=0)])
    loglik = stats.norm.logpdf(X[["x"]], [0, 3, 6])
    paths, scores = enumerate_paths(model.startprob_, moves, loglik)
    expected = textbook(model.startprob_, moves, loglik)
    assert model.log_likelihood(X) == pytest.approx(expected.total, 1e-12)
    assert_allclose(model.predict_proba(X), expected.gamma, atol=1e-12)
    assert_allclose(model.filter(X), expected.filtered, atol=1e-12)
    assert_allclose(model.score_samples(X), expected.steps)
    assert_array_equal(model.predict(X), paths[scores.argmax()])
    assert_allclose([score for score, _ in model.n_best(X, 3)], np.sort(scores)[:-4:-1])
    assert model.score_path(X, paths[scores.argmax()]) == pytest.approx(scores.max())
    assert_allclose(
        model.sample_posterior(X, 3000, 0).mean(axis=0), expected.gamma @ [0, 1, 2], atol=0.05
    )


def test_a_defective_generator_keeps_its_digits_from_seconds_to_years():
    # Equal rates in a row count like a Poisson process, and have one eigenvector.
    chain = given(
        np.eye(6, k=1) * 1e-5, Gaussian.from_params(range(6), [1] * 6), start=np.eye(6)[0]
    ).chain_
    seconds = np.geomspace(1e-3, 3e7, 40)
    found = chain.transmat_over(seconds)[:, 0]
    assert_allclose(found[:, :5], stats.poisson.pmf(range(5), 1e-5 * seconds[:, None]), 1e-11)
    assert_allclose(found[:, 5], stats.poisson.sf(4, 1e-5 * seconds), 1e-11)


def test_a_stiff_generator_keeps_its_slow_rate():
    fast, slow = 1e3, 1e-9
    chain = given([[0, fast, slow], [fast, 0, slow], [0, 0, 0]]).chain_
    spans = np.array([1.0, 1e6, 1e9, 1e10])
    assert_allclose(chain.transmat_over(spans)[:, 0, 2], -np.expm1(-slow * spans), 1e-11)


def test_rates_of_seconds_and_of_years_are_fitted_together(rng):
    rates = np.array([[0, 0.1, 0], [0.3, 0, 1e-7], [2e-8, 0, 0]])
    times = pd.DataFrame({"t": (10 ** rng.uniform(-0.5, 7.5, 4000)).cumsum(), "x": np.nan})
    X = given(rates).sample(given=times, random_state=0)[0]
    model = HMM(Gaussian(), 3, chain=ContinuousTime("t"), random_state=0).fit(X)
    assert model.log_likelihood(X) > given(rates).log_likelihood(X)
    assert_allclose(model.chain_.durations_, 1 / rates.sum(axis=1), 0.3)


@pytest.mark.parametrize("exact", [None, "dead"])
def test_fit_and_errors_match_a_direct_optimiser(exact):
    X = [each[["t", "seen"]] for each in patients(120, 0)]
    codes = [each["seen"].map(STATES.index).to_numpy() for each in X]
    before, after = np.hstack([c[:-1] for c in codes]), np.hstack([c[1:] for c in codes])
    gaps, jumps = np.hstack([np.diff(each["t"]) for each in X]), ILLNESS > 0

    def loss(free):
        rates = np.zeros((3, 3))
        rates[jumps] = free
        values, vectors = np.linalg.eig(rates - np.diag(rates.sum(axis=1)))
        moves = ((vectors * np.exp(gaps[:, None, None] * values)) @ np.linalg.inv(vectors)).real
        if exact:
            moves[:, :, 2] = moves @ rates[:, 2]
        return -np.log(moves[range(len(gaps)), before, after]).sum()

    best = minimize(lambda logs: loss(np.exp(logs)), np.log(ILLNESS[jumps]), tol=1e-8)
    model, free, h = panel_model(exact=exact).fit(X), np.exp(best.x), 1e-4 * np.eye(4)
    assert model.log_likelihood(X) == pytest.approx(-best.fun, abs=1e-4)
    assert_allclose(model.chain_.rates_[jumps], free, 2e-3)
    assert_allclose(model.chain_.rates_.sum(axis=1), 0, atol=1e-15)
    assert model.n_parameters() == 4
    bends = [
        [
            loss(free + a + b) - loss(free + a - b) - loss(free - a + b) + loss(free - a - b)
            for a in h
        ]
        for b in h
    ]
    errors = model.summary(X, errors=True).parameters["std_error"]["rates"].to_numpy()
    assert_allclose(
        errors[jumps.ravel()], np.sqrt(np.linalg.inv(np.array(bends) / 4e-8).diagonal()), 0.01
    )


def test_a_visit_without_a_record_is_no_time_of_death():
    model = given(ILLNESS, Categorical.from_params(np.eye(3), STATES), start=[1, 0, 0], exact=2)
    X = pd.DataFrame({"t": [0, 1, 2.5], "seen": ["well", None, "dead"]})
    assert model.log_likelihood(X) == pytest.approx(np.log(expm(2.5 * ILLNESS)[0] @ ILLNESS[:, 2]))
    assert model.log_likelihood(X[:2]) == pytest.approx(np.log(1 - expm(ILLNESS)[0, 2]))
    stream = model.stream()
    assert_allclose([stream.update(row) for _, row in X.iterrows()], model.filter(X))


def test_misclassification_keeps_its_zeros(rng):
    X = [each[["t", "seen"]] for each in patients(300, 1)]
    for each in X:
        each.loc[(each["seen"] == "ill") & (rng.random(len(each)) < 0.2), "seen"] = "well"
    model = panel_model([[1, 0, 0], [0.1, 0.9, 0], [0, 0, 1]], exact="dead").fit(X)
    assert_array_equal(model.emission_.probs_ > 0, [[1, 0, 0], [1, 1, 0], [0, 0, 1]])
    assert model.log_likelihood(X) >= panel_model(exact="dead").fit(X).log_likelihood(X) - 1e-3
    assert model.n_parameters() == 5


def test_a_covariate_scales_a_rate():
    X = patients(600, 2, effect=-1.0)
    model = panel_model(exact="dead", covariates="arm").fit(X)
    row = model.summary(X, errors=True).parameters.loc[("effects", "well", "ill, arm[b]")]
    assert row["lower"] < -1 < row["upper"] < -0.3
    a, b = model.chain_.rates_at({"arm": ["a", "b"]})
    assert np.log(b[0, 1] / a[0, 1]) == pytest.approx(row["value"])
    assert_allclose(
        model.chain_.transmat_over(2.5, {"arm": ["a", "b"]}), expm(2.5 * np.array([a, b]))
    )
    assert_allclose(model.chain_.durations_at({"arm": "a"})[0], [*(-1 / a.diagonal()[:2]), np.inf])


def test_the_earlier_row_has_the_covariates_of_a_gap(rng):
    effects = rng.normal(size=(3, 3, 1))
    model = given(covariates="z", effects_init=effects)
    # Both a crowd of equal covariates and single ones.
    X = pd.DataFrame(
        {"t": rng.random(90).cumsum(), "z": rng.normal(size=90) * (rng.random(90) < 0.5), "x": 3.0}
    )
    rates = RATES.clip(0) * np.exp(effects[..., 0] * np.roll(X["z"], 1)[:, None, None])
    rates -= rates.sum(axis=2)[..., None] * np.eye(3)
    moves = expm(rates * np.diff(X["t"], prepend=0)[:, None, None])
    expected = textbook(model.startprob_, moves, stats.norm.logpdf(X[["x"]], [0, 3, 6]))
    assert model.log_likelihood(X) == pytest.approx(expected.total, 1e-12)


@pytest.mark.parametrize(
    "jumps", [np.roll(np.eye(4), 1, axis=1), np.eye(4, k=1) + np.eye(4, k=-1)], ids=["ring", "line"]
)
@pytest.mark.parametrize("means", [[0, 6, 3, 9], [3, 0, 9, 6]], ids=str)
def test_a_default_fit_numbers_the_states_to_suit_the_jumps(jumps, means):
    truth = given(0.2 * jumps, Gaussian.from_params(means, [1] * 4), start=[0.25] * 4)
    X = rows(800, 0, truth)[0]
    model = HMM(Gaussian(), 4, chain=ContinuousTime("t", Markov(jumps > 0)), random_state=0)
    assert model.fit(X).log_likelihood(X) > truth.log_likelihood(X) - 1


def test_given_means_name_the_states():
    line = np.eye(4, k=1) + np.eye(4, k=-1)
    line[3] = 0
    truth = given(0.2 * line, Gaussian.from_params([6, 0, 3, 9], [1] * 4), start=[0.25] * 4)
    X = [rows(12, seed, truth)[0] for seed in range(40)]
    chain = ContinuousTime("t", Markov(line > 0))
    for model in truth, HMM(Gaussian(means_init=[6, 0, 3, 9]), 4, chain=chain, random_state=0):
        assert_allclose(clone(model).fit(X).emission_.means_[:, 0], [6, 0, 3, 9], atol=0.4)


def test_labels_and_fixed_rates():
    X, states = rows(4000)
    tagger = HMMTagger(Gaussian(), chain=ContinuousTime("t")).fit(X, states)
    assert_allclose(tagger.chain_.rates_, RATES, atol=0.1)
    model = given().set_params(fixed={"rates": [(0, 1)]}).fit(X)
    assert model.chain_.rates_[0, 1] == 0.3 != model.chain_.rates_[0, 2] != 0.1
    assert model.n_parameters() == 13


def test_a_stationary_start_is_part_of_the_optimum():
    truth = given(start="stationary")
    assert_allclose(truth.startprob_ @ RATES, 0, atol=1e-15)
    X = [rows(4, seed, truth)[0] for seed in range(150)]
    model = clone(truth).set_params(fixed="emission").fit(X)
    best = model.log_likelihood(X)
    for nudge in np.vstack((np.eye(9), -np.eye(9)))[np.tile(RATES.ravel() > 0, 2)]:
        rates = model.chain_.rates_ * (1 + 0.02 * nudge.reshape(3, 3))
        assert given(rates, start="stationary").log_likelihood(X) < best + 1e-5


BEGIN = pd.Timestamp("2024-03-01")
CLOCKS = {
    "datetimes": lambda days: BEGIN + days,
    "zoned": lambda days: (BEGIN + days).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    "seconds": lambda days: (BEGIN + days).astype("datetime64[s]"),
    "timedeltas": lambda days: days,
    "dates": lambda days: (BEGIN + days).dt.date,
    "periods": lambda days: (BEGIN + days).dt.to_period("D"),
    "text": lambda days: (BEGIN + days).dt.strftime("%Y-%m-%d"),
    "nullable": lambda days: days.dt.days.astype("Int64"),
    "unsigned": lambda days: days.dt.days.astype("uint16"),
    "numerals": lambda days: days.dt.days.astype(str),
}


@pytest.mark.parametrize("clock", CLOCKS.values(), ids=CLOCKS)
def test_every_kind_of_time_gives_the_same(clock):
    X = pd.DataFrame({"t": [0, 1, 1, 4, 29, 31, 32], "x": [0, 1, 3, 7, 1, 2.0, 6]})
    expected, timed = given().log_likelihood(X), X.assign(t=clock(pd.to_timedelta(X["t"], "D")))
    assert given().log_likelihood(timed) == pytest.approx(expected)
    assert given().log_likelihood([timed, timed]) == pytest.approx(2 * expected)
    assert given(column=None).log_likelihood(timed.set_index("t")["x"]) == pytest.approx(expected)
    panel = timed.assign(who="a").set_index(["who", "t"]).groupby("who")
    assert given(column=None).log_likelihood(panel) == pytest.approx(expected)


def test_the_unit_scales_the_rates():
    X = rows(300)[0]
    dated = X.assign(t=BEGIN + pd.to_timedelta(X["t"], "h"))
    plain, timed = given().fit(X), given(unit="1h").fit(dated)
    assert_allclose(timed.chain_.rates_, plain.chain_.rates_, 1e-4, 1e-6)
    assert_allclose(
        timed.chain_.transmat_over(pd.Timedelta("90min")), expm(1.5 * timed.chain_.rates_)
    )
    with pytest.raises(ValueError, match="were datetimes"):
        timed.predict(X)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 2, 1.5], "backward.*1.5 follows 2.0, at sequence 1, row 2, column 't'"),
        ([0, np.nan, 2], "needs a time.*sequence 1, row 1"),
        ([0, np.inf, np.inf], "needs a time.*sequence 1, row 1"),
        (["0", "1", "soon"], "not soon, at sequence 1, row 2"),
    ],
)
def test_bad_times_are_placed(times, message):
    X = [rows(5)[0], pd.DataFrame({"t": times, "x": 1.0})]
    for call in given().predict, given().fit:
        with pytest.raises(ValueError, match=message):
            call(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"chain": ContinuousTime("t", Markov(RATES != 0), exact=2)}, "must be absorbing"),
        ({"chain": ContinuousTime("t", exact="dead")}, "exact must list"),
        ({"chain": ContinuousTime("t", exact=2), "start": "stationary"}, "absorbing state"),
        ({"chain": ContinuousTime("t", unit="fortnight")}, "unit must be"),
        ({"chain": ContinuousTime("t", rates_init=-RATES)}, "rates must be positive"),
        ({"chain": ContinuousTime("t"), "shared": "rates"}, "cannot be shared"),
        ({"chain": ContinuousTime("t"), "n_states": 40}, "limit is 1,000"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        HMM(Gaussian(), 3).set_params(**settings).fit(rows(50)[0])


def test_samples_follow_the_gaps():
    X = pd.DataFrame({"t": np.tile([0.1, 3], 20_000).cumsum(), "x": np.nan})
    path = given().sample(given=X, random_state=0)[1].to_numpy()
    for first, gap in (0, 3), (1, 0.1):
        counts = pd.crosstab(path[first:-1:2], path[first + 1 :: 2], normalize="index")
        assert_allclose(counts, expm(RATES * gap), atol=0.025)


@pytest.mark.parametrize("column", ["t", None])
def test_forecasts_streams_and_saving(column, tmp_path):
    X = rows(200)[0]
    future = pd.DataFrame({"t": X["t"].iloc[-1] + np.array([0, 0.5, 4])})
    X, future = (X, future) if column else (X.set_index("t"), future.set_index("t"))
    hmmkit.save(given(column=column).fit(X), tmp_path / "model")
    model = hmmkit.load(tmp_path / "model")
    expected = [model.filter(X).iloc[-1] @ expm(model.chain_.rates_ * gap) for gap in (0, 0.5, 4)]
    assert_allclose(model.forecast(X, 3, future=future).states, expected, atol=1e-12)
    stream = model.stream(lag=2)
    seen = [stream.update(row) for _, row in X.iloc[:20].iterrows()]
    assert_allclose(seen, model.filter(X.iloc[:20]), atol=1e-12)
    assert_allclose(stream.smoothed(), model.predict_proba(X.iloc[:20]).iloc[-3:], atol=1e-12)
    assert stats.kstest(model.residuals(X)["x"], "norm").pvalue > 0.01
    assert_allclose(model.summary(X).states["duration"], -1 / model.chain_.rates_.diagonal())
    assert model.segments(X)["length"].sum() == 200
    assert model.partial_fit(X).score(X) > given(column=column).score(X)


def test_blocks_do_not_show():
    X, model = rows(60_000)[0], given()
    values, vectors = np.linalg.eig(RATES)
    gaps = np.diff(X["t"], prepend=0)
    moves = ((vectors * np.exp(gaps[:, None, None] * values)) @ np.linalg.inv(vectors)).real
    loglik = stats.norm.logpdf(X[["x"]], [0, 3, 6])
    assert_allclose(
        model.predict_proba(X), hmmkit.engine.posteriors(model.startprob_, moves, loglik), atol=1e-9
    )
    assert_allclose(model.fit(X).chain_.rates_, RATES, atol=0.03)
