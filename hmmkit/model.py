"""A chain and an emission together: what they hand to the engine, and how they learn from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np

from hmmkit import engine
from hmmkit.chains.base import Chain
from hmmkit.checks import state_mask
from hmmkit.component import Statistics
from hmmkit.data.batch import Batch, Encoded, chunks
from hmmkit.data.sequences import Sequences
from hmmkit.data.tables import as_floats, encode_columns, positions, width
from hmmkit.emissions.base import Emission
from hmmkit.engine.arrays import Floats, Ints, add
from hmmkit.engine.reductions import total


class Inputs(NamedTuple):
    """The engine's leading arguments."""

    startprob: Floats
    transitions: engine.Transitions
    loglik: engine.Lazy
    offsets: Ints


@dataclass(slots=True)
class Model:
    """A hidden Markov model, without the estimator's settings."""

    chain: Chain
    emission: Emission

    @property
    def n_states(self) -> int:
        """The number of states that users see."""
        return len(self.chain.startprob_)

    def copy(self) -> "Model":
        """Give a model that can learn without changing this one."""
        return Model(self.chain.__deepcopy__({}), self.emission.__deepcopy__({}))

    def hold(self, fixed: Any, states: Sequence[Any], *, starting: bool = False) -> None:
        """Hold just the parameters that an estimator's `fixed` names, at their present values.

        When `starting`, the emission's must have been given, and the chain may still be plain.
        """
        self.chain._release()
        self.emission._release()
        fixed = [fixed] if isinstance(fixed, str) else fixed or ()
        for name, chosen in (fixed if isinstance(fixed, Mapping) else dict.fromkeys(fixed)).items():
            mask = state_mask(chosen, states, f"fixed[{name!r}]")
            chain, emission = self.chain.parameters(), self.emission.parameters()
            if name in chain:
                self.chain._hold(name, mask)
            elif name in emission or name == "emission":
                for each in emission if name == "emission" else [name]:
                    if starting and not self.emission._has_values(each):
                        raise ValueError(
                            f"To fix {each}, give its values with from_params or *_init."
                        )
                    self.emission._hold(each, mask)
            elif not starting:
                known = [*chain, *emission, "emission"]
                raise ValueError(f"fixed names {name!r}, but the parameters are {known}.")

    def split_columns(self, table: Any) -> tuple[list[int], list[int]]:
        """Give the positions of the emission's columns and of the chain's."""
        columns = self.chain.covariate_columns()
        taken = [] if columns is None else positions(table, columns)
        if len(set(taken)) == width(table):
            raise ValueError("The covariates take every column of X, and leave none to model.")
        return [column for column in range(width(table)) if column not in taken], taken

    def _on_own_columns(self, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        if self.chain.covariate_columns() is None:
            return method
        return lambda rows: encode_columns(method, rows, self.split_columns(rows)[0])

    def survey(self, sequences: Sequences) -> Statistics | None:
        """Add up the emission's survey of the user's rows."""
        if type(self.emission).survey is Emission.survey:
            return None
        surveys = Encoded(sequences, self._on_own_columns(self.emission.survey))
        parts = chunks(sequences.n_steps, width(sequences.rows))
        return cast("Statistics | None", reduce(add, (surveys[steps] for steps in parts), None))

    def read(self, sequences: Sequences) -> Batch:
        """Give the user's sequences to the emission and the chain to encode."""
        observations = Encoded(sequences, self._on_own_columns(self.emission.encode))
        covariates = None
        if self.chain.covariate_columns() is not None:
            taken = self.split_columns(sequences.rows)[1]
            covariates = Encoded(sequences, lambda rows: encode_columns(as_floats, rows, taken))
        return Batch(observations, covariates, sequences.offsets)

    def inputs(self, batch: Batch, *, ended: bool = True) -> Inputs:
        """Give the engine's arguments. The last states are constrained only if `ended`."""
        chain, offsets = self.chain, batch.offsets
        last = chain.last_ if ended and batch.whole else None

        def loglik(steps: slice) -> Floats:
            scores = self.emission.log_likelihood(batch.observations[steps])
            if batch.labels is not None:
                known = batch.labels[steps, None]
                scores = np.where(
                    (known < 0) | (known == np.arange(self.n_states)), scores, -np.inf
                )
            if last is not None:
                ends = offsets[slice(*offsets.searchsorted((steps.start, steps.stop), "right"))]
                scores = scores.copy()
                scores[np.ix_(ends - 1 - steps.start, ~last)] = -np.inf
            return scores if chain.labels_ is None else scores.take(chain.labels_, axis=1)

        startprob, transitions = chain.trellis(batch.covariates, offsets)
        shape = batch.n_steps, transitions.n_states
        return Inputs(
            startprob, transitions, engine.Lazy(shape, loglik, self.emission._ns_per_value), offsets
        )

    def expect(self, batch: Batch, n_jobs: int | None) -> Statistics:
        """Run the E-step. The results of several batches add up."""

        def collect(steps: slice, posteriors: Floats, moves: Floats) -> Statistics:
            shares = self.chain.collapse(posteriors)
            stats = {"emission": self.emission.statistics(batch.observations[steps], shares)}
            if batch.covariates is not None:
                starts = np.unique(batch.offsets)
                starts = (
                    starts[slice(*starts.searchsorted((steps.start, steps.stop)))] - steps.start
                )
                covariates = batch.covariates[steps.start : steps.start + 1 + len(moves)]
                stats["chain"] = self.chain.statistics(covariates, posteriors, moves, starts)
            return stats

        totals, first, moves, stats = engine.expected_counts(
            *self.inputs(batch), weights=batch.weights, collect=collect, n_jobs=n_jobs
        )
        stats["chain"] = stats.get("chain", {}) | {"first": first, "moves": moves}
        stats["log_likelihood"] = total(totals if batch.weights is None else totals * batch.weights)
        return cast(Statistics, stats)

    def update(self, stats: Statistics) -> None:
        """Run the M-step."""
        for name, part in (("chain", self.chain), ("emission", self.emission)):
            part.update(stats[name])
            part.restore_held()

    def objective(self, stats: Statistics) -> float:
        """Give what EM maximises: the log-likelihood plus the log-prior."""
        return float(stats["log_likelihood"]) + self.chain.log_prior() + self.emission.log_prior()

    def widen_start(self, stats: Statistics) -> None:
        """Let new sequences begin in any state, as ``start="auto"`` promises."""
        first, moves = stats["chain"]["first"], stats["chain"]["moves"]
        self.chain.widen_start(first.sum(), self.chain.collapse(first + moves.sum(axis=0)))

    def posteriors(self, batch: Batch, n_jobs: int | None = None) -> Floats:
        """Give each state's probability at each step, of shape (n_steps, n_states)."""
        return self.chain.collapse(engine.posteriors(*self.inputs(batch), n_jobs=n_jobs))

    def reordered(self, order: Ints, batch: Batch) -> "Model | None":
        """Give a renumbered copy with nothing held, or None if the emission gets that wrong."""
        twin = self.copy()
        twin.chain._release()
        twin.emission._release()
        twin.chain.reorder(order)
        twin.emission.reorder(order)
        rows = batch.observations[0 : min(batch.n_steps, 200)]
        expected = self.emission.log_likelihood(rows)[:, order]
        return twin if np.allclose(twin.emission.log_likelihood(rows), expected) else None
