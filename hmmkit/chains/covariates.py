"""A chain whose transitions depend on columns of the data."""

import numpy as np
from numpy.typing import ArrayLike

from hmmkit.chains.base import start_pull
from hmmkit.chains.inputs import Values, WithInputs
from hmmkit.chains.logistic import Regressions
from hmmkit.chains.markov import Markov
from hmmkit.checks import check_amount
from hmmkit.data.tables import ColumnChoice, listed
from hmmkit.engine import stationary
from hmmkit.engine.arrays import Floats, Ints, Mask
from hmmkit.model.component import Statistics
from hmmkit.model.coordinates import Coordinates
from hmmkit.model.parameter import Parameter

_LOGITS = Parameter("logits", ("state", "state", "term"))
_START_LOGITS = Parameter("start_logits", ("state", "term"))
_LARGEST_STEP = 2.0  # In a standardised logit, beyond which a quadratic is a poor guide.
_RAREST = 1e-4  # A start any lower would leave a move without the counts to recover.
MOST_STATES = 200  # Each step has a matrix, and each state a curvature, of this size squared.


class Covariates(WithInputs):
    """Each row of the transitions is a multinomial logistic function of some columns of `X`.

    The covariates in row `t` drive the move into step `t`. A missing one takes its mean in the
    training data. With ``start="stationary"``, a sequence starts in the stationary distribution of
    its first row's matrix.

    Parameters
    ----------
    columns : name, position or list of those
        Strings and pandas categoricals get an indicator for each level but the first.
    base : Markov, optional
        Constraints, and priors for the plain chain from which the fit starts.
    penalty : float, default=0
        The precision of a normal prior on each level's effect and each standardised slope. Every
        level then has an indicator, so a subject's is shrunk toward the average, and a new
        subject gets the average.
    drives_start : bool, default=False
        Whether a sequence's first row gives the probabilities of its first state too.
    keep_columns : bool, default=False
        Whether the emission sees these columns too. It always sees the ones that it names.
    logits_init, start_logits_init : array, optional
        Starting values, shaped as the attributes.

    Attributes
    ----------
    logits_ : ndarray of shape (n_states, n_states, 1 + n_inputs)
        The intercept and slopes of the log-odds of each move against staying, or against the first
        allowed move if staying is forbidden.
    start_logits_ : ndarray of shape (n_states, 1 + n_inputs)
        With `drives_start`, the same for each first state against the first that is allowed.
    transmat_ : ndarray of shape (n_states, n_states)
        The transitions at the covariates' means.
    """

    keeps = {
        **WithInputs.keeps,
        "allowed_": ("state", "state"),
        "free_": ("state", "state"),
        "free_starts_": ("state",),
    }
    logits_: Floats

    def __init__(
        self,
        columns: ColumnChoice,
        base: Markov | None = None,
        *,
        penalty: float = 0.0,
        drives_start: bool = False,
        keep_columns: bool = False,
        logits_init: ArrayLike | None = None,
        start_logits_init: ArrayLike | None = None,
    ) -> None:
        self.columns = columns
        self.base = base
        self.penalty = penalty
        self.drives_start = drives_start
        self.keep_columns = keep_columns
        self.logits_init = logits_init
        self.start_logits_init = start_logits_init

    @property
    def learns(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        """The logits of the moves, and perhaps of the first state."""
        return (_LOGITS, _START_LOGITS) if self.drives_start else (_LOGITS,)

    @property
    def transmat_(self) -> Floats:
        """The transitions at the covariates' means."""
        return np.asarray(self.transitions(self.centre_[None])[0])

    def transmat_at(self, covariates: Values) -> Floats:
        """Give the transitions at some values of the covariates.

        Parameters
        ----------
        covariates : DataFrame, dict, or array of shape (n_rows, n_columns)
            In the user's units. A named column that is left out takes its mean.

        Returns
        -------
        ndarray of shape (n_rows, n_states, n_states)
        """
        return self.transitions(self.inputs_at(covariates))

    def stationary_at(self, covariates: Values) -> Floats:
        """Give the stationary distributions of `transmat_at`, of shape (n_rows, n_states)."""
        return stationary(self.transmat_at(covariates))

    def initialize(self, transmat: Floats, X: Floats | None) -> None:
        """Start as the plain chain, with no slopes."""
        check_amount("penalty", self.penalty)
        if (n := len(transmat)) > MOST_STATES:
            raise ValueError(f"Covariates takes up to {MOST_STATES} states, not {n:,}.")
        if self.drives_start and self.tied_:
            raise ValueError('drives_start cannot be combined with start="stationary".')
        terms = np.asarray(self.logits_init).shape[2:]
        self.measure(X, terms[0] - 1 if terms else len(listed(self.columns)))
        self.allowed_ = transmat > 0
        self.logits_, self.free_ = self._plain_logits(transmat, self.allowed_ * (1 + np.eye(n)))
        if self.drives_start:
            can_start = np.ones(n) if self.first_ is None else self.first_
            logits, free = self._plain_logits(
                self.startprob_[None].clip(0.1 / n), can_start[None].astype(float)
            )
            self.start_logits_, self.free_starts_ = logits[0], free[0]

    def _plain_logits(self, probs: Floats, preference: Floats) -> tuple[Floats, Mask]:
        """Give logits against each row's preferred outcome, and mark the other allowed ones."""
        reference = np.arange(probs.shape[1]) == preference.argmax(axis=1)[:, None]
        free, logs = (preference > 0) & ~reference, np.log(np.maximum(probs, _RAREST))
        logits = np.zeros((*probs.shape, 1 + len(self.centre_)))
        logits[:, :, 0] = (logs - logs[reference][:, None]) * free
        return logits, free

    def _moving(self) -> Regressions:
        return Regressions(self.logits_, self.allowed_, self.scaling, self.indicators())

    def _starting(self) -> Regressions:
        can_start = np.array(True) if self.first_ is None else self.first_
        return Regressions(self.start_logits_[None], can_start, self.scaling, self.indicators())

    def transitions(self, X: Floats) -> Floats:  # type: ignore[override]
        """Give a matrix for each row."""
        return self._moving().probabilities(X)

    def start_varies(self) -> bool:
        """Tell whether the covariates drive the first state, in either way."""
        return self.tied_ or self.drives_start

    def start(self, X: Floats) -> Floats:  # type: ignore[override]
        """Give the first state's probabilities."""
        return self._starting().probabilities(X)[:, 0] if self.drives_start else super().start(X)

    def refresh(self) -> None:
        """Keep `startprob_` that of the covariates' means."""
        if self.start_varies():
            self.startprob_ = self.start(self.centre_[None])[0]

    def implied(self) -> dict[str, Mask]:
        """Mark the logits of the references and of what is forbidden."""
        terms = np.ones(self.logits_.shape[2], bool)
        found = super().implied() | {"logits": ~self.free_[:, :, None] & terms}
        return found | (
            {"start_logits": ~self.free_starts_[:, None] & terms} if self.drives_start else {}
        )

    def statistics(self, X: Floats, moves: Floats) -> Statistics:
        """Give the quadratic that matches the expected log-likelihood at the present logits."""
        return self.scaling.quadratic(self.logits_, *self._moving().derivatives(X, moves))

    def start_statistics(self, X: Floats, first: Floats) -> Statistics:
        """Give the same for the first states. A stationary start acts as signed counts of moves."""
        if self.tied_:
            transmats = self.transitions(X)
            return self.statistics(X, transmats * start_pull(transmats, first)[1])
        derivatives = self._starting().derivatives(X, first)
        return {"start": self.scaling.quadratic(self.start_logits_[None], *derivatives)}

    def solves_constraints(self) -> bool:
        """Tell that it does, by a Newton step in the free logits."""
        return True

    def update(self, stats: Statistics) -> None:
        """Take a bounded Newton step in each row's logits."""
        self.logits_ = self._stepped(_LOGITS, self.logits_, stats)
        if self.drives_start:
            self.start_logits_ = self._stepped(
                _START_LOGITS, self.start_logits_[None], stats["start"]
            )[0]

    def _stepped(self, parameter: Parameter, logits: Floats, stats: Statistics) -> Floats:
        constrained = parameter.name in self.held_ or parameter.name in self.ties_
        if constrained:
            index: Ints = Coordinates(self, [parameter]).index.reshape(logits.shape)
        else:
            free = ~self.implied()[parameter.name].reshape(logits.shape)
            index = np.where(free, free.cumsum().reshape(free.shape) - 1, -1)
        return self.scaling.step(logits, stats, index, not constrained, _LARGEST_STEP)

    def expected_gradient(self, X: Floats, moves: Floats) -> dict[str, Floats]:  # type: ignore[override]
        """Differentiate by the logits."""
        return {"logits": self.scaling.gradient(self.logits_, self.statistics(X, moves))}

    def log_prior(self) -> float:
        """Give the log-density of the ridge."""
        return sum(self.scaling.log_prior(getattr(self, each.attribute)) for each in self.learns)
