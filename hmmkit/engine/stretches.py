"""Solving a long sequence a stretch at a time: from margins, or else in order from checkpoints."""

from typing import NamedTuple

import numpy as np

from hmmkit.engine.arrays import Array, Floats, Sums, add, log
from hmmkit.engine.block import Block, Mode, Sweep
from hmmkit.engine.choice import run_if_forgetful, run_kernels
from hmmkit.engine.schedule import Piece, joined, margin
from hmmkit.engine.task import Outcome, Task

_AGREEMENT = 1e-11


class Cut(NamedTuple):
    """What one stretch knows of the step at which two meet."""

    message: Floats  # the normalised log-scores that enter the step
    result: Array  # its posteriors or best state; empty after a forward pass alone
    level: float = 0.0  # what the normalisation took out

    def agrees_with(self, other: "Cut") -> bool:
        """Tell whether two stretches say the same. A result that one lacks proves nothing."""
        ours, theirs = (cut.message.tolist() + cut.result.tolist() for cut in (self, other))
        pairs = zip(ours, theirs, strict=False)
        return len(ours) == len(theirs) and all(a == b or abs(a - b) < _AGREEMENT for a, b in pairs)

    def as_scores(self) -> Floats:
        """Give scores for this step that stand for it and for all the steps after it."""
        if self.result.dtype.kind == "i":
            return log(np.arange(len(self.message)) == self.result)
        return log(self.result) - np.where(self.result > 0, self.message, 0)


class Stretch(NamedTuple):
    """What consecutive steps add to the answer, and their two ends."""

    total: float
    collected: Sums
    first: Cut
    next: Cut

    def then(self, later: "Stretch") -> "Stretch":
        """Join the stretch that follows."""
        collected = add(self.collected, later.collected)
        return Stretch(self.total + later.total, collected, self.first, later.next)

    def outcome(self) -> Outcome:
        """Give the answer for a sequence that this stretch covers."""
        return Outcome(np.array([self.total]), self.collected)


def from_margins(task: Task, piece: Piece) -> Stretch | None:
    """Solve a piece alone, with extra steps on both sides in which the chain may forget."""
    if not (extra := margin(piece, task.trellis.transitions)):
        return None
    relax = task.may_relax
    looks_ahead = relax or task.mode is not Mode.FILTER
    before, after = extra * piece.cut_before, (1 + extra * looks_ahead) * piece.cut_after
    block = _block(task, piece, slice(piece.begin - before, piece.end + after), None)
    sweep = run_if_forgetful(block, task.mode, in_logs=task.in_logs, relax=relax)
    return _stretch(task, piece, block, sweep) if sweep and sweep.totals[0] > -np.inf else None


def in_order(task: Task, pieces: list[Piece]) -> Outcome:
    """Solve a sequence forward, and then backward from the messages kept at each cut."""
    pieces = joined(pieces, task.trellis.transitions)
    if task.mode is Mode.FILTER:
        solved = _exactly(task, pieces[0], None, None)
        for piece in pieces[1:]:
            solved = solved.then(_exactly(task, piece, solved.next.message, None))
        return solved.outcome()
    scout = Task(task.trellis, Mode.VITERBI if task.mode is Mode.VITERBI else Mode.FILTER)
    entries: list[Floats | None] = [None]
    for piece in pieces[:-1]:
        entries.append(_exactly(scout, piece, entries[-1], None).next.message)
    solved = _exactly(task, pieces.pop(), entries.pop(), None)
    while pieces:
        solved = _exactly(task, pieces.pop(), entries.pop(), solved.first.as_scores()).then(solved)
    return solved.outcome()


def _exactly(task: Task, piece: Piece, entry: Floats | None, ending: Floats | None) -> Stretch:
    """Solve a piece from the message that enters it, and scores for the step that follows it."""
    block = _block(task, piece, slice(piece.begin, piece.end + piece.cut_after), entry)
    if ending is not None:
        block = block._replace(loglik=np.vstack((block.loglik[:-1], ending)))
    sweep = run_kernels(block, task.mode, in_logs=task.in_logs, relax=False)
    task.refuse_impossible(sweep, piece.begin)
    return _stretch(task, piece, block, sweep)


def _block(task: Task, piece: Piece, steps: slice, entry: Floats | None) -> Block:
    if entry is None:
        anywhere = np.zeros(task.trellis.transitions.n_states)
        entry = anywhere if piece.cut_before else task.trellis.start(piece.sequences)[0]
    return task.block(piece, steps, entry[None], np.array((0, steps.stop - steps.start)))


def _stretch(task: Task, piece: Piece, block: Block, sweep: Sweep) -> Stretch:
    first, last = (_cut(block, sweep, step, task.mode) for step in block.core)
    total = sweep.shifts[slice(*block.core)].sum() + last.level - first.level
    return Stretch(total, task.report(piece, block, sweep), first, last)


def _cut(block: Block, sweep: Sweep, step: int, mode: Mode) -> Cut:
    result = sweep.states[step : step + 1].flatten()
    if not step:
        return Cut(block.log_start[0], result)
    combine = np.maximum if mode is Mode.VITERBI else np.logaddexp
    row = sweep.log_rows(slice(step - 1, step))[0]
    level = combine.reduce(row)
    if level > -np.inf and step < len(block.loglik):
        row = block.transitions.advance(row - level, step, combine)
    return Cut(row, result, level)
