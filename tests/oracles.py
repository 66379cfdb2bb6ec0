"""Slow, obvious ways to get the right answers."""

from itertools import product
from types import SimpleNamespace

import numpy as np


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, dtype=float))


def _per_step(transitions, n_steps):
    logs = log(transitions.toarray() if hasattr(transitions, "toarray") else transitions)
    return np.broadcast_to(logs, (n_steps, *logs.shape[-2:]))


def enumerate_paths(start, transitions, loglik):
    """Every path of one sequence, with its joint log-probability."""
    n_steps, n = loglik.shape
    paths = np.array(list(product(range(n), repeat=n_steps)))
    steps = np.arange(n_steps)
    moves = _per_step(transitions, n_steps)[steps[1:], paths[:, :-1], paths[:, 1:]]
    return paths, log(start)[paths[:, 0]] + moves.sum(axis=1) + loglik[steps, paths].sum(axis=1)


def textbook(start, transitions, loglik):
    """The recursions of one sequence in log space and extended precision."""
    n_steps, _ = loglik.shape
    logs, loglik = _per_step(transitions, n_steps), loglik.astype(np.longdouble)
    alpha, beta, delta = np.zeros((3, *loglik.shape), np.longdouble)
    alpha[0] = delta[0] = log(start) + loglik[0]
    for t in range(1, n_steps):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1][:, None] + logs[t]) + loglik[t]
        delta[t] = np.max(delta[t - 1][:, None] + logs[t], axis=0) + loglik[t]
        beta[-t - 1] = np.logaddexp.reduce(logs[-t] + loglik[-t] + beta[-t], axis=1)
    so_far = np.logaddexp.reduce(alpha, axis=1)
    pairs = alpha[:-1, :, None] + logs[1:] + (loglik + beta)[1:, None, :]
    results = {
        "alpha": alpha,
        "beta": beta,
        "total": so_far[-1],
        "steps": np.diff(so_far, prepend=0),
        "filtered": np.exp(alpha - so_far[:, None]),
        "gamma": np.exp(alpha + beta - so_far[-1]),
        "xi": np.exp(pairs - so_far[-1]),
        "best": delta[-1].max(),
    }
    return SimpleNamespace(**{name: value.astype(float) for name, value in results.items()})
