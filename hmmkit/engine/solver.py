"""Running the recursions over any amount of data, in bounded memory and on all cores.

A long sequence is cut into pieces. Each is first solved on its own with a margin on both sides,
since most chains soon forget what lies beyond it. Nothing rests on that hope: neighbours must agree
on the forward message and on the result at their cut, which by induction from both ends makes
every piece exact. A sequence on which they disagree is redone in order, from checkpoints.
"""

from functools import partial
from itertools import groupby

import numpy as np

from hmmkit.engine.arrays import Lazy, Sums, add
from hmmkit.engine.block import SMOOTHING
from hmmkit.engine.schedule import Piece, pieces
from hmmkit.engine.stretches import Stretch, from_margins, in_order
from hmmkit.engine.task import Outcome, Task
from hmmkit.engine.threads import for_each


def solve(task: Task, n_jobs: int | None = None) -> Outcome:
    """Give each sequence's total, and the sum of what the task collects."""
    trellis = task.trellis
    cost = trellis.loglik.cost if isinstance(trellis.loglik, Lazy) else 0.0
    plan = pieces(trellis.offsets, trellis.transitions, cost, task.mode in SMOOTHING)
    totals, collected = task.whole(plan[0]) if len(plan) == 1 else _Assembly(task).run(plan, n_jobs)
    return Outcome(trellis.with_empty(totals), collected)


class _Assembly:
    """The answer so far, which takes in the pieces in order."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.totals = np.zeros(len(task.trellis.offsets) - 1)
        self.collected: Sums = None
        self.disputed: set[int] = set()  # The sequences that must be redone.
        self.begun: Stretch | None = None  # Of the long sequence at hand.

    def run(self, plan: list[Piece], n_jobs: int | None) -> Outcome:
        for_each(self._attempt, plan, self._accept, n_jobs)
        groups = groupby(plan, lambda piece: piece.sequences.start)
        again = [list(group) for sequence, group in groups if sequence in self.disputed]
        for_each(partial(in_order, self.task), again, lambda p, o: self._record(p[0], o), n_jobs)
        return Outcome(self.totals, self.collected)

    def _attempt(self, piece: Piece) -> Outcome | Stretch | None:
        if not (piece.cut_before or piece.cut_after):
            return self.task.whole(piece)
        return None if piece.sequences.start in self.disputed else from_margins(self.task, piece)

    def _accept(self, piece: Piece, found: Outcome | Stretch | None) -> None:
        if isinstance(found, Outcome):
            self._record(piece, found)
            return
        if found and piece.cut_before:
            begun = self.begun
            found = begun.then(found) if begun and begun.next.agrees_with(found.first) else None
        self.begun = found
        if found is None:
            self.disputed.add(piece.sequences.start)
        elif not piece.cut_after:
            self._record(piece, found.outcome())

    def _record(self, piece: Piece, outcome: Outcome) -> None:
        self.totals[piece.sequences] = outcome.totals
        self.collected = add(self.collected, outcome.collected)
