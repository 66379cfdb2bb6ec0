import joblib
import numpy as np
import pandas as pd
import pytest
from arch.data import nasdaq, sp500
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from hmmkit.datasets import load_oil_prices
from hmmkit_apps.regimes import RegimeDetector, filtering
from hmmkit_apps.regimes.detection import fitting
from hmmkit_apps.regimes.detection.labels import Held, LabelRule
from tests.applications.regimes.markets import bars, from_returns, spoiled, switching

PRICES, STATES = switching()
VOLUMES = np.random.default_rng(1).lognormal(STATES, 0.5)
TABLE = pd.DataFrame({"Close": spoiled(PRICES), "Volume": VOLUMES})


def steady_labels(chances, *rule):
    return LabelRule(*rule).labels(chances, Held())[0]


@pytest.fixture(scope="module")
def detector():
    return RegimeDetector().fit(PRICES)


@pytest.fixture(scope="module")
def with_volume():
    return RegimeDetector(features=["Volume"], emission="gaussian").fit(TABLE)


def test_regimes_are_found_and_named_by_volatility(detector):
    table = detector.regimes_
    assert table.index.tolist() == ["calm", "normal", "turbulent"]
    labelled = np.log(PRICES).diff().groupby(detector.predict(PRICES), observed=False)
    assert_allclose(table["volatility"], labelled.std() * 261**0.5, rtol=0.002)
    assert_allclose(table["share"], labelled.size() / len(PRICES))
    assert_allclose(table["volatility"], np.array([0.004, 0.012, 0.036]) * 261**0.5, rtol=0.2)
    assert_allclose(table["share"], 1 / 3, atol=0.03)
    assert (detector.predict(PRICES).cat.codes == STATES).mean() > 0.9
    assert (detector.predict_hindsight(PRICES).cat.codes == STATES).mean() > 0.97


def test_probabilities_and_densities_match_a_textbook_filter(detector):
    prices = PRICES.copy()
    prices.iloc[310:] *= 0.7
    hmm, emission = detector.hmm_, detector.hmm_.emission_
    laws = stats.t(emission.dofs_, emission.means_.ravel(), emission.covariances_.ravel() ** 0.5)
    beliefs, densities = [hmm.startprob_], []
    for move in np.diff(np.log(prices)):
        ahead = beliefs[-1] @ hmm.transmat_
        densities.append(ahead @ laws.pdf(move))
        joint = ahead * laws.pdf(move) * (abs(move) <= detector.limits_)
        beliefs.append(joint / joint.sum())
    assert_allclose(beliefs[310], [0, 0, 1])
    assert_allclose(detector.predict_proba(prices), beliefs, atol=1e-10)
    assert_allclose(detector.score_samples(prices), np.log(densities))
    assert_allclose(
        detector.pipeline_.predict_proba(PRICES),
        detector.predict_proba_hindsight(PRICES),
        atol=1e-6,
    )


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    flaws=st.lists(
        st.tuples(st.integers(0, 39), st.integers(1, 3), st.sampled_from([-1, 0, 0.5, 1.1, 10])),
        max_size=6,
    ),
    end=st.integers(1, 39),
)
def test_appending_rows_changes_no_earlier_output(detector, flaws, end):
    prices = PRICES[:40].copy()
    for row, length, factor in flaws:
        prices.iloc[row : row + length] = prices.iloc[row] * factor
    for method in ("predict", "predict_proba", "score_samples", "anomalies"):
        whole, part = (pd.DataFrame(getattr(detector, method)(p)) for p in (prices, prices[:end]))
        assert_frame_equal(whole[whole.index < prices.index[end]], part, check_freq=False, atol=0)


@pytest.mark.parametrize("end", [311, 331, 341, 342, 343, 351, 363, 381, 382])
def test_flaws_are_handled_causally_with_features(with_volume, end):
    whole = with_volume.predict_proba(TABLE)
    assert_allclose(with_volume.predict_proba(TABLE[:end]), whole[:end], atol=1e-12)


def test_blocks_of_rows_change_nothing(detector, monkeypatch):
    expected = detector.predict_proba(PRICES)
    monkeypatch.setattr(filtering, "_BLOCK", 64)
    assert_allclose(detector.predict_proba(PRICES), expected, atol=1e-12)
    monkeypatch.setattr(fitting, "_BLOCK", 400)
    assert_allclose(RegimeDetector().fit(PRICES).predict_proba(PRICES), expected, atol=0.02)


def test_a_feature_takes_part(with_volume):
    assert (np.diff(with_volume.hmm_.emission_.means_[:, 1]) > 0.3).all()


@pytest.mark.parametrize(
    ("length", "factor"), [(5000, 0.5), (5000, 10), (1, 10), (1, 0.85), (1, -1)]
)
def test_a_split_or_bad_print_changes_few_labels(length, factor):
    clean = sp500.load()["Close"]
    prices = clean.copy()
    prices.iloc[1500 : 1500 + length] *= factor
    model = RegimeDetector().fit(prices)
    found = model.anomalies(prices)
    assert prices.index[1500] in {*found.index, *found["undoes"]}
    assert (model.predict(prices) != RegimeDetector().fit(clean).predict(clean)).mean() < 0.02


@pytest.mark.parametrize("n_regimes", [2, 3, 5])
@pytest.mark.parametrize("row", [30, 350, 420])
def test_a_crash_is_never_calm(n_regimes, row):
    moves = 0.012 * np.random.default_rng(row).standard_t(3, 600)
    moves[row] = np.log(0.79)
    prices = from_returns(moves)
    assert RegimeDetector(n_regimes).fit(prices).predict(prices).iloc[row + 1] in (
        "turbulent",
        "extreme",
    )


@pytest.mark.parametrize("first", [1999, 2003, 2009, 2012])
def test_one_bad_print_relabels_no_years(first):
    clean = nasdaq.load()["Adj Close"][str(first) : str(first + 3)]
    labels = RegimeDetector().fit(clean).predict(clean)
    for row in (150, 500, 850):
        prices = clean.copy()
        prices.iloc[row] *= 1.7
        assert (RegimeDetector().fit(prices).predict(prices) != labels).sum() <= 70  # One stay.


def test_a_crisis_after_a_quiet_fit_is_turbulent():
    prices = load_oil_prices()["2004":"2008"]
    model = RegimeDetector().fit(prices[:"2007"])
    assert (model.predict(prices)["2008-10":] == "turbulent").all()
    assert (model.regime_log_densities(np.array([-0.5, -0.1, 0.1])).argmax(axis=1) == 2).all()


def test_ranges_tell_close_regimes_apart():
    states = np.tile([0, 1], 8).repeat(80)
    table = bars(np.take([0.01, 0.016], states))
    right = [
        (RegimeDetector(2).fit(p).predict(p).cat.codes == states).mean()
        for p in (table, table["Close"])
    ]
    assert right[0] > right[1] + 0.1


def test_unchanged_prices_make_no_regime():
    prices, states = switching((0.01, 0.05), rounds=4)
    moves = np.diff(np.log(prices)) * (np.random.default_rng(2).random(800) > 0.3)
    prices = from_returns(moves)
    model = RegimeDetector("auto").fit(prices)
    assert_allclose(model.regimes_["volatility"], [0.135, 0.675], rtol=0.1)
    assert (model.predict(prices).cat.codes == states).mean() > 0.9
    assert RegimeDetector().fit(prices).regimes_["volatility"].min() > 0.1


@pytest.mark.parametrize("deviations", [(0.01,), (0.004, 0.012, 0.036)])
def test_the_number_of_regimes_is_chosen(deviations):
    prices, _ = switching(deviations, 200)
    assert len(RegimeDetector("auto").fit(prices).regimes_) == len(deviations)


@pytest.mark.parametrize(("data", "goal"), [(sp500, -1.375), (nasdaq, -1.5)])
def test_index_labels_are_steady_and_timely(data, goal):
    walked = RegimeDetector().walk_forward(data.load()["Adj Close"], "2007", "year")
    assert walked["log_density"].mean() - np.log(100) > goal
    assert 0.5 <= np.count_nonzero(np.diff(walked["regime"].cat.codes)) / 12 <= 4
    assert (walked["regime"]["2008-10"] == "turbulent").all()


def test_a_walk_uses_only_earlier_fits_and_never_revises():
    walked = RegimeDetector().walk_forward(PRICES, start=300, every=150)
    assert (walked["fitted_until"] < walked.index).all()
    by_hand = RegimeDetector().fit(PRICES[:450]).predict_proba(PRICES)[450:600]
    assert_allclose(walked.loc[by_hand.index, by_hand.columns], by_hand)
    assert (walked["regime"].cat.codes == STATES[300:]).mean() > 0.85
    part, whole = (RegimeDetector("auto").walk_forward(p) for p in (PRICES[:330], PRICES[:400]))
    assert_frame_equal(part, whole[: len(part)])


def test_outputs_say_what_they_have_seen():
    model = RegimeDetector().fit(PRICES[:400])
    assert model.predict(PRICES).attrs == {"in_sample": True, "hindsight": False}
    assert model.predict(PRICES[400:]).attrs == {"in_sample": False, "hindsight": False}
    assert model.predict_hindsight(PRICES).attrs["hindsight"]
    assert model.in_sample(PRICES.index).sum() == 400


def test_a_label_holds_until_it_is_unlikely():
    chances = np.array(
        [[0.4, 0.6, 0], [0.8, 0.2, 0], [0.2, 0.8, 0], [0.05, 0.45, 0.5], [0.5, 0.3, 0.2]]
    )
    assert steady_labels(chances, 0.9, 20, 0).tolist() == [1, 0, 0, 2, 2]
    assert steady_labels(chances, 0, 20, 0).tolist() == [1, 0, 1, 2, 0]
    lingering = np.array([[0.9, 0.1]] + 4 * [[0.4, 0.6]])
    assert steady_labels(lingering, 0.9, 3, 0).tolist() == [0, 0, 0, 1, 1]


def test_the_first_labels_neither_flicker_nor_wait():
    chances = np.array([[0.45, 0.55], [0.55, 0.45], [0.45, 0.55], [0.8, 0.2], [0.2, 0.8]])
    assert steady_labels(chances, 0.9, 20, 63).tolist() == [1, 1, 1, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_labels_in_pieces_are_those_of_one_run(seed):
    chances = np.random.default_rng(seed).dirichlet([2, 2, 2], 200)
    rule, held, found = LabelRule(0.9, 3, 5), Held(), []
    for piece in np.array_split(chances, 90):
        labels, held = rule.labels(piece, held)
        found += labels.tolist()
    assert found == rule.labels(chances, Held())[0].tolist()


def test_only_a_fall_in_volatility_waits():
    chances = np.eye(3)[[1, 0, 1, 2, 0, 0, 0, 1]]
    assert steady_labels(chances, 0.9, 20, 3).tolist() == [1, 0, 1, 2, 2, 2, 0, 1]


@pytest.mark.parametrize("data", [sp500, nasdaq])
@pytest.mark.parametrize("years", [4, 6, 8])
def test_labels_are_steady_on_any_window(data, years):
    index = data.load()["Adj Close"]
    for first in range(1999, 2020 - years):
        prices = index[str(first) : str(first + years - 1)]
        labels = RegimeDetector().fit(prices).predict(prices)
        assert 0.5 <= np.count_nonzero(np.diff(labels.cat.codes)) / years <= 4, first


@pytest.mark.parametrize("row", [100, 500, 900])
@pytest.mark.parametrize(("length", "factor"), [(1000, 1 / 2), (1000, 1 / 3), (1, 10), (1, 0.01)])
def test_a_round_jump_changes_no_label_of_a_short_series(row, length, factor):
    clean = sp500.load()["Close"]["2012":"2015"]
    prices = clean.copy()
    prices.iloc[row : row + length] *= factor
    assert_series_equal(*(RegimeDetector().fit(p).predict(p) for p in (prices, clean)))


def test_it_works_in_a_grid_search_and_through_joblib(tmp_path):
    prices, _ = switching((0.004, 0.03), rounds=3)
    search = GridSearchCV(RegimeDetector(), {"n_regimes": [1, 2]}, cv=TimeSeriesSplit(2))
    assert search.fit(prices).best_params_ == {"n_regimes": 2}
    joblib.dump(search, tmp_path / "search")
    assert_series_equal(joblib.load(tmp_path / "search").predict(prices), search.predict(prices))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: RegimeDetector().fit(PRICES[:50]), "at least 90 price changes.* 49 "),
        (lambda: RegimeDetector().fit(PRICES * 0 + 1), "have 0 that"),
        (lambda: RegimeDetector(0).fit(PRICES), "from 1 to 20"),
        (lambda: RegimeDetector(emission="t").fit(PRICES), "student"),
        (lambda: RegimeDetector(features=["x"]).fit(PRICES), "'x' is not among"),
        (lambda: RegimeDetector(features=["x"]).fit(TABLE.assign(x=1)), "never changes"),
        (lambda: RegimeDetector().walk_forward(PRICES[:200]), "over 250"),
        (lambda: RegimeDetector().walk_forward(PRICES, "2030"), "between 2015-01-01 and"),
        (lambda: RegimeDetector().walk_forward(PRICES, "soon"), "must be a date"),
        (lambda: RegimeDetector().walk_forward(PRICES, every="often"), "quarter"),
    ],
)
def test_bad_input_is_explained(act, message):
    with pytest.raises(ValueError, match=message):
        act()


def test_it_must_be_fitted():
    with pytest.raises(NotFittedError):
        RegimeDetector().predict(PRICES)
