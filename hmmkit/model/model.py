"""A chain and an emission together: how they read the user's rows, and what the engine gets."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hmmkit import engine
from hmmkit.data.batch import INDEX, Batch, Encoded, chunks
from hmmkit.data.sequences import Sequences
from hmmkit.data.tables import Table, width
from hmmkit.engine.arrays import Floats, Ints, add
from hmmkit.engine.choice import SMALL
from hmmkit.engine.transitions import Moves
from hmmkit.model import memory, trellis
from hmmkit.model.component import Component, Slot, slots, walk

if TYPE_CHECKING:
    from hmmkit.chains.base import Chain
    from hmmkit.emissions.base import Emission


class Inputs(NamedTuple):
    """The engine's four leading arguments, and what its states stand for."""

    startprob: Floats
    transitions: Moves
    loglik: Floats | engine.Lazy
    offsets: Ints
    labels: Ints | None = None  # the model's state for each of the engine's, unless they are alike

    def collapse(self, shares: Floats) -> Floats:
        """Add up the last axis from the engine's states to the model's."""
        return (
            shares if self.labels is None else shares @ np.eye(self.labels.max() + 1)[self.labels]
        )

    def posteriors(self, n_jobs: int | None = None) -> Floats:
        """Give each of the model's states' probability at each step."""
        return self.collapse(engine.posteriors(*self[:4], n_jobs=n_jobs))

    def restricted(self, known: Ints) -> "Inputs":
        """Rule out all but the `known` state at each step that has one, and not -1."""
        states = np.arange(self.loglik.shape[1]) if self.labels is None else self.labels

        def scores(steps: slice) -> Floats:
            allowed = (known[steps, None] < 0) | (known[steps, None] == states)
            return np.where(allowed, self.loglik[steps], -np.inf)

        return self._replace(loglik=engine.Lazy(self.loglik.shape, scores))


@dataclass(slots=True)
class Model:
    """A hidden Markov model, without the estimator's settings."""

    chain: "Chain"
    emission: "Emission"

    @property
    def n_states(self) -> int:
        """The number of states that users see."""
        return len(self.chain.startprob_)

    def copy(self) -> "Model":
        """Give a model that can learn without changing this one."""
        return Model(self.chain.twin(), self.emission.twin())

    def slots(self) -> dict[str, Slot]:
        """Find all parameters by name. A name that both parts use says which part is meant."""
        parts = {"chain": slots(self.chain), "emission": slots(self.emission)}
        clashes = parts["chain"].keys() & parts["emission"].keys()
        return {
            f"{part}__{name}" if name in clashes else name: slot
            for part, found in parts.items()
            for name, slot in found.items()
        }

    def held(self) -> dict[str, Floats]:
        """Give the fixed values by name, with NaN for the free entries."""
        found = ((name, s.owner.held_.get(s.parameter.name)) for name, s in self.slots().items())
        return {name: values for name, values in found if values is not None}

    def n_parameters(self) -> int:
        """Count the free parameters."""
        return self.chain.n_parameters() + self.emission.n_parameters()

    def split_columns(self, table: Table) -> tuple[list[int], list[int]]:
        """Give the positions of the emission's columns and of the chain's."""
        taken, everything = self.chain.positions(table), range(width(table))
        own = [at for at in everything if self.chain.keep_columns or at not in taken]
        # These come last, so that the others keep their positions.
        named, labels = self.emission.named_columns(), getattr(table, "columns", everything)
        own += [at for at in taken if at != INDEX and at not in own and labels[at] in named]
        if not own:
            raise ValueError("The covariates take every column of X, and leave none to model.")
        return own, taken

    def read(self, sequences: Sequences) -> Batch:
        """Give each part its columns of the user's sequences, to encode as they are needed."""
        if self.chain.columns is None:
            return Batch(Encoded(sequences, self.emission, None), None, sequences.offsets)
        own, taken = self.split_columns(sequences.rows)
        covariates = Encoded(sequences, self.chain, taken)
        return Batch(Encoded(sequences, self.emission, own), covariates, sequences.offsets)

    def survey(self, sequences: Sequences) -> dict[str, object]:
        """Add up the parts' surveys of the user's rows."""
        batch, found = self.read(sequences), dict[str, object]()
        for name, rows in ("emission", batch.observations), ("chain", batch.covariates):
            part = getattr(self, name)
            if rows is not None and type(part).survey is not Component.survey:
                parts = chunks(sequences.n_steps, sequences.n_columns)
                found[name] = reduce(add, (rows.apply(part.survey, at) for at in parts), None)
        return found

    def prepare(self, found: dict[str, object]) -> None:
        """Hand the added-up surveys to the parts."""
        for name, survey in found.items():
            if survey is not None:
                getattr(self, name).prepare(survey)

    def widening(self) -> memory.Widening | None:
        """Give the larger trellis that an emission with a `memory` needs."""
        if not (length := self.emission.memory):
            return None
        return memory.widening(self.chain.labels_, self.n_states, length)

    def trellis(self, batch: Batch, *, predicting: bool = False) -> tuple[Floats, Moves]:
        """Give the engine's start probabilities and transitions, as `trellis.of_chain` does."""
        power = 1.0 if predicting else self.emission.chain_weight_
        start, moves = trellis.of_chain(self.chain, batch, power, predicting=predicting)
        wide = self.widening()
        return (start, moves) if wide is None else (wide.start(start), wide.moves(moves))

    def expanded(self, scores: Floats) -> Floats:
        """Give the emission's log-likelihoods a column for each of the engine's states."""
        columns = self.chain.labels_ if (wide := self.widening()) is None else wide.runs
        same = columns is None or len(columns) == scores.shape[1]
        return scores if same else scores.take(columns, axis=1)  # type: ignore[arg-type]

    def for_emission(self, shares: Floats) -> Floats:
        """Add up the last axis from the engine's states to the columns of the log-likelihoods."""
        wide = self.widening()
        return self.chain.collapse(shares) if wide is None else wide.by_run(shares)

    def collapse(self, shares: Floats) -> Floats:
        """Add up the last axis from the engine's states to the model's."""
        return memory.narrowed(self.for_emission(shares), self.n_states)

    def inputs(self, batch: Batch, *, ended: bool = True) -> Inputs:
        """Give the engine's arguments. The last states are constrained only if `ended`."""
        chain, emission = self.chain, self.emission
        if emission.memory and (wide := self.widening()):
            (startprob, transitions), labels = self.trellis(batch), wide.labels
        else:
            startprob, transitions = trellis.of_chain(chain, batch, emission.chain_weight_)
            labels = chain.labels_  # type: ignore[assignment]
        n_steps, n = int(batch.offsets[-1]), startprob.shape[-1]
        loglik = (
            self.scores(batch, ended, slice(0, n_steps))
            if n_steps * n <= SMALL
            else engine.Lazy(
                (n_steps, n), partial(self.scores, batch, ended), self.emission.nanoseconds
            )
        )
        inputs = Inputs(startprob, transitions, loglik, batch.offsets, labels)
        return inputs if batch.labels is None else inputs.restricted(batch.labels)

    def scores(self, batch: Batch, ended: bool, steps: slice) -> Floats:
        """Give the log-likelihoods in the engine's states."""
        scores = self.own_scores(batch, ended, steps)
        return scores if self.chain.labels_ is None else self.expanded(scores)

    def own_scores(self, batch: Batch, ended: bool, steps: slice) -> Floats:
        """Give the log-likelihoods in the model's states."""
        chain, scores = self.chain, self.emission.log_likelihood(batch.observations[steps])
        if chain.recorded_ is not None:
            scores = chain.screened(scores)
        if chain.last_ is not None and ended and batch.whole:
            offsets = batch.offsets
            ends = offsets[slice(*offsets.searchsorted((steps.start, steps.stop), "right"))]
            scores = scores.copy()
            barred = np.resize(~chain.last_, scores.shape[1])
            scores[np.ix_(ends - 1 - steps.start, barred)] = -np.inf
        return scores

    def posteriors(self, batch: Batch, n_jobs: int | None = None) -> Floats:
        """Give each state's probability at each step, of shape (n_steps, n_states)."""
        return self.inputs(batch).posteriors(n_jobs)

    def reordered(self, order: Ints, batch: Batch) -> "Model | None":
        """Give a renumbered copy, or None if the emission gets that wrong."""
        twin = self.copy()
        twin.chain.reorder(order)
        twin.emission.reorder(order)
        rows = batch.observations[0 : min(batch.n_steps, 200)]
        runs = order[memory.runs(len(order), self.emission.memory)]
        columns = runs @ len(order) ** np.arange(runs.shape[1])
        expected = self.emission.log_likelihood(rows)[:, columns]
        return twin if np.allclose(twin.emission.log_likelihood(rows), expected) else None

    def move_toward(self, other: "Model", share: float | Floats) -> None:
        """Move the parameters a share of the way to another model's; one share, or one a state."""
        for slot, target in zip(self.slots().values(), other.slots().values(), strict=True):
            values, shares = slot.values, np.repeat(share, slot.fanout)
            own_rows = (
                slot.parameter.by_state and values.shape[0] == len(shares) and not slot.owner.ties_
            )
            if own_rows and (values.ndim > 1 or slot.parameter.domain != "simplex"):
                shares = shares.reshape((-1,) + (1,) * (values.ndim - 1))
            else:
                shares = shares.mean()
            slot.assign(values + slot.parameter.range.difference(target.values, values) * shares)
        for part in (*walk(self.emission), self.chain):
            part.refresh()
