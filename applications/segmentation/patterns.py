"""Patterns that kernels can match, where a call of `re` for each match would take too long.

They are parsing expressions: ``a + b`` is a sequence, ``a | b`` takes the first that matches, and
``~a`` looks ahead for a mismatch. Repetition is greedy and gives nothing back.

References
----------
Medeiros and Ierusalimschy (2008). A parsing machine for PEGs. Dynamic Languages Symposium.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add, or_
from typing import NamedTuple

import numpy as np
import regex

from .arrays import N_CODES, Ints, to_text
from .loops import inner

NO_MATCH = -1
STACK_SIZE = 64  # Two numbers for each choice that may be open at once

_TAKE, _TRY, _COMMIT, _REJECT, _BACK, _ACCEPT = range(6)
_UNBOUNDED = 2**62
_ANYWHERE = 1  # The bit of a mask that also admits the end of the text
# Each of these ranges is like its first code point: Han, private use or unassigned.
_UNIFORM = (
    (0x3400, 0x4DC0),
    (0x4E00, 0xA000),
    (0xD800, 0xF900),
    (0x20000, 0x32000),
    (0x40000, 0xE0000),
    (0xE1000, N_CODES),
)


class _Instruction(NamedTuple):
    operation: int
    sets: frozenset[str] | None = None  # The characters that it applies to; by default all
    first: int = 0  # A jump, a label, or the fewest characters to take
    second: int = 0  # The most characters to take


@dataclass(frozen=True)
class Pattern:
    """Instructions, with what a match can begin with: one of `openers` or, if `free`, anything."""

    code: tuple[_Instruction, ...] = ()
    openers: frozenset[str] = frozenset()
    free: bool = True

    def __add__(self, other: "Pattern") -> "Pattern":
        openers = self.openers | other.openers if self.free else self.openers
        return Pattern(self.code + other.code, openers, self.free and other.free)

    def __or__(self, other: "Pattern") -> "Pattern":
        code = self._tried(_Instruction(_COMMIT, first=len(other.code) + 1)) + other.code
        return Pattern(code, self.openers | other.openers, self.free or other.free)

    def __invert__(self) -> "Pattern":
        return Pattern(self._tried(_Instruction(_REJECT)))

    def _tried(self, on_success: _Instruction) -> tuple[_Instruction, ...]:
        """Give code that goes on after its last instruction if the pattern fails."""
        attempt = _Instruction(_TRY, None if self.free else self.openers, len(self.code) + 2)
        return attempt, *self.code, on_success


def chars(members: str, fewest: int = 1, most: int | None = 1) -> Pattern:
    """Match characters of a set, spelt as between the brackets of a regular expression."""
    sets = frozenset([members])
    return Pattern((_Instruction(_TAKE, sets, fewest, most or _UNBOUNDED),), sets, not fewest)


def literal(text: str) -> Pattern:
    """Match these very characters."""
    return reduce(add, (chars(regex.escape(character)) for character in text))


def optional(pattern: Pattern) -> Pattern:
    """Match once if possible."""
    return pattern | Pattern()


def many(pattern: Pattern) -> Pattern:
    """Match as often as possible, if at all. The pattern must take a character."""
    again = _Instruction(_COMMIT, first=-len(pattern.code) - 1)
    return Pattern(pattern._tried(again), pattern.openers)


def some(pattern: Pattern) -> Pattern:
    """Match as often as possible, and at least once."""
    return pattern + many(pattern)


def before(pattern: Pattern) -> Pattern:
    """Match no characters, where the pattern follows."""
    return Pattern((~~pattern).code, pattern.openers, pattern.free)


def after(members: str) -> Pattern:
    """Match no characters, where the one just taken is of a set."""
    return Pattern((_Instruction(_BACK), *chars(members).code))


class Machine(NamedTuple):
    """Patterns, ready for `match`."""

    program: Ints  # Of shape (n_instructions, 4)
    masks: Ints  # For each code point, a bit for each set that holds it
    bits: dict[str, int]  # The bit of each set


def assemble(labelled: list[tuple[int, Pattern]]) -> Machine:
    """Make the program that gives the label of the first pattern to match."""
    ends = (pattern + Pattern((_Instruction(_ACCEPT, first=label),)) for label, pattern in labelled)
    code = reduce(lambda rest, first: first | rest, reversed(list(ends))).code
    named = sorted({members for step in code for members in step.sets or ()})
    bits = {members: _ANYWHERE << k for k, members in enumerate(named, 1)}
    program = [
        (operation, reduce(or_, map(bits.__getitem__, sets)) if sets else _ANYWHERE, first, second)
        for operation, sets, first, second in code
    ]
    return Machine(np.array(program, np.int64), _masks(bits), bits)


def _masks(bits: dict[str, int]) -> Ints:
    distinct = np.ones(N_CODES, np.bool_)
    for begin, end in _UNIFORM:
        distinct[begin + 1 : end] = False
    codes = np.flatnonzero(distinct).astype(np.int32)
    text, masks = to_text(codes), np.full(len(codes), _ANYWHERE, np.int64)
    for members, bit in bits.items():
        for run in regex.finditer(f"[{members}]+", text, regex.V1):
            masks[run.start() : run.end()] |= bit
    return np.repeat(masks, np.diff(codes, append=N_CODES))


@inner
def match(program: Ints, masks: Ints, codes: Ints, at: int, stack: Ints) -> tuple[int, int]:
    """Give the label and the end of a match at an offset. `stack` is room to work in."""
    line = depth = 0
    while True:
        step = program[np.uintp(line)]
        operation, mask, first, second = step[0], step[1], step[2], step[3]
        failed = False
        if operation == _TRY:
            if mask & (masks[np.uintp(codes[np.uintp(at)])] if at < len(codes) else _ANYWHERE):
                stack[np.uintp(2 * depth)], stack[np.uintp(2 * depth + 1)] = line + first, at
                depth += 1
            else:
                line += first - 1
        elif operation == _TAKE:
            begin, limit = at, at + second if second < len(codes) - at else len(codes)
            while at < limit and mask & masks[np.uintp(codes[np.uintp(at)])]:
                at += 1
            failed = at - begin < first
        elif operation == _COMMIT:
            depth, line = depth - 1, line + first - 1
        elif operation == _REJECT:
            depth, failed = depth - 1, True
        elif operation == _BACK:
            at -= 1
        else:
            return first, at
        line += 1
        if failed:
            if not depth:
                return NO_MATCH, at
            depth -= 1
            line, at = stack[np.uintp(2 * depth)], stack[np.uintp(2 * depth + 1)]
