"""One pass over a trellis, and how it solves and reports a block of steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmkit.engine.arrays import Floats, Ints, Sums
from hmmkit.engine.block import Block, Mode, Sweep
from hmmkit.engine.choice import run_kernels, suits_relaxing
from hmmkit.engine.schedule import Piece
from hmmkit.engine.trellis import Trellis


class Part(NamedTuple):
    """The results for a piece, as handed to a collector."""

    steps: slice  # in the whole input
    block: Block
    sweep: Sweep
    core: slice  # the same steps in `block` and `sweep`
    starts: Ints  # where sequences begin, counted from the first of these steps


class Outcome(NamedTuple):
    """The totals of some sequences, and the sum of what was collected from them."""

    totals: Floats
    collected: Sums


@dataclass(slots=True)
class Task:
    """What to compute. `collect` runs in threads, and again for steps that are redone."""

    trellis: Trellis
    mode: Mode
    collect: Callable[[Part], Sums] | None = None
    allow_impossible: bool = False
    in_logs: bool = False

    @property
    def may_relax(self) -> bool:
        """Whether the chain suits `relaxed`, and no collector reads its inexact forward rows."""
        needs_rows = self.mode is Mode.FILTER and self.collect is not None
        return not needs_rows and suits_relaxing(self.trellis)

    def whole(self, piece: Piece) -> Outcome:
        """Solve a piece that holds whole sequences."""
        sequences, steps = piece.sequences, slice(piece.begin, piece.end)
        offsets = self.trellis.offsets[sequences.start : sequences.stop + 1] - piece.begin
        block = self.block(piece, steps, self.trellis.start(sequences), offsets)
        sweep = run_kernels(block, self.mode, in_logs=self.in_logs, relax=self.may_relax)
        self.refuse_impossible(sweep, piece.begin)
        return Outcome(sweep.totals, self.report(piece, block, sweep))

    def block(self, piece: Piece, steps: slice, log_start: Floats, offsets: Ints) -> Block:
        """Read the `steps` of a piece and of any margins around it."""
        trellis, core = self.trellis, (piece.begin - steps.start, piece.end - steps.start)
        transitions, weights = trellis.transitions.window(steps), trellis.weights[piece.sequences]
        return Block(log_start, transitions, trellis.scores(steps), offsets, weights, core)

    def report(self, piece: Piece, block: Block, sweep: Sweep) -> Sums:
        """Hand a piece's results to the collector."""
        if self.collect is None:
            return None
        starts = block.offsets[: 0 if piece.cut_before else -1]
        steps = slice(piece.begin, piece.end)
        return self.collect(Part(steps, block, sweep, slice(*block.core), starts))

    def refuse_impossible(self, sweep: Sweep, begin: int) -> None:
        """Raise the error for a sequence that no path explains, unless -inf is an answer."""
        unfinished = sweep.in_logs and not len(sweep.states)
        if unfinished and not self.allow_impossible and sweep.totals.min() == -np.inf:
            raise self.trellis.impossible_at(begin + int(np.argmax(sweep.shifts == -np.inf)))
