"""A chain whose stays have lengths that need not be geometric."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import betainc

from hmmkit.chains.ages import expected_stays
from hmmkit.chains.base import Chain, Collect
from hmmkit.chains.markov import Markov
from hmmkit.checks import check_count
from hmmkit.engine import Counts, Lazy
from hmmkit.engine.arrays import Floats, Ints, Mask, log
from hmmkit.model import numerical
from hmmkit.model.component import TINY, Statistics
from hmmkit.model.coordinates import Coordinates
from hmmkit.model.parameter import Parameter
from hmmkit.special import log_negative_binomial

_USUAL_AGES = 1000
MOST_PAIRS = 100_000  # Of a state and an age, each of which the engine tracks at every step.
_LEAST_EXTRA = 1e-3  # The mean number of steps beyond `min_duration`.
_STAYS = (
    Parameter("durations", ("state",), "positive", limits=(1, 1e12)),
    Parameter("duration_shapes", ("state",), "positive", limits=(0.05, 1e4)),
)


class SemiMarkov(Chain):
    """Each stay lasts `min_duration` steps plus a negative binomial number of them.

    The engine's states are the pairs of a state and the age of the stay. A sequence begins a new
    stay or, with ``start="stationary"``, in the middle of one. Its end may cut the last one short.

    Parameters
    ----------
    min_duration : int or array of shape (n_states,), default=1
    max_age : int, optional
        From this age on, the chance of leaving is the constant that keeps the mean stay right.
        Time and memory grow with it. By default it is three times the longest mean stay of the
        plain chain, and at most 1,000.
    base : Markov, optional
        Constraints and priors for the plain chain from which the fit starts.
    durations_init, duration_shapes_init, switches_init : array, optional
        Starting values, shaped as the attributes.

    Attributes
    ----------
    durations_ : ndarray of shape (n_states,)
        The mean length of a stay.
    duration_shapes_ : ndarray of shape (n_states,)
        The negative binomial's shape: 1 is geometric, and larger is more regular.
    switches_ : ndarray of shape (n_states, n_states)
        Where a stay leads when it ends. The diagonal is zero.

    References
    ----------
    Langrock and Zucchini (2011). Hidden Markov models with arbitrary state dwell-time
    distributions.
    """

    learns = (Parameter("switches", ("state", "state"), "simplex"), *_STAYS)
    keeps = {"least_": ("state",), "labels_": (), "saved_hazards_": ("age", "state")}
    labels_: Ints
    # Format 1 had another tail. Its hazards follow the durations and shapes for which they hold.
    saved_hazards_: Floats | None = None

    def __init__(
        self,
        min_duration: ArrayLike = 1,
        max_age: int | None = None,
        base: Markov | None = None,
        *,
        durations_init: ArrayLike | None = None,
        duration_shapes_init: ArrayLike | None = None,
        switches_init: ArrayLike | None = None,
    ) -> None:
        self.min_duration = min_duration
        self.max_age = max_age
        self.base = base
        self.durations_init = durations_init
        self.duration_shapes_init = duration_shapes_init
        self.switches_init = switches_init

    @property
    def transmat_(self) -> Floats:
        """The plain transitions with the same mean stays."""
        leave = self.switches_ / self.durations_[:, None]
        return np.asarray(np.diag(1 - leave.sum(axis=1)) + leave)

    def initialize(self, transmat: Floats, X: None) -> None:  # type: ignore[override]
        """Start as the plain chain."""
        n = len(transmat)
        if np.shape(self.min_duration) not in ((), (n,)):
            raise ValueError("min_duration must be one number, or one for each state.")
        most = MOST_PAIRS // n
        least = [check_count("min_duration", d, 1, most) for d in np.full(n, self.min_duration)]
        self.least_ = np.array(least, dtype=float)
        leave = transmat * (1 - np.eye(n))
        exits = leave.sum(axis=1) + 1e-300
        self.switches_, self.duration_shapes_ = leave / exits[:, None], np.ones(n)
        self.durations_ = (1 / exits).clip(self.least_ + 0.5, 1e6)
        stays = np.fmax(self.durations_, np.array(self.durations_init, float))
        usual = int(
            min(3 * stays[self.switches_.any(axis=1)].max(initial=1) + 5, _USUAL_AGES, most)
        )
        ages = check_count("max_age", usual if self.max_age is None else self.max_age, 2, most)
        # The first stay of a stationary sequence has hazards, and so ages, of its own.
        self.labels_ = np.tile(np.arange(n), max(ages, max(least) + 1) * (1 + self.tied_))

    def _n_ages(self) -> int:
        return len(self.labels_) // len(self.durations_) // (1 + self.tied_)

    def entries(self) -> slice:
        """Give the states at the first age of a first stay."""
        begin = len(self.labels_) // 2 * self.tied_
        return slice(begin, begin + len(self.durations_))

    def implied(self) -> dict[str, Mask]:
        """Also mark the stays of the states that are never left."""
        lasting = ~self.switches_.any(axis=1)
        rows = {"switches": lasting[:, None] & np.ones(len(lasting), bool)}
        return super().implied() | rows | {parameter.name: lasting for parameter in _STAYS}

    def refresh(self) -> None:
        """Also keep each mean stay above the shortest."""
        self.durations_ = np.maximum(self.durations_, self.least_ + _LEAST_EXTRA)
        self.__dict__.pop("saved_hazards_", None)
        super().refresh()

    @np.errstate(all="ignore")
    def hazards(self) -> Floats:
        """Give the chance that a stay ends at each age that it reaches, as (n_ages, n_states)."""
        saved = self.saved_hazards_
        if saved is not None and np.array_equal(
            saved[:2], [self.durations_, self.duration_shapes_]
        ):
            return saved[2:]
        shape, extra = (
            self.duration_shapes_,
            np.maximum(self.durations_ - self.least_, _LEAST_EXTRA),
        )
        x = np.arange(1.0, self._n_ages() + 1)[:, None] - self.least_
        logs = np.where(x < 0, -np.inf, log_negative_binomial(x.clip(0), extra, shape))
        odds, last = extra / (extra + shape), x[-1]
        tail = betainc(last, shape, odds)
        tail_mean = extra * np.where(last > 1, betainc(last - 1, shape + 1, odds), 1) / tail
        # Far out the tail underflows, and is a geometric series.
        far = tail < 1e-250
        log_tail = np.where(far, logs[-1] - np.log1p(-odds), np.log(tail))
        hazards = np.exp(logs - np.logaddexp.accumulate(np.vstack((log_tail, logs[-2::-1])))[::-1])
        hazards[-1] = np.where(far, 1 - odds, 1 / (tail_mean - last + 1))
        return np.where(x < 0, 0, hazards.clip(1e-100, 1 - 1e-12))

    def _leaving(self) -> Floats:
        """Give each engine state's chance of ending a stay, as (n_copies, n_ages, n_states)."""
        hazards = self.hazards()
        copies = [hazards, 1 / remaining_stays(hazards)] if self.tied_ else [hazards]
        return np.asarray(copies * self.switches_.any(axis=1))

    def _moves(self, lasting: Floats, exits: Floats) -> Floats:
        """Lay out a value for each move to the next age, and to the first age of another state."""
        here = np.arange(size := lasting.size).reshape(lasting.shape)
        older = np.concatenate((here[:, 1:], here[:, -1:]), axis=1)
        sources, targets = (exits := exits.reshape(size, -1)).nonzero()
        arcs = np.append(here, sources), np.append(older, targets)
        return sparse.csr_array((np.append(lasting, exits[sources, targets]), arcs), (size, size))

    def transitions(self, X: None) -> Floats:  # type: ignore[override]
        """Give the moves between the pairs of a state and an age."""
        leaving = self._leaving()
        return self._moves(1 - leaving, leaving[..., None] * self.switches_)

    def expected_counts(
        self, loglik: Lazy, offsets: Ints, weights: Floats | None, collect: Collect
    ) -> Counts | None:
        """Count the stays by their lengths, which is all that the moves' likelihood depends on."""
        leaving, n = self._leaving().mT, len(self.durations_)
        chain = self.startprob_, leaving.reshape(-1, leaving.shape[2]), self.switches_
        if (stays := expected_stays(*chain, loglik, offsets, weights, collect)) is None:
            return None
        ended, lasted = (counts.reshape(leaving.shape).mT for counts in (stays.ended, stays.lasted))
        targets = stays.switched / np.maximum(stays.switched.sum(axis=1, keepdims=True), 1e-300)
        first = np.zeros(len(self.labels_))
        first[self.entries()] = stays.first
        moves = self._moves(lasted, ended[..., None] * targets.reshape(-1, 1, n, n))
        return Counts(stays.totals, first, moves, stays.collected)

    def expand(self, path: Ints, offsets: Ints) -> Ints | None:
        """Pair each state with the age of its stay."""
        if self.tied_:
            return None
        steps, new = np.arange(len(path)), path != np.roll(path, 1)
        new[offsets[offsets < len(path)]] = True
        ages = np.minimum(steps - np.maximum.accumulate(steps * new), self._n_ages() - 1)
        return np.asarray(ages * len(self.durations_) + path)

    def solves_constraints(self) -> bool:
        """Tell that it does, unless the start is stationary."""
        return not self.tied_

    def update(self, stats: Statistics) -> None:
        """Set the switches by their counts, and climb in the stays' parameters."""
        n = len(self.durations_)
        self.refresh()
        exits = stats["moves"][:, :n].toarray().reshape(-1, n, n)
        stays = stats["moves"][:, n:].sum(axis=1).reshape(-1, n)
        counts = self.pooled("switches", exits.sum(axis=0) + TINY * (self.switches_ > 0))
        self.switches_ = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)

        def terms() -> Floats:
            hazards = self.hazards()
            return np.vstack((log(hazards), np.log1p(-hazards)))

        locate = partial(Coordinates, self, _STAYS, by_state=True)
        numerical.climb(locate, terms, np.vstack((exits.sum(axis=2), stays)), 1e-3, 10)


def remaining_stays(hazards: Floats) -> Floats:
    """Give the mean number of steps left of a stay at each age, the present one included."""
    remaining = np.empty(hazards.shape)
    remaining[-1] = 1 / hazards[-1]
    for age in range(len(hazards) - 2, -1, -1):
        remaining[age] = 1 + (1 - hazards[age]) * remaining[age + 1]
    return remaining
