"""The speed workloads, and the same model in each library."""

import logging
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from hmmlearn import hmm

from hmmkit import HMM, split
from hmmkit.emissions import Categorical, Gaussian

logging.getLogger("hmmlearn").setLevel(logging.ERROR)


@dataclass
class Workload:
    kind: str  # "symbols", "diag" or "full"
    size: int  # symbols or features
    n_states: int
    n_sequences: int
    lengths: tuple[int, int]
    banded: bool = False
    stay: float = 0.8

    @cached_property
    def values(self):
        rng, n = np.random.default_rng(0), self.n_states
        moves = self.stay * np.eye(n) + (1 - self.stay) * rng.dirichlet(np.ones(n), n)
        if self.banded:
            moves = 0.6 * np.eye(n) + 0.3 * np.eye(n, k=1) + 0.1 * np.eye(n, k=2)
            moves /= moves.sum(axis=1, keepdims=True)
        if self.kind == "symbols":
            return np.full(n, 1 / n), moves, (rng.dirichlet(np.ones(self.size), n),)
        roots = rng.normal(size=(n, self.size, 2 * self.size + 2))
        full = roots @ roots.mT / roots.shape[2]
        spread = full if self.kind == "full" else full.diagonal(0, 1, 2).copy()
        return np.full(n, 1 / n), moves, (rng.normal(size=(n, self.size)), spread)

    def ours(self, **settings):
        start, moves, values = self.values
        if self.kind == "symbols":
            emission = Categorical.from_params(*values)
        else:
            emission = Gaussian.from_params(*values, self.kind)
        return HMM.from_params(start, moves, emission).set_params(**settings)

    def hmmlearn(self, implementation, passes=1):
        settings = {
            "implementation": implementation,
            "n_iter": passes,
            "tol": -np.inf,
            "init_params": "",
        }
        start, moves, values = self.values
        if self.kind == "symbols":
            peer = hmm.CategoricalHMM(self.n_states, n_features=self.size, **settings)
            peer.emissionprob_ = values[0].copy()
        else:
            peer = hmm.GaussianHMM(self.n_states, self.kind, covars_prior=0, **settings)
            peer.means_, peer.covars_ = values[0].copy(), values[1].copy()
        peer.startprob_, peer.transmat_ = start.copy(), moves.copy()
        return peer

    @cached_property
    def data(self):
        """The rows end to end, the lengths, and the sequences as hmmkit takes them."""
        rng, model = np.random.default_rng(1), self.ours()
        lengths = rng.integers(*self.lengths, self.n_sequences, endpoint=True)
        draws = lengths if self.banded else [lengths.sum()]
        rows = np.concatenate([model.sample(int(n), rng)[0] for n in draws]).reshape(
            lengths.sum(), -1
        )
        return rows, lengths, rows if self.n_sequences == 1 else list(split(rows, lengths))


SMALL = {
    "40 normals": Workload("diag", 1, 3, 1, (40, 40)),
    "40 symbols": Workload("symbols", 6, 2, 1, (40, 40)),
    "800 normals": Workload("diag", 1, 3, 1, (800, 800)),
    "800 symbols": Workload("symbols", 6, 2, 1, (800, 800)),
    "2,500 normals": Workload("diag", 2, 4, 1, (2500, 2500)),
    "2,500 symbols": Workload("symbols", 10, 4, 1, (2500, 2500)),
}
STANDARD = {
    "casino": Workload("symbols", 6, 2, 1, (10**6, 10**6)),
    "text": Workload("symbols", 5000, 4, 20_000, (5, 80)),
    "returns": Workload("diag", 1, 3, 1, (5000, 5000)),
    "ticks": Workload("diag", 1, 3, 1, (10**6, 10**6)),
    "sensors": Workload("diag", 8, 8, 200, (500, 500)),
    "speech": Workload("full", 13, 32, 100, (200, 800)),
    "tags": Workload("symbols", 1000, 128, 200, (200, 200)),
    "wide": Workload("symbols", 1000, 512, 20, (100, 100)),
    "banded": Workload("symbols", 1000, 512, 20, (1000, 1000), banded=True),
}
OTHERS = {
    "5-states": Workload("symbols", 20, 5, 1, (200_000, 200_000)),
    "13-states": Workload("diag", 3, 13, 40, (100, 3000)),
    "17-states": Workload("symbols", 200, 17, 1, (50_000, 50_000)),
    "40-states": Workload("symbols", 200, 40, 1, (30_000, 30_000)),
    "100-states": Workload("diag", 2, 100, 1, (20_000, 20_000)),
    "left-to-right": Workload("diag", 12, 6, 1000, (40, 120), banded=True),
    "narrow-band": Workload("symbols", 20, 5, 500, (100, 300), banded=True),
    "sticky": Workload("diag", 1, 4, 1, (300_000, 300_000), stay=0.995),
    "mid-length": Workload("symbols", 12, 4, 1, (20_000, 20_000)),
}
