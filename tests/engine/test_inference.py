import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import norm

from hmmkit import engine
from hmmkit.engine import schedule
from tests.oracles import enumerate_paths, textbook

STICKY = np.array([[0.95, 0.05], [0.05, 0.95]])


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-9)


def random_rows(rng, shape, zeros=0.0):
    rows = rng.random(shape) * (rng.random(shape) >= zeros)
    rows[..., 0] += rows.sum(axis=-1) == 0
    return rows / rows.sum(axis=-1, keepdims=True)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    n=st.integers(1, 4),
    n_steps=st.integers(1, 6),
    zeros=st.sampled_from([0, 0.4]),
    spread=st.sampled_from([1, 1000]),
    varying=st.booleans(),
)
def test_agrees_with_enumeration(seed, n, n_steps, zeros, spread, varying):
    rng = np.random.default_rng(seed)
    loglik = spread * rng.normal(size=(n_steps, n))
    loglik[rng.random(loglik.shape) < zeros / 3] = -np.inf
    shape = (n_steps, n, n) if varying else (n, n)
    inputs = random_rows(rng, n, zeros), random_rows(rng, shape, zeros), loglik
    paths, scores = enumerate_paths(*inputs)
    close(engine.path_log_probability(*inputs, paths[-1]), [scores[-1]])
    if scores.max() == -np.inf:
        assert engine.log_likelihood(*inputs) == [-np.inf]
        assert not np.isnan(engine.forward(*inputs)).any()
        assert engine.step_log_likelihood(*inputs)[-1] == -np.inf
        for decode in engine.viterbi, engine.posteriors, engine.filtered:
            with pytest.raises(engine.ImpossibleSequenceError):
                decode(*inputs)
        return

    close(engine.log_likelihood(*inputs), [logsumexp(scores)])
    weights, visits = np.exp(scores - logsumexp(scores)), np.eye(n)[paths]
    gamma = np.einsum("p,ptk->tk", weights, visits)
    close(engine.posteriors(*inputs), gamma)
    xi = np.einsum("p,pti,ptj->tij", weights, visits[:, :-1], visits[:, 1:])
    close(engine.pair_posteriors(*inputs), xi)
    close(engine.expected_counts(*inputs).moves, xi.sum(axis=0))
    score, path = engine.viterbi(*inputs)
    close(score, [scores.max()])
    assert_array_equal(path, paths[scores.argmax()])

    order = np.argsort(-scores)[: min(7, np.isfinite(scores).sum())]
    best_scores, best_paths = engine.n_best(*inputs, 7)
    close(best_scores, scores[order])
    assert_array_equal(best_paths, paths[order])

    gains = gamma[np.arange(n_steps), paths].sum(axis=1)
    path = engine.posterior_path(*inputs)
    assert engine.path_log_probability(*inputs, path) > -np.inf
    close(gamma[np.arange(n_steps), path].sum(), gains[scores > -np.inf].max())


def dense(moves, n_steps):
    moves = moves.toarray() if sparse.issparse(moves) else moves
    return np.broadcast_to(moves, (n_steps, *moves.shape[-2:]))


@pytest.mark.parametrize("n", [2, 5, 40])
@pytest.mark.parametrize("zeros", [0, 0.4])
def test_runs_of_transitions_equal_a_matrix_for_each_step(n, zeros, rng):
    bounds, offsets = np.array([0, 1, 2, 30, 31, 70, 100]), np.array([0, 30, 50, 51, 100])
    runs = engine.Runs(random_rows(rng, (6, n, n), zeros), bounds)
    start, loglik = random_rows(rng, n), rng.normal(size=(100, n))
    compact, full = ((start, moves, loglik, offsets) for moves in (runs, runs.per_step()))
    for question in engine.log_likelihood, engine.posteriors, engine.predicted:
        close(question(*compact), question(*full))
    assert_array_equal(engine.viterbi(*compact)[1], engine.viterbi(*full)[1])
    pairs = engine.pair_posteriors(*full)
    close(engine.pair_posteriors(*compact), pairs)

    def by_run(steps, states, moves):
        numbers = bounds.searchsorted(moves.bounds[:-1], "right") - 1
        return np.tensordot(np.eye(6)[numbers], moves.values, (0, 0))

    counts = engine.expected_counts(*compact, collect=by_run)
    close(counts.collected, np.add.reduceat(np.r_[0 * pairs[:1], pairs], bounds[:-1]))


def chain(kind, n, n_steps, rng):
    if kind == "varying":
        return random_rows(rng, (n_steps, n, n))
    if kind == "barely mixing":
        return np.eye(n) * (1 - n * 1e-12) + 1e-12
    if kind in ("banded", "sparse"):
        band = np.triu(np.tril(rng.random((n, n)) + 0.1, 1))
        band /= band.sum(axis=1, keepdims=True)
        return sparse.csr_array(band) if kind == "sparse" else band
    return random_rows(rng, (n, n), zeros=0.5 if kind == "holes" else 0)


@pytest.mark.parametrize("n", [2, 3, 7, 13, 20, 41, 67])
@pytest.mark.parametrize("kind", ["dense", "holes", "banded", "sparse", "varying", "barely mixing"])
@pytest.mark.parametrize("cut", [False, True], ids=["whole", "in pieces"])
def test_every_kernel_agrees_with_the_textbook(n, kind, cut, monkeypatch):
    if cut:
        monkeypatch.setattr(schedule, "MARGIN", 4)
        monkeypatch.setattr("hmmkit.engine.stretches.margin", lambda *_: 15)
        monkeypatch.setattr(schedule, "_LEAST_WORK", 0)
        monkeypatch.setattr(schedule, "_CACHED_VALUES", 64)
        monkeypatch.setattr(schedule, "_DENSE_STEPS", 1)
        monkeypatch.setattr(schedule, "_SPARSE_STEPS", 1)
    rng = np.random.default_rng(n)
    offsets = np.cumsum([0, 5, 0, 1, 190, 9, 9, 2, 3, 0])
    loglik = rng.normal(size=(offsets[-1], n)) * (0.1 if kind == "barely mixing" else 4)
    loglik[100] *= 500
    start, moves = random_rows(rng, n, 0.3), chain(kind, n, offsets[-1], rng)
    inputs = start, moves, loglik, offsets
    parts = [slice(a, b) for a, b in pairwise(offsets) if b > a]
    truths = [textbook(start, moves[p] if kind == "varying" else moves, loglik[p]) for p in parts]
    filled = np.diff(offsets) > 0

    def expected(name):
        return np.concatenate([np.atleast_1d(getattr(truth, name)) for truth in truths])

    totals = engine.log_likelihood(*inputs)
    close(totals[filled], expected("total"))
    assert (totals[~filled] == 0).all()
    close(engine.step_log_likelihood(*inputs), expected("steps"))
    close(engine.filtered(*inputs), expected("filtered"))
    close(engine.posteriors(*inputs), expected("gamma"))
    ahead = np.einsum("ti,tij->tj", np.roll(expected("filtered"), 1, 0), dense(moves, len(loglik)))
    ahead[offsets[:-1][filled]] = start
    close(engine.predicted(*inputs), ahead)
    close(engine.forward(*inputs), expected("alpha"))
    close(engine.backward(*inputs[1:]), expected("beta"))
    counts = engine.expected_counts(*inputs, collect=lambda steps, gamma, _: gamma.sum(axis=0))
    close(counts.moves.toarray() if kind == "sparse" else counts.moves, expected("xi").sum(axis=0))
    close(counts.first, sum(truth.gamma[0] for truth in truths))
    close(counts.collected, expected("gamma").sum(axis=0))
    close(counts.log_likelihood, totals)
    weights = rng.random(len(filled)) * 3
    weighted = engine.expected_counts(*inputs, weights=weights).moves
    close(
        weighted + np.zeros((n, n)),
        sum(w * truth.xi.sum(axis=0) for w, truth in zip(weights[filled], truths, strict=True)),
    )
    scores, path = engine.viterbi(*inputs)
    close(scores[filled], expected("best"))
    close(engine.path_log_probability(start, moves, loglik, path, offsets), scores)


def test_a_state_that_underflows_can_come_back():
    x = np.r_[np.zeros(5), np.full(40, 10.0), np.zeros(200)]
    inputs = [1, 0], [[0.9, 0.1], [0, 1]], norm.logpdf(x[:, None], [0, 10])
    close(engine.log_likelihood(*inputs), [-2250.8479064557])
    close(engine.posteriors(*inputs)[:, 0], 1)


def test_far_outlier():
    loglik = norm.logpdf(np.c_[[0, 0, 50, 2, 2]], [0, 2])
    close(engine.log_likelihood([0.5, 0.5], STICKY, loglik), [-1160.0299441578])


def test_ten_million_steps():
    # The likelihood of a repeated pattern is a power of the pattern's transfer matrix.
    pattern = np.array([[0.2, 0.7], [0.9, 0.1], [0.5, 0.4], [0.3, 0.6]])
    transfer = np.linalg.multi_dot([np.diag(row) @ STICKY for row in pattern])
    values, vectors = np.linalg.eig(transfer)
    k, repeats = values.argmax(), 2_500_000
    weight = (vectors[:, k].mean() * np.linalg.inv(vectors)[k].sum()).real
    loglik = engine.Lazy(
        (4 * repeats, 2), lambda s: np.log(pattern)[np.arange(s.start, s.stop) % 4]
    )
    total = engine.log_likelihood([0.5, 0.5], STICKY, loglik)
    assert_allclose(total, repeats * np.log(values[k]) + np.log(weight), rtol=1e-12)


@pytest.mark.parametrize("position", [0, 3, 150_000])
@pytest.mark.parametrize("decode", [engine.viterbi, engine.posteriors, engine.filtered])
def test_impossible_sequence_gives_its_position(position, decode):
    loglik = np.zeros((200_002, 2))
    loglik[2 + position] = -np.inf
    inputs = [0.5, 0.5], STICKY, loglik, [0, 2, 2, 200_002]
    close(engine.log_likelihood(*inputs), [0, 0, -np.inf])
    assert np.isinf(engine.step_log_likelihood(*inputs)).sum() == 200_000 - position
    with pytest.raises(ValueError, match=f"sequence 2: .* position {position} "):
        decode(*inputs)


@pytest.mark.parametrize("n", [3, 40])
@pytest.mark.parametrize("fault", [np.nan, np.inf])
@pytest.mark.parametrize("call", [engine.viterbi, engine.posteriors, engine.log_likelihood])
def test_faulty_scores_are_refused(n, fault, call):
    loglik = np.zeros((5, n))
    loglik[2, 1] = fault
    with pytest.raises(ValueError, match=r"NaN or \+inf"):
        call(np.ones(n), np.ones((n, n)), loglik)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (([1, 0], STICKY, np.zeros((3, 3))), "loglik has the shape"),
        (([1], STICKY, np.zeros((3, 2))), "startprob has the shape"),
        (([1, 0], np.ones((2, 3)), np.zeros((3, 2))), "Transitions have the shape"),
        (([1, 0], np.ones((2, 2, 2)), np.zeros((3, 2))), "one matrix for each"),
        (([1, 0], -STICKY, np.zeros((3, 2))), "negative"),
        (([1, 0], STICKY, np.zeros((3, 2)), [0, 2]), "offsets"),
        (([1, 0], STICKY, np.zeros((3, 2)), [0, 4, 3]), "offsets"),
    ],
)
def test_bad_inputs_are_named(inputs, message):
    with pytest.raises(ValueError, match=message):
        engine.viterbi(*inputs)


def test_scores_need_not_be_probabilities():
    rng = np.random.default_rng(0)
    scores, loglik = 400 * rng.normal(size=(3, 3)), rng.normal(size=(6, 3))
    paths, base = enumerate_paths(np.ones(3), np.ones((3, 3)), loglik)
    totals = base + scores[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    inputs = np.ones(3), engine.Transitions(scores, log=True), loglik
    close(engine.log_likelihood(*inputs), [logsumexp(totals)])
    close(engine.viterbi(*inputs)[0], [totals.max()])


def test_decodes_a_band_of_20000_states():
    n = 20_000
    band = sparse.diags_array([0.5, 0.3, 0.2], offsets=[0, 1, 2], shape=(n, n))
    truth = np.cumsum(np.random.default_rng(0).integers(0, 3, 700))
    loglik = engine.Lazy((700, n), lambda steps: -5.0 * (truth[steps, None] != np.arange(n)))
    assert_array_equal(engine.viterbi(np.full(n, 1 / n), band, loglik)[1], truth)


def test_posterior_samples_follow_the_posterior():
    rng = np.random.default_rng(0)
    inputs = random_rows(rng, 3), random_rows(rng, (3, 3), 0.3), rng.normal(size=(3, 3))
    _, scores = enumerate_paths(*inputs)
    draws = engine.sample_posterior(*inputs, 100_000, rng)
    shares = np.bincount(draws @ [9, 3, 1], minlength=27) / len(draws)
    assert_allclose(shares, np.exp(scores - logsumexp(scores)), atol=0.005)
    assert not shares[scores == -np.inf].any()


def test_sampled_moves_follow_the_matrix():
    rng = np.random.default_rng(0)
    matrix = np.array([[0.5, 0.5, 0], [0, 0.2, 0.8], [0.9, 0, 0.1]])
    path = engine.sample_states([0, 1, 0], matrix, 100_000, rng)
    counts = np.bincount(path[:-1] * 3 + path[1:]).reshape(3, 3)
    assert path[0] == 1
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), matrix, rtol=0.05)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("matrix", "start", "expected"),
    [
        ([[0.1, 0.6, 0.3], [0.7, 0.1, 0.2], [0.4, 0.4, 0.2]], None, np.array([64, 60, 39]) / 163),
        ([[0.0, 1], [1, 0]], [1, 0], [0.5, 0.5]),
        ([[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [1, 0, 0], [0, 0.25, 0.75]),
    ],
)
def test_stationary(form, matrix, start, expected):
    close(engine.stationary(form(matrix), start), expected)


def test_stationary_with_very_rare_moves():
    close(engine.stationary([[1, 1e-30], [3e-30, 1]]), [0.75, 0.25])


def test_imports_without_scikit_learn_or_pandas():
    code = "import sys, hmmkit.engine; print({'sklearn', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("copies", [1, 205])
def test_weights_near_the_limits_of_scaled_arithmetic(copies):
    rng = np.random.default_rng(0)
    for _ in range(1500 if copies == 1 else 300):
        moves = 10.0 ** -(rng.uniform(90, 200, (3, 3)) * (rng.random((3, 3)) < 0.6))
        loglik = -rng.uniform(300, 800, (5, 3)) * (rng.random((5, 3)) < 0.6)
        total = logsumexp(enumerate_paths(np.ones(3), moves, loglik)[1])
        inputs = np.ones(3), moves, np.tile(loglik, (copies, 1)), 5 * np.arange(copies + 1)
        close(engine.log_likelihood(*inputs), total)
