"""Data with known states."""

import numpy as np

from hmmkit import HMM
from hmmkit.emissions import Gaussian


def sticky(n, stay=0.9):
    return np.eye(n) * stay + (1 - np.eye(n)) * (1 - stay) / (n - 1)


def model(emission, stay=0.9, states=None):
    n = emission.n_states()
    return HMM.from_params(np.full(n, 1 / n), sticky(n, stay), emission, states)


def two_levels(gap=4.0, **settings):
    return model(Gaussian.from_params([0, gap], [1, 1]), **settings)


def sequences(source, lengths, seed=0):
    drawn = [source.sample(n, random_state=seed * 10_000 + i) for i, n in enumerate(lengths)]
    return [X for X, _ in drawn], [states for _, states in drawn]


def blocks(count, length, n_states=2):
    return np.repeat(np.arange(count) % n_states, length)
