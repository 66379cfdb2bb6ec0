"""The strands' loops over pairs of states, in groups whose sums stay in registers.

A group that would pass the last state repeats it instead. Positions count whole vectors.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

from llvmlite import ir
from numba import types

from hmmkit.engine.codegen import INT32, INT64, Code, Value, operation
from hmmkit.engine.jit import cgutils
from hmmkit.engine.strands.layout import WIDTH
from hmmkit.engine.tiles import STEPS

_GROUP = 3


@contextmanager
def _groups(code: Code, n: Value) -> Iterator[list[Value]]:
    last = code.sub(n, INT64(1))
    with cgutils.for_range_slice(code.builder, INT64(0), n, INT64(_GROUP)) as (first, _):
        states = [code.add(first, INT64(i)) for i in range(_GROUP)]
        yield [code.select(code.icmp_signed("<", j, n), j, last) for j in states]


@operation(types.void, WIDTH)
def multiply(
    code: Code,
    best: Value,
    n: Value,
    matrix: Value,
    down: Value,
    along: Value,
    rows: Value,
    at: Value,
    to: Value,
) -> None:
    """Write at `to` the row at `at` times a matrix with the strides `down` and `along`."""

    def terms(i: Value) -> list[Value]:
        value, weights = code.get(rows, code.add(at, i)), code.gep(matrix, [code.mul(i, down)])
        entries = (code.load(code.gep(weights, [code.mul(j, along)])) for j in targets)
        return [code.both(best, value, weight) for weight in entries]

    def step(i: Value, sums: list[Value]) -> list[Value]:
        return [code.either(best, a, b) for a, b in zip(sums, terms(i), strict=True)]

    with _groups(code, n) as targets:
        for j, value in zip(targets, code.fold(step, 1, n, terms(INT64(0))), strict=True):
            code.put(rows, code.add(to, j), value)


@operation(types.void, WIDTH // 2)
def add_pairs(code: Code, n: Value, before: Value, after: Value, pairs: Value) -> None:
    """Add the outer products of each row of a tile and the next row of another.

    `pairs` has a partial sum for each pair of states, half as wide as the tiles.
    """

    def step(t: Value, sums: list[Value]) -> list[Value]:
        def get(tile: Value, row: Value, state: Value, half: int) -> Value:
            position = code.mul(code.add(code.mul(row, n), state), INT64(2))
            return code.get(tile, code.add(position, INT64(half)))

        for half in range(2):
            left = [get(before, t, i, half) for i in sources]
            right = [get(after, code.add(t, INT64(1)), j, half) for j in targets]
            terms = [code.times(a, b) for a, b in product(left, right)]
            sums = [*map(code.plus, sums, terms)]
        return sums

    with _groups(code, n) as sources, _groups(code, n) as targets:
        arcs = [code.add(code.mul(i, n), j) for i, j in product(sources, targets)]
        sums = code.fold(step, 0, INT64(STEPS), [code.get(pairs, arc) for arc in arcs])
        for arc, value in zip(arcs, sums, strict=True):
            code.put(pairs, arc, value)


@operation(width=WIDTH)
def best_source(
    code: Code, n: Value, matrix: Value, rows: Value, at: Value, targets: Value, ends: Value
) -> Value:
    """Find the first state that is best in the row at `at`, with its weight to the lane's target.

    The lanes of `targets` and of the result hold the bits of integers. The lanes flagged in `ends`
    have no target.
    """
    states = code.bitcast(targets, code.ints)
    columns = [code.gep(matrix, [code.extract_element(states, INT32(k))]) for k in range(WIDTH)]

    def step(i: Value, so_far: list[Value]) -> list[Value]:
        weights, (top, found) = code.floats(ir.Undefined), so_far
        for lane, column in enumerate(columns):
            weight = code.load(code.gep(column, [code.mul(i, n)]))
            weights = code.insert_element(weights, weight, INT32(lane))
        weights = code.select(code.flags(ends), code.spread(0.0), weights)
        scores = code.plus(code.get(rows, code.add(at, i)), weights)
        wins = code.fcmp_ordered(">", scores, top)
        return [code.larger(top, scores), code.select(wins, code.spread(i), found)]

    found = code.fold(step, 0, n, [code.spread(-math.inf), code.ints(0)])[1]
    return code.bitcast(found, code.floats)
