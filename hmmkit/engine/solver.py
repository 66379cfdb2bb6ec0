"""Running the recursions over any amount of data, in bounded memory and on all cores.

A long sequence is cut into pieces. Each is first solved on its own with a margin on both sides,
since most chains soon forget what lies beyond it. Nothing rests on that hope: neighbours must agree
on the forward message and on the result at their cut, which by induction from both ends makes
every piece exact. A sequence on which they disagree is redone in order, from checkpoints.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from hmmkit.engine.arrays import Array, Floats, Ints, add, log
from hmmkit.engine.block import SMOOTHING, Block, Mode, Sweep
from hmmkit.engine.choice import run_kernels
from hmmkit.engine.schedule import Piece, joined, margin, pieces
from hmmkit.engine.strands import FEWEST_STEPS
from hmmkit.engine.threads import for_each
from hmmkit.engine.transitions import RARE
from hmmkit.engine.trellis import Trellis

_AGREEMENT = 1e-11
_UNSETTLED: Floats = np.empty(0)


class Part(NamedTuple):
    """The results for a run of steps, as handed to a collector."""

    steps: slice  # in the whole input
    sweep: Sweep
    core: slice  # the same steps in `sweep`
    starts: Ints  # where sequences begin, counted from the first of these steps


class _Outcome(NamedTuple):
    """What a piece adds to the answer, and its forward messages and results at its two cuts."""

    totals: Any = 0.0
    collected: Any = None
    entry: Any = None
    exit: Any = None
    first_state: Array = _UNSETTLED
    next_state: Array = _UNSETTLED

    def joined(self, new: "_Outcome") -> "_Outcome":
        return _Outcome(self.totals + new.totals, add(self.collected, new.collected), *new[2:])

    def as_scores(self) -> Floats:
        """Give scores for the first step that stand for it and for all the steps after it."""
        if self.first_state.dtype.kind == "i":
            return log(np.arange(len(self.entry)) == self.first_state)
        return np.asarray(log(self.first_state) - np.where(self.first_state > 0, self.entry, 0))

    def leads_into(self, right: "_Outcome") -> bool:
        if len(self.next_state) != len(right.first_state):
            return False  # Only one was relaxed, and the other has no posterior to vouch for it.
        pairs = zip(
            self.exit.tolist() + self.next_state.tolist(),
            right.entry.tolist() + right.first_state.tolist(),
            strict=True,
        )
        return all(a == b or abs(a - b) < _AGREEMENT for a, b in pairs)


@dataclass(slots=True)
class Solver:
    """One pass over a trellis. `collect` runs in threads, and again for steps that are redone."""

    trellis: Trellis
    mode: Mode
    collect: Callable[[Part], Any] | None = None
    allow_impossible: bool = False
    in_logs: bool = False

    def run(self, n_jobs: int | None = None) -> tuple[Floats, Any]:
        """Give each sequence's total, and the sum of what `collect` returns."""
        trellis, smoothing = self.trellis, self.mode in SMOOTHING
        cost = getattr(trellis.loglik, "cost", 0.0)
        plan = pieces(trellis.offsets, trellis.transitions, cost, smoothing)
        outcome = self._whole(plan[0]) if len(plan) == 1 else self._all(plan, n_jobs)
        return trellis.with_empty(outcome.totals), outcome.collected

    def _all(self, plan: list[Piece], n_jobs: int | None) -> _Outcome:
        totals, collected = np.zeros(len(self.trellis.offsets) - 1), None
        disputed: set[int] = set()
        so_far = _Outcome()

        def attempt(piece: Piece) -> _Outcome | None:
            if not (piece.cut_before or piece.cut_after):
                return self._whole(piece)
            steps = margin(piece, self.trellis.transitions)
            if piece.sequences.start in disputed or not steps:
                return None
            outcome = self._stretch(piece, steps)
            return outcome if outcome.totals > -np.inf else None

        def accept(piece: Piece, outcome: _Outcome | None) -> None:
            nonlocal so_far
            if (
                outcome is None
                or piece.sequences.start in disputed
                or (piece.cut_before and not so_far.leads_into(outcome))
            ):
                disputed.add(piece.sequences.start)
                return
            so_far = so_far.joined(outcome) if piece.cut_before else outcome
            if not piece.cut_after:
                record([piece], so_far)

        def record(run: list[Piece], outcome: _Outcome) -> None:
            nonlocal collected
            totals[run[0].sequences] = outcome.totals
            collected = add(collected, outcome.collected)

        for_each(attempt, plan, accept, n_jobs)
        runs = groupby(plan, lambda piece: piece.sequences.start)
        for_each(self._in_order, [[*run] for key, run in runs if key in disputed], record, n_jobs)
        return _Outcome(totals, collected)

    def _whole(self, piece: Piece) -> _Outcome:
        sequences, begin, end = piece[:3]
        offsets = self.trellis.offsets[sequences.start : sequences.stop + 1]
        offsets = offsets - begin if begin else offsets
        steps, start = slice(begin, end), self.trellis.start(sequences)
        block = self._block(piece, steps, start, offsets)
        sweep = run_kernels(block, self.mode, in_logs=self.in_logs, may_relax=self._may_relax())
        self._refuse_impossible(sweep, begin)
        part = Part(steps, sweep, slice(0, end - begin), offsets[:-1])
        return _Outcome(sweep.totals, self.collect and self.collect(part))

    def _in_order(self, run: list[Piece]) -> _Outcome:
        """Solve a long sequence forward, and then backward from the checkpoints."""
        outcome, run = _Outcome(), joined(run, self.trellis.transitions)
        if self.mode is Mode.FILTER:
            for piece in run:
                outcome = outcome.joined(self._stretch(piece, entry=outcome.exit))
            return outcome
        entries, ending = [None], None
        for piece in run[:-1]:
            entries.append(self._stretch(piece, entry=entries[-1], scouting=True).exit)
        for piece, entry in zip(run[::-1], entries[::-1], strict=True):
            outcome = outcome.joined(self._stretch(piece, entry=entry, ending=ending))
            ending = outcome.as_scores()
        return outcome

    def _stretch(
        self,
        piece: Piece,
        margin: int = 0,
        entry: Floats | None = None,
        ending: Floats | None = None,
        scouting: bool = False,
    ) -> _Outcome:
        """Solve a piece of a long sequence, from margins or else from its neighbours' messages."""
        transitions, best = self.trellis.transitions, self.mode is Mode.VITERBI
        mode = Mode.FILTER if scouting and not best else self.mode
        relax = margin > 0 and self._may_relax()
        low = piece.begin - margin * piece.cut_before
        high = piece.end + (1 + margin * (mode is not Mode.FILTER or relax)) * piece.cut_after
        begin, end = piece.begin - low, piece.end - low
        if entry is None:
            anywhere = np.zeros(transitions.n_states)
            entry = anywhere if piece.cut_before else self.trellis.start(piece.sequences)[0]
        offsets = np.array((0, high - low))
        block = self._block(piece, slice(low, high), entry[None], offsets)
        if ending is not None:
            block = block._replace(loglik=np.vstack((block.loglik[:-1], ending)))
        sweep = run_kernels(block, mode, in_logs=self.in_logs, may_relax=relax)
        if not margin:
            self._refuse_impossible(sweep, low)
        elif sweep.totals[0] == -np.inf:
            return _Outcome(-np.inf)
        combine = np.maximum if best else np.logaddexp

        def message(step: int) -> tuple[Floats, float]:
            """Give the scores that enter a step, and the level that was taken out of them."""
            row = sweep.log_rows(slice(step - 1, step))[0]
            level = combine.reduce(row)
            if level == -np.inf or step == high - low:
                return row, level
            return transitions.advance(row - level, low + step, combine), level

        entry, level_before = message(begin) if begin else (entry, 0.0)
        onward, level = message(end)
        total = sweep.shifts[begin:end].sum() + level - level_before
        starts = offsets[: 0 if piece.cut_before else 1]
        part = Part(slice(piece.begin, piece.end), sweep, slice(begin, end), starts)
        collected = self.collect(part) if self.collect and not scouting else None
        at_cuts = (sweep.states[step : step + 1].flatten() for step in (begin, end))
        return _Outcome(total, collected, entry, onward, *at_cuts)

    def _block(self, piece: Piece, steps: slice, start: Floats, offsets: Ints) -> Block:
        trellis, core = self.trellis, (piece.begin - steps.start, piece.end - steps.start)
        transitions, weights = trellis.transitions.window(steps), trellis.weights[piece.sequences]
        return Block(start, transitions, trellis.scores(steps), offsets, weights, core)

    def _may_relax(self) -> bool:
        """Tell whether there are forbidden moves, enough steps, and no use for forward rows."""
        transitions = self.trellis.transitions
        return (
            self.trellis.n_steps >= FEWEST_STEPS
            and not (transitions.varying or transitions.sparse)
            and (self.mode is not Mode.FILTER or self.collect is None)
            and transitions.extent[0] < RARE
        )

    def _refuse_impossible(self, sweep: Sweep, begin: int) -> None:
        unfinished = sweep.in_logs and not len(sweep.states)
        if unfinished and not self.allow_impossible and sweep.totals.min() == -np.inf:
            raise self.trellis.impossible_at(begin + int(np.argmax(sweep.shifts == -np.inf)))
