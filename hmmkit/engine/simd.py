"""The operations on vectors of floats that kernels are written in.

A recursion cannot be vectorised over time, and compilers do not vectorise the short loops over
states by themselves. LLVM maps these vectors to whatever registers the processor has.

A vector's width is part of its type. Kernels receive it as the length of a tuple, ``lanes``, so
that numba compiles one version per width. Positions are flat indices into C-ordered arrays, and
are not checked.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types

from hmmkit.engine.codegen import INT8, INT32, INT64, Code, Operation, Rows, Value, operation, tree
from hmmkit.engine.jit import CPU_FEATURES, cgutils

Lanes = tuple[int, ...]
Vector: TypeAlias = Any  # A value of the vector type, which exists only inside kernels.

# The floats in one register. Kernels size their vectors by it, so that their sums never spill.
NATIVE = 8 if "+avx512f" in CPU_FEATURES else 4

_NODES = np.cos(np.pi * (np.arange(10) + 0.5) / 10) * math.log(2) / 2
_EXP_SERIES = [1.0, *np.polyfit(_NODES, np.expm1(_NODES) / _NODES, 8)[::-1].tolist()]
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


def lanes_for(count: int) -> Lanes:
    """Give a tuple as long as the narrowest vector that holds `count` values."""
    return (0,) * max(2, 1 << (count - 1).bit_length())


@operation()
def full(code: Code, lanes: Value, value: Value) -> Value:
    """Put one value in every lane."""
    return code.spread(value)


@operation()
def load(code: Code, lanes: Value, array: Value, index: Value) -> Value:
    """Read a vector."""
    return code.row(array, index)


@operation()
def load_first(
    code: Code, lanes: Value, array: Value, index: Value, count: Value, fill: Value
) -> Value:
    """Read the first `count` lanes, and give the others the value `fill`."""
    return code.some(array, index, count, fill)


@operation(types.void)
def store(code: Code, array: Value, index: Value, vector: Value) -> None:
    """Write a vector."""
    code.store(vector, code.at(array, index), align=8)


@operation(types.void)
def store_first(code: Code, array: Value, index: Value, count: Value, vector: Value) -> None:
    """Write the first `count` lanes, which are at least one."""
    if code.width > NATIVE or NATIVE > 4:
        target, marks = code.at(array, index), code.first(count)
        code.masked("store", ir.VoidType(), vector, target, INT32(8), marks)
        return
    # Without AVX-512, a masked store is slower than these. Spare lanes land under the last one.
    last = code.sub(count, INT64(1))
    for lane in map(INT64, reversed(range(code.width))):
        place = code.add(index, code.select(code.icmp_signed("<", lane, count), lane, last))
        code.store(code.extract_element(vector, lane), code.gep(array, [place]))


def of_width(width: int) -> tuple[Operation, Operation, Operation]:
    """Make ``get``, ``put`` and ``spread``, for arrays whose positions count whole vectors."""

    @operation(width=width)
    def get(code: Code, array: Value, position: Value) -> Value:
        return code.get(array, position)

    @operation(types.void, width)
    def put(code: Code, array: Value, position: Value, vector: Value) -> None:
        code.put(array, position, code.spread(vector))

    @operation(width=width)
    def spread(code: Code, array: Value, index: Value) -> Value:
        """Put the one number at a flat index in every lane."""
        return code.spread(code.load(code.gep(array, [index])))

    return get, put, spread


@operation()
def plus(code: Code, best: Value, a: Value, b: Value) -> Value:
    """Join alternatives: add probabilities or, for the `best` path, take the larger score."""
    return code.either(best, a, b)


@operation()
def times(code: Code, best: Value, a: Value, b: Value) -> Value:
    """Join consecutive events: multiply probabilities or, for the `best` path, add scores."""
    return code.both(best, a, b)


@operation()
def maximum(code: Code, a: Value, b: Value) -> Value:
    """Take the larger value in each lane; `a` if either is NaN."""
    return code.larger(code.spread(a), code.spread(b))


@operation()
def minimum(code: Code, a: Value, b: Value) -> Value:
    """Take the smaller value in each lane; `a` if either is NaN."""
    return code.select(code.fcmp_ordered("<", b, a), b, a)


@operation()
def where(code: Code, bits: Value, a: Value, b: Value) -> Value:
    """Take `a` in the lanes whose bit is set in an integer, and `b` in the others."""
    return code.select(code.flags(bits), code.spread(a), code.spread(b))


@operation()
def above(code: Code, vector: Value, limit: Value, a: Value, b: Value) -> Value:
    """Take `a` in the lanes where a vector exceeds a limit, and `b` in the others."""
    exceeds = code.fcmp_ordered(">", vector, code.spread(limit))
    return code.select(exceeds, code.spread(a), code.spread(b))


@operation(types.void)
def transpose(
    code: Code,
    lanes: Value,
    source: Value,
    at: Value,
    stride: Value,
    end: Value,
    target: Value,
    to: Value,
    step: Value,
) -> None:
    """Copy a square, turned over. Its rows are `stride` apart, and zero from the position `end`."""
    n = code.width
    starts = [code.add(at, code.mul(stride, INT64(i))) for i in range(n)]
    slots = [cgutils.alloca_once(code.builder, code.floats) for _ in starts]
    inside = code.icmp_signed("<=", code.add(starts[-1], INT64(n)), end)
    with code.if_else(inside, likely=True) as (whole, ragged):
        with whole:
            for start, slot in zip(starts, slots, strict=True):
                code.store(code.row(source, start), slot)
        with ragged:
            for start, slot in zip(starts, slots, strict=True):
                code.store(code.some(source, start, code.sub(end, start), 0.0), slot)
    rows = [*map(code.load, slots)]
    for bit in (1 << power for power in range(n.bit_length() - 1)):
        # Swap this bit of the row's number with that of the column's.
        rows = [
            code.shuffle_vector(
                rows[i & ~bit],
                rows[i | bit],
                ir.VectorType(INT32, n)([j & ~bit | i & bit | n * bool(j & bit) for j in range(n)]),
            )
            for i in range(n)
        ]
    for i, row in enumerate(rows):
        code.store(row, code.at(target, code.add(to, code.mul(step, INT64(i)))), align=8)


@operation(types.float64)
def total(code: Code, vector: Value) -> Value:
    """Add up the lanes."""
    return code.across(code.plus, vector)


@operation(types.float64)
def peak(code: Code, vector: Value) -> Value:
    """Find the largest lane."""
    return code.across(code.larger, vector)


@operation(types.boolean)
def within(code: Code, vector: Value, low: Value, high: Value) -> Value:
    """Tell whether every lane is between two limits, and none is NaN."""
    above = code.fcmp_ordered(">=", vector, code.spread(low))
    below = code.fcmp_ordered("<=", vector, code.spread(high))
    return code.every(code.and_(above, below))


@operation(types.boolean)
def same_bits(code: Code, a: Value, b: Value) -> Value:
    """Tell whether two vectors are identical."""
    return code.every(code.icmp_signed("==", *(code.bitcast(v, code.ints) for v in (a, b))))


@operation()
def exp(code: Code, x: Value) -> Value:
    """Exponentiate values up to 700, to 13 digits; below -700 gives 0."""
    # x = n ln 2 + r. Adding 1.5 * 2**52 rounds n, and leaves n + 1023 in the lowest bits.
    magic = 1.5 * 2**52 + 1023
    biased = code.plus(code.times(x, 1 / math.log(2)), magic)
    n = code.plus(biased, -magic)
    r = code.plus(x, code.times(n, -math.log(2)))
    power = code.bitcast(code.shl(code.bitcast(biased, code.ints), code.ints(52)), code.floats)
    value = code.times(code.polynomial(r, _EXP_SERIES), power)
    return code.select(code.fcmp_ordered("<", x, code.spread(-700.0)), code.spread(0.0), value)


@operation()
def log(code: Code, x: Value) -> Value:
    """Take the logarithm of positive, finite values."""
    # x = 2**n m with m around 1, and log m = 2 atanh((m - 1) / (m + 1)).
    bits = code.bitcast(x, code.ints)
    n = code.ashr(code.sub(bits, code.ints(_SQRT_HALF_BITS)), code.ints(52))
    m = code.bitcast(code.sub(bits, code.shl(n, code.ints(52))), code.floats)
    s = code.fdiv(code.plus(m, -1.0), code.plus(m, 1.0))
    series = code.polynomial(code.times(s, s), [2 / (2 * k + 1) for k in range(10)])
    return code.plus(code.times(s, series), code.times(code.sitofp(n, code.floats), math.log(2)))


@operation()
def product(code: Code, vector: Value, count: Value, matrix: Value, index: Value) -> Value:
    """Multiply a row vector, zero after `count` lanes, by the square matrix at `index`."""

    def step(state: list[Value], rows: Rows) -> list[Value]:
        terms = tree(code.plus, [code.times(lane, code.row(matrix, index, i)) for i, lane in rows])
        return [code.plus(state[0], terms) if state else terms]

    return code.over_rows(vector, count, [code.spread(0.0)], step)[0]


@operation()
def best_product(
    code: Code, vector: Value, count: Value, matrix: Value, index: Value, back: Value, at: Value
) -> Value:
    """Do `product` with (max, +) for (+, *), and write the first best rows to the bytes `back`."""

    def better(a: Value, b: Value) -> Value:
        wins = code.fcmp_ordered(">", b[0], a[0])
        return code.larger(a[0], b[0]), code.select(wins, b[1], a[1])

    def step(state: list[Value], rows: Rows) -> Value:
        terms = [(code.plus(lane, code.row(matrix, index, i)), code.spread(i)) for i, lane in rows]
        return better(state, tree(better, terms)) if state else tree(better, terms)

    best, row = code.over_rows(vector, count, [code.spread(-math.inf), code.ints(0)], step)
    code.store(code.trunc(row, ir.VectorType(INT8, code.width)), code.at(back, at), align=1)
    return best


@operation(types.void)
def add_outer(
    code: Code, matrix: Value, index: Value, column: Value, count: Value, row: Value
) -> None:
    """Add `column`, zero after `count` lanes, times `row` to the square matrix at `index`."""

    def step(state: list[Value], rows: Rows) -> list[Value]:
        for i, lane in rows:
            value = code.plus(code.row(matrix, index, i), code.times(lane, row))
            code.store(value, code.at(matrix, index, i), align=8)
        return []

    code.over_rows(column, count, [], step)
