"""Plugins as users write them. Saved files name this module."""

import numpy as np

from hmmkit import Parameter
from hmmkit.emissions import Emission


class Waits(Emission):
    def initialize(self, X, n_states, rng):
        self.means_ = np.nanmean(X) * rng.uniform(0.5, 2, n_states)

    def log_likelihood(self, X):
        return np.nan_to_num(-X / self.means_ - np.log(self.means_))

    def statistics(self, X, weights):
        return {"n": ~np.isnan(X[:, 0]) @ weights, "sum": np.nan_to_num(X[:, 0]) @ weights}

    def update(self, stats):
        self.means_ = stats["sum"] / stats["n"]


class Laplace(Emission):
    learns = (Parameter("centres", ("state",), "real"), Parameter("widths", ("state",), "positive"))

    def initialize(self, X, n_states, rng):
        self.centres_ = np.nanquantile(X, (np.arange(n_states) + rng.random()) / n_states)
        self.widths_ = np.full(n_states, np.nanstd(X))

    def log_likelihood(self, X):
        scores = -np.abs(X - self.centres_) / self.widths_ - np.log(2 * self.widths_)
        return np.where(np.isnan(X), 0, scores)


class LaplaceWithGradient(Laplace):
    def gradient(self, X):
        z = (X - self.centres_) / self.widths_
        return {"centres": np.sign(z) / self.widths_, "widths": (np.abs(z) - 1) / self.widths_}


class Normal(Laplace):
    def log_likelihood(self, X):
        return np.nan_to_num(
            -(((X - self.centres_) / self.widths_) ** 2) / 2 - np.log(self.widths_)
        )
