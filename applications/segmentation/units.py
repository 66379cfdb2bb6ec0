"""Reading text as units, the steps that get a tag. No word ends inside a unit."""

from functools import cache
from typing import NamedTuple

import numpy as np

from hmmkit.engine import kernel

from .arrays import Ints
from .grammar import ITSELF, MARKS, PLAIN, UNITS
from .loops import stage
from .patterns import STACK_SIZE, assemble, match
from .symbols import EDGE, LAST_ALONE, folding

# What is settled about the gap before a unit.
FREE, CUT, JOIN = range(3)


class Units(NamedTuple):
    """The units of a text, between two added units of the symbol EDGE."""

    symbols: Ints
    starts: Ints  # Where each begins in the text
    gaps: Ints  # FREE, CUT or JOIN before each


@cache
def tables() -> tuple[Ints, Ints, int, int, Ints]:
    """Give the arguments that `scan` takes after the text."""
    program, masks, bits = assemble(UNITS)
    return program, masks, bits[PLAIN], bits[MARKS], folding()


def find_units(codes: Ints) -> Units:
    """Read the code points of a text."""
    return Units(*_scan(codes, *tables()))


@stage
def scan(
    codes: Ints, program: Ints, masks: Ints, plain: int, mark: int, folded: Ints
) -> tuple[Ints, Ints, Ints]:
    """Give the fields of `Units`."""
    n = len(codes) + 2
    room = np.empty(3 * n + STACK_SIZE, np.int32)
    symbols, starts, gaps, stack = room[:n], room[n : 2 * n], room[2 * n : 3 * n], room[3 * n :]
    symbols[0], starts[0], gaps[0] = EDGE, 0, CUT
    at, t, previous = 0, 1, EDGE
    while at < len(codes):
        code, end = np.uintp(codes[np.uintp(at)]), at + 1
        symbol = folded[code]
        following = masks[np.uintp(codes[np.uintp(end)])] if end < len(codes) else 0
        if following & mark or not masks[code] & plain:
            label, end = match(program, masks, codes, at, stack)
            symbol = symbol if label == ITSELF else label
        k, alone = np.uintp(t), (previous <= LAST_ALONE) | (symbol <= LAST_ALONE)
        symbols[k], starts[k], gaps[k] = symbol, at, CUT * alone
        at, t, previous = end, t + 1, symbol
    symbols[t], starts[t], gaps[t] = EDGE, at, CUT
    return symbols[: t + 1], starts[: t + 1], gaps[: t + 1]


_scan = kernel(scan)
