"""Plugins as users write them. Saved files name this module."""

import numpy as np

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
