import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from hmmkit import HMM, HMMTagger, select_n_states
from hmmkit.chains import Markov
from hmmkit.emissions import Categorical, Gaussian, StudentT
from hmmkit.learning import progress
from tests import planted

SOURCE = planted.model(Gaussian.from_params([0, 3, 7], [1, 1, 2]))
X, STATES = planted.sequences(SOURCE, [80, 120, 40, 100, 60, 90])


def chain_of(kind, n, rng):
    if kind == "cyclic":
        return 0.9 * np.roll(np.eye(n), 1, axis=1) + 0.1 / n
    return planted.sticky(n, 0.95) if kind == "persistent" else rng.dirichlet(np.full(n, 0.5), n)


@pytest.mark.parametrize("kind", ["persistent", "cyclic", "unstructured"])
@pytest.mark.parametrize("family", ["means", "variances", "symbols"])
def test_default_fit_matches_em_from_the_truth(kind, family, rng):
    emission = {
        "means": Gaussian.from_params(
            rng.normal(size=(5, 2)) * [3e-3, 3e3], [[1e-6, 1e6]] * 5, "diag"
        ),
        "variances": Gaussian.from_params([0, 0, 0], [1, 9, 81]),
        "symbols": Categorical.from_params(rng.dirichlet(np.full(10, 0.4), 3)),
    }[family]
    n = emission.n_states()
    truth = HMM.from_params(np.full(n, 1 / n), chain_of(kind, n, rng), emission)
    data = truth.sample(2000, 1)[0]
    model = HMM(
        Categorical() if family == "symbols" else Gaussian(emission.covariance_type),
        n,
        random_state=0,
    )
    assert model.fit(data).log_likelihood(data) > truth.fit(data).log_likelihood(data) - 2
    assert model.converged_
    assert (np.diff(model.history_) >= 0).all()


def test_a_large_vocabulary_is_searched_on_enough_data(rng):
    truth = planted.model(Categorical.from_params(rng.dirichlet(np.ones(3000), 3)))
    data = truth.sample(200_000, 1)[0]
    model = HMM(Categorical(), 3, random_state=0).fit(data)
    assert model.log_likelihood(data) > truth.fit(data).log_likelihood(data) - 5


def test_a_rare_state_in_long_data_is_found(rng):
    x = 4.0 * planted.blocks(3000, 50) + rng.normal(size=150_000)
    x[71_300:71_340] += 30
    assert_allclose(
        HMM(Gaussian(), 3, random_state=0).fit(x).emission_.means_.ravel(), [0, 4, 30], atol=0.5
    )


def test_history_is_the_log_likelihood_and_acceleration_shortens_it():
    data = planted.two_levels(1).sample(3000, 0)[0]
    quick = planted.two_levels(0.3, stay=0.6).set_params(start="estimated").fit(data)
    assert quick.history_[-1] == pytest.approx(quick.log_likelihood(data), abs=1e-5)
    plain = clone(quick).set_params(tol=0, max_iter=2 * quick.n_iter_).fit(data)
    assert (plain.n_iter_, plain.converged_) == (2 * quick.n_iter_, False)
    assert plain.history_[-1] < quick.history_[-1]


@pytest.mark.parametrize("max_iter", range(1, 7))
def test_running_out_of_passes_warns(max_iter):
    with pytest.warns(ConvergenceWarning):
        model = planted.two_levels(0.1).set_params(max_iter=max_iter).fit(X)
    assert (model.n_iter_, model.converged_) == (max_iter, False)


@pytest.mark.parametrize("terminal", [True, False])
def test_long_fits_show_progress_only_on_a_terminal(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr("sys.stderr", screen)
    HMM(Gaussian()).fit(X)
    assert ("passes" in screen.getvalue()) == terminal


@pytest.mark.parametrize("supervised", [False, True])
def test_a_weight_repeats_a_sequence(supervised):
    model = HMMTagger(Gaussian()) if supervised else clone(SOURCE).set_params(max_iter=4, tol=0)
    picks = [0, 0, 0, 2, 3, 3, 4, 5]
    repeated = clone(model).fit([X[i] for i in picks], [STATES[i] for i in picks])
    model.fit(X, STATES, sequence_weight=np.bincount(picks))
    assert_allclose(model.transmat_, repeated.transmat_, atol=1e-9)
    assert_allclose(model.startprob_, repeated.startprob_, atol=1e-9)
    assert_allclose(model.emission_.covariances_, repeated.emission_.covariances_)


def test_tagger_counts_and_priors():
    tagger = HMMTagger(Categorical(pseudocount=1), chain=Markov(pseudocount=1, stickiness=2))
    tagger.fit([list("aab"), list("bb")], [list("xxy"), list("yx")])
    assert tagger.classes_.tolist() == ["x", "y"]
    assert_allclose(tagger.transmat_, [[4 / 6, 2 / 6], [2 / 5, 3 / 5]])
    assert_allclose(tagger.emission_.probs_, [[3 / 5, 2 / 5], [1 / 4, 3 / 4]])
    assert_allclose(tagger.startprob_, np.array([1 + 3 / 5, 1 + 2 / 5]) / 3)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_few_labels_name_the_states(gap, rng):
    data, states = SOURCE.sample(3000, 1)
    names = np.array([5, 2, 9])[states]
    y = [
        name if keep else gap
        for name, keep in zip(names.tolist(), rng.random(3000) < 0.005, strict=True)
    ]
    tagger = HMMTagger(Gaussian(), random_state=0).fit(data, y)
    assert tagger.classes_.tolist() == [2, 5, 9]
    assert tagger.score(data, names) > (SOURCE.predict(data) == states).mean() - 0.01
    assert_allclose(tagger.emission_.means_.ravel(), [3, 0, 7], atol=0.15)


def test_left_to_right():
    means = [5.0, 0, 9, 2]
    rng = np.random.default_rng(0)
    paths = [np.repeat(range(4), rng.integers(3, 15, 4)) for _ in range(20)]
    data = [np.take(means, path) + rng.normal(size=len(path)) for path in paths]
    model = HMM(Gaussian(), 4, chain=Markov("left-to-right", last=3), random_state=0).fit(data)
    assert_allclose(model.emission_.means_.ravel(), means, atol=0.3)
    assert_array_equal(model.transmat_ > 0, np.eye(4) + np.eye(4, k=1))
    assert model.startprob_.tolist() == [1, 0, 0, 0]
    assert model.n_parameters() == 3 + 8
    assert model.predict([5.0] * 5).tolist() == [0, 0, 1, 2, 3]
    assert model.filter([5.0] * 5).argmax(axis=1).tolist() == [0] * 5
    assert model.score([5.0] * 3) == -np.inf


def test_allowed_moves_by_name():
    chain = Markov([("a", "a"), ("a", "b"), ("b", "a")], first="a")
    model = HMM(Gaussian(), states=["a", "b"], chain=chain, random_state=0).fit(X)
    assert (model.transmat_[1].tolist(), model.startprob_.tolist()) == ([1, 0], [1, 0])


def test_labels_that_break_a_constraint_are_placed():
    with pytest.raises(ValueError, match="position 2"):
        HMMTagger(Gaussian(), chain=Markov("left-to-right")).fit([0.0, 1, 2], [0, 1, 0])


@pytest.mark.parametrize("n", [3, 60])
def test_sparse_transitions_learn_as_dense_ones_do(n):
    band = 0.6 * np.eye(n) + 0.4 * np.roll(np.eye(n), 1, axis=1)
    emission = Gaussian.from_params(np.arange(n), np.ones(n))
    dense, thin = (
        HMM.from_params(np.full(n, 1 / n), form(band), emission).set_params(
            max_iter=3, tol=0, fixed={"transmat": [1]}
        )
        for form in (np.array, sparse.csr_matrix)
    )
    data = dense.sample(1000, 0)[0]
    assert_allclose(thin.fit(data).transmat_.toarray(), dense.fit(data).transmat_)
    assert_allclose(thin.stationary_, dense.stationary_, atol=1e-9)
    assert thin.n_parameters() == dense.n_parameters() == 4 * n - 2


@pytest.mark.parametrize(
    "emission",
    [Gaussian.from_params([1, 5], [1, 1]), StudentT.from_params([1, 5], [1, 1], 400)],
    ids=["normal", "t"],
)
def test_a_fixed_mean_widens_its_variance(emission):
    data = planted.two_levels(30).sample(2000, 0)[0]
    model = planted.model(emission, states=["a", "b"]).set_params(
        fixed={"means": "a", "transmat": True}
    )
    learned = model.fit(data).emission_
    assert learned.means_[0] == 1
    assert_allclose(learned.means_[1], 30, atol=0.1)
    assert_allclose(learned.covariances_[0], np.mean((data[data < 15] - 1) ** 2), rtol=0.02)
    assert_array_equal(model.transmat_, planted.sticky(2))
    assert model.n_parameters() == 1 + 3 + 2 * isinstance(emission, StudentT)


@pytest.mark.parametrize(
    "emission",
    [
        Gaussian("tied", covariances_init=[[1]]),
        Gaussian(covariances_init=[2, 2]),
        StudentT(dofs_init=[5, 50]),
    ],
    ids=repr,
)
def test_values_that_do_not_place_the_states_leave_the_search_on(emission):
    data = planted.two_levels(5).sample(400, 0)[0]
    assert_allclose(
        HMM(emission, random_state=0).fit(data).emission_.means_.ravel(), [0, 5], atol=0.3
    )


def test_zeros_stay_zero_through_restarts():
    model = planted.model(Categorical.from_params([[0.5, 0.5, 0], [0.2, 0.2, 0.6]]))
    assert (
        model.set_params(n_init=6, random_state=0).fit([0, 1, 2] * 30).emission_.probs_[0, 2] == 0
    )


def test_what_was_fixed_does_not_outlive_its_setting():
    model = clone(SOURCE).set_params(fixed=["means", "transmat"]).fit(X)
    assert HMM.from_params(model.startprob_, model.transmat_, model.emission_).n_parameters() == 14
    assert model.set_params(fixed=None).partial_fit(X).emission_.means_[0, 0] != 0


def test_online_em_remembers_a_full_fit():
    model = HMM(Categorical(), 1).fit(list("ab" * 5000)).partial_fit(list("a" * 10))
    assert model.emission_.probs_[0, 1] == pytest.approx(0.5, abs=0.01)


def test_one_very_long_left_to_right_sequence(rng):
    x = np.repeat([3.0, 0, 6], [30_000, 50_000, 20_000]) + rng.normal(size=100_000)
    model = HMM(Gaussian(), 3, chain=Markov("left-to-right"), random_state=0).fit(x)
    assert_allclose(model.emission_.means_.ravel(), [3, 0, 6], atol=0.03)


def test_warm_start_continues():
    settings = {"tol": 0, "start": "estimated"}
    stepwise = clone(SOURCE).set_params(max_iter=2, warm_start=True, **settings).fit(X).fit(X)
    assert_allclose(
        stepwise.history_, clone(SOURCE).set_params(max_iter=4, **settings).fit(X).history_[2:]
    )


@pytest.mark.parametrize(
    "change",
    [
        {"emission__covariance_type": "tied"},
        {"chain__stickiness": 3},
        {"chain__allowed": [(0, 0), (0, 1), (1, 1)]},
    ],
)
def test_warm_start_refuses_another_form(change):
    model = HMM(Gaussian(), warm_start=True).fit(X)
    with pytest.raises(ValueError, match="warm start cannot change"):
        model.set_params(**change).fit(X)


def test_align_follows_an_earlier_model():
    earlier = planted.model(Gaussian.from_params([7, 0, 3], [2, 1, 1]), states=["x", "y", "z"])
    refit = HMM(Gaussian(), 3, random_state=0).fit(X)
    before = refit.score(X)
    assert_allclose(refit.align(earlier, X).emission_.means_.ravel(), [7, 0, 3], atol=0.3)
    assert refit.states_.tolist() == ["x", "y", "z"]
    assert refit.score(X) == pytest.approx(before)


@pytest.mark.parametrize("criterion", ["bic", "held_out"])
@pytest.mark.parametrize("data", [X, np.vstack(X)], ids=["many", "one"])
def test_the_number_of_states_is_chosen(criterion, data):
    best, table = select_n_states(HMM(Gaussian(), random_state=0), data, range(1, 5), criterion)
    assert best.n_states == 3
    assert table["n_parameters"].tolist() == [2, 7, 14, 23]


@pytest.mark.parametrize(
    "emission",
    [
        Gaussian.from_params([0, 2, 4], [1, 1, 2]),
        StudentT.from_params([0, 2, 4], [1, 1, 2], 4),
        Categorical.from_params(np.random.default_rng(0).dirichlet(np.full(30, 0.5), 3)),
    ],
    ids=["normal", "t", "symbols"],
)
def test_online_em_nears_the_batch_fit(emission):
    data, _ = planted.sequences(planted.model(emission), [100] * 200)
    online, whole = (HMM(type(emission)(), 3, random_state=0) for _ in range(2))
    for begin in range(0, 200, 5):
        online.partial_fit(data[begin : begin + 5])
    assert online.score(data) > whole.fit(data).score(data) - 0.005


def test_online_em_learns_new_symbols():
    model = HMM(Categorical(), 1).partial_fit(list("abab")).partial_fit(list("cccc"))
    assert model.emission_.symbols_.tolist() == ["a", "b", "c"]
    assert model.emission_.probs_[0, 2] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_states": 0}, "n_states must be"),
        ({"n_init": 1.5}, "n_init must be"),
        ({"start": "first"}, "start must be"),
        ({"states": ["a", "b", "c"]}, "3 names, but n_states is 2"),
        ({"states": ["a", "a"]}, "different"),
        ({"transmat_init": [[0.5, 0.5], [0.5, 0.4]]}, "Row 1 of transmat must sum to 1"),
        ({"startprob_init": [1.5, -0.5]}, "negative"),
        ({"transmat_init": np.eye(3)}, "shape"),
        ({"fixed": ["mean"]}, "the parameters are"),
        ({"fixed": ["means"]}, "give its values"),
        ({"chain": Markov(first="z")}, "first must list"),
        ({"emission": Gaussian("round")}, "covariance_type must be"),
        ({"emission": Gaussian(means_init=[1, 2, 3])}, "shape"),
        ({"emission": Gaussian(covariances_init=[1, -1])}, "positive definite"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        HMM(Gaussian()).set_params(**settings).fit(X)
