"""A chain whose stays have lengths that need not be geometric."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import betainc

from hmmkit.chains.expanded import Expanded
from hmmkit.chains.markov import Markov
from hmmkit.checks import check_count
from hmmkit.component import TINY, Statistics
from hmmkit.engine import Transitions
from hmmkit.engine.arrays import Floats, Ints
from hmmkit.memo import derived
from hmmkit.special import log_negative_binomial

_MOST_AGES = 1000
_PAIR = ("durations", "duration_shapes")


class SemiMarkov(Expanded):
    """Each stay lasts `min_duration` steps plus a negative binomial number of them.

    The engine's states are the pairs of a state and the age of the stay. A sequence begins a new
    stay, and its end may cut the last one short.

    Parameters
    ----------
    min_duration : int or array of shape (n_states,), default=1
    max_age : int, optional
        From this age on, the chance of leaving stays constant, so longer stays remain possible.
        Time and memory grow with it. By default it is three times the longest mean stay of the
        plain chain, and at most 1,000.
    base : Markov, optional
        Constraints and priors for the plain chain from which the fit starts.

    Attributes
    ----------
    durations_ : ndarray of shape (n_states,)
        The mean length of a stay.
    duration_shapes_ : ndarray of shape (n_states,)
        The negative binomial's shape: 1 is geometric, and larger is more regular.
    switches_ : ndarray of shape (n_states, n_states)
        Where a stay leads when it ends. The diagonal is zero.
    """

    _constant = ("labels_",)

    def __init__(
        self, min_duration: ArrayLike = 1, max_age: int | None = None, base: Markov | None = None
    ) -> None:
        self.min_duration = min_duration
        self.max_age = max_age
        self.base = base

    @property
    def transmat_(self) -> Floats:
        """The plain transitions with the same mean stays."""
        leave = self.switches_ / self.durations_[:, None]
        return np.asarray(np.diag(1 - leave.sum(axis=1)) + leave)

    def _expand(self, transmat: Floats) -> None:
        n = len(transmat)
        if np.shape(self.min_duration) not in ((), (n,)):
            raise ValueError("min_duration must be one number, or one for each state.")
        least = [check_count("min_duration", each) for each in np.full(n, self.min_duration)]
        self._least = np.array(least, dtype=float)
        leave = transmat * (1 - np.eye(n))
        exits = leave.sum(axis=1) + 1e-300
        self.switches_, self.duration_shapes_ = leave / exits[:, None], np.ones(n)
        self.durations_ = (1 / exits).clip(self._least + 0.5, 1e6)
        longest = self.durations_[self.switches_.any(axis=1)].max(initial=1)
        ages = min(3 * longest + 5, _MOST_AGES) if self.max_age is None else self.max_age
        ages = max(check_count("max_age", int(ages), 2), max(least) + 1)
        self.labels_ = np.tile(np.arange(n), ages)

    def _entries(self) -> slice:
        return slice(len(self.startprob_))

    def _hazard(self, state: int, extra: float, shape: float) -> Floats:
        """Give the chance that a stay ends at each age, given that it has lasted so far."""
        n_ages, least = len(self.labels_) // len(self.durations_), int(self._least[state])
        x = np.arange(n_ages - least + 1.0)
        logs, odds = log_negative_binomial(x, extra, shape), extra / (extra + shape)
        # Far in the tail the survival underflows, and is that of a geometric series.
        tail = betainc(x[-1], shape, odds)
        last = np.log(tail) if tail > 1e-250 else logs[-1] - np.log1p(-odds)
        survival = np.logaddexp.accumulate(np.append(last, logs[-2::-1]))[::-1]
        return np.append(np.zeros(least - 1), np.exp(logs - survival).clip(1e-100, 1 - 1e-12))

    @derived("durations_", "duration_shapes_", "switches_")
    def _transitions(self) -> Transitions:
        n, size = len(self.durations_), len(self.labels_)
        settings = zip(range(n), self.durations_ - self._least, self.duration_shapes_, strict=True)
        hazards = np.column_stack([self._hazard(*each) for each in settings])
        hazards = (hazards * self.switches_.any(axis=1)).ravel()
        here = np.arange(size)
        older = np.where(here + n < size, here + n, here)
        stays = sparse.csr_array((1 - hazards, (here, older)), (size, size))
        exits = sparse.csr_array(hazards[:, None] * self.switches_[self.labels_])
        exits.resize((size, size))
        return Transitions(stays + exits)

    def expand(self, path: Ints, offsets: Ints) -> Ints:
        """Pair each state with the age of its stay."""
        steps, n = np.arange(len(path)), len(self.durations_)
        new = path != np.roll(path, 1)
        new[offsets[offsets < len(path)]] = True
        ages = steps - np.maximum.accumulate(steps * new)
        return np.asarray(np.minimum(ages, len(self.labels_) // n - 1) * n + path)

    def _update_moves(self, stats: Statistics) -> None:
        n = len(self.durations_)
        exits = stats["moves"][:, :n].toarray().reshape(-1, n, n)
        stays = stats["moves"][:, n:].sum(axis=1).reshape(-1, n)
        counts = exits.sum(axis=0) + TINY * (self.switches_ > 0)
        self.switches_ = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        for state in np.flatnonzero(self.switches_.any(axis=1)).tolist():
            self._fit_duration(state, exits[:, state].sum(axis=1), stays[:, state])

    def _fit_duration(self, state: int, exits: Floats, stays: Floats) -> None:
        def loss(logs: Floats) -> float:
            hazard = self._hazard(state, *np.exp(logs))
            return -float(exits @ np.log(hazard + 1e-300) + stays @ np.log1p(-hazard))

        now = np.log(
            [max(self.durations_[state] - self._least[state], 1e-3), self.duration_shapes_[state]]
        )
        free = [
            self._unless_held(name, np.full(len(self.durations_), np.nan))[state] for name in _PAIR
        ]
        limits = zip(now, np.isnan(free), np.log([(1e-3, 1e6), (0.05, 1e4)]), strict=True)
        bounds = [tuple(limit) if is_free else (value, value) for value, is_free, limit in limits]
        extra, self.duration_shapes_[state] = np.exp(
            minimize(loss, now, method="L-BFGS-B", bounds=bounds).x
        )
        self.durations_[state] = self._least[state] + extra

    def n_parameters(self) -> int:
        """Count the free switches, durations and shapes."""
        leavers = int(self.switches_.any(axis=1).sum())
        counts = dict.fromkeys(_PAIR, leavers) | {
            "switches": np.count_nonzero(self.switches_) - leavers
        }
        free = sum(count * (1 - self._held_share(name)) for name, count in counts.items())
        return round(free) + self._free_starts()

    def reorder(self, order: Ints) -> None:
        """Renumber the states."""
        super().reorder(order)
        self.durations_, self.duration_shapes_ = (
            self.durations_[order],
            self.duration_shapes_[order],
        )
        self._least, self.switches_ = self._least[order], self.switches_[np.ix_(order, order)]
