"""A vector of floats that kernels can hold in registers, and its basic operations.

A recursion cannot be vectorised over time, and compilers do not vectorise the short loops over
states by themselves. LLVM maps these vectors to whatever registers the processor has.

A vector's width is part of its type. Kernels receive it as the length of a tuple, ``lanes``, so
that numba compiles one version per width. Positions are flat indices into C-ordered arrays, and
are not checked.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = tuple[int, ...]

_DOUBLE, _FLOAT = ir.DoubleType(), types.float64
_INT8, _INT32, _INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_ZERO = _INT64(0)
_NODES = np.cos(np.pi * (np.arange(10) + 0.5) / 10) * math.log(2) / 2
_EXP_SERIES = [1.0, *np.polyfit(_NODES, np.expm1(_NODES) / _NODES, 8)[::-1].tolist()]
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


class _VectorType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector{count}")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(_DOUBLE, vector.count))


register_model(_VectorType)(_VectorModel)


class _Code:
    """Emits LLVM instructions for vectors of one width."""

    def __init__(self, builder: Any, width: int) -> None:
        self.builder, self.width = builder, width
        self.floats = ir.VectorType(_DOUBLE, width)
        self.ints = ir.VectorType(_INT64, width)

    def __getattr__(self, instruction: str) -> Any:
        return getattr(self.builder, instruction)

    def shuffle(self, vector: Any, order: list[int]) -> Any:
        return self.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))

    def lane(self, vector: Any, index: int) -> Any:
        return self.shuffle(vector, [index] * self.width)

    def spread(self, value: Any) -> Any:
        if isinstance(value, float):
            return self.floats([value] * self.width)
        if isinstance(value.type, ir.VectorType):
            return value
        empty = ir.VectorType(value.type, self.width)(ir.Undefined)
        return self.lane(self.insert_element(empty, value, _INT32(0)), 0)

    def at(self, data: Any, index: Any, row: Any = _ZERO) -> Any:
        address = self.gep(data, [self.add(index, self.mul(row, _INT64(self.width)))])
        return self.bitcast(address, ir.VectorType(data.type.pointee, self.width).as_pointer())

    def row(self, data: Any, index: Any, row: Any = _ZERO) -> Any:
        return self.load(self.at(data, index, row), align=8)

    def first(self, count: Any) -> Any:
        return self.icmp_signed("<", self.ints(list(range(self.width))), self.spread(count))

    def larger(self, a: Any, b: Any) -> Any:
        return self.select(self.fcmp_ordered(">", b, a), b, a)

    def plus(self, a: Any, b: Any) -> Any:
        return self.fadd(a, self.spread(b), flags=["contract"])

    def times(self, a: Any, b: Any) -> Any:
        return self.fmul(self.spread(a), self.spread(b), flags=["contract"])

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        """Evaluate the even and the odd terms side by side, each by Horner's rule."""
        square = self.times(x, x)
        even, odd = (
            reduce(
                lambda value, term: self.plus(self.times(square, value), term),
                coefficients[parity::2][::-1],
            )
            for parity in (0, 1)
        )
        return self.plus(self.times(odd, x), even)

    def over_rows(self, vector: Any, count: Any, start: list[Any], step: Any) -> list[Any]:
        """Fold ``step(state, [(row number, that lane spread out), ...])`` over the first rows."""
        if self.width <= 4:
            return list(step(None, [(_INT64(i), self.lane(vector, i)) for i in range(self.width)]))
        # Lanes of a wide vector spread faster from memory, and a loop skips the padding.
        group = 2 if self.width == 8 else 4
        cell, *slots = (
            cgutils.alloca_once_value(self.builder, value) for value in (vector, *start)
        )
        lanes = self.bitcast(cell, _DOUBLE.as_pointer())
        with cgutils.for_range_slice(self.builder, _INT64(0), count, _INT64(group)) as (first, _):
            numbers = [self.add(first, _INT64(i)) for i in range(group)]
            rows = [(i, self.spread(self.load(self.gep(lanes, [i])))) for i in numbers]
            for slot, value in zip(slots, step([*map(self.load, slots)], rows), strict=True):
                self.store(value, slot)
        return [*map(self.load, slots)]

    def across(self, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
        width = self.width
        while width := width // 2:
            halves = (list(range(start, start + width)) for start in (0, width))
            vector = combine(*(self.shuffle(vector, half) for half in halves))
        return self.extract_element(vector, _INT32(0))

    def masked(self, verb: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.masked.{verb}.v{self.width}f64.p0"
        return self.call(cgutils.get_or_insert_function(self.module, signature, name), arguments)


def _tree(combine: Callable[[Any, Any], Any], terms: list[Any]) -> Any:
    """Combine neighbours pairwise, which keeps the chain of dependent instructions short."""
    while len(terms) > 1:
        terms = [combine(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


def _operation(result: Any = _VectorType) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn ``emit(code, *values)`` into a function for kernels. Arrays arrive as pointers."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kinds = signature.args[0]
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True)
            ]
            return emit(_Code(builder, _width(kinds)), *values)

        def typed(context: Any, *kinds: Any) -> Any:
            returned = _VectorType(_width(kinds)) if result is _VectorType else result
            return returned(types.StarArgTuple.from_types(kinds)), generate

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return define


def _width(kinds: Any) -> int:
    return next(int(k.count) for k in kinds if isinstance(k, _VectorType | types.UniTuple))


@_operation()
def full(code: _Code, lanes: Any, value: Any) -> Any:
    """Put one value in every lane."""
    return code.spread(value)


@_operation()
def load(code: _Code, lanes: Any, array: Any, index: Any) -> Any:
    """Read a vector."""
    return code.row(array, index)


@_operation()
def load_first(code: _Code, lanes: Any, array: Any, index: Any, count: Any, fill: Any) -> Any:
    """Read the first `count` lanes, and give the others the value `fill`."""
    arguments = code.at(array, index), _INT32(8), code.first(count), code.spread(fill)
    return code.masked("load", code.floats, *arguments)


@_operation(types.void)
def store(code: _Code, array: Any, index: Any, vector: Any) -> None:
    """Write a vector."""
    code.store(vector, code.at(array, index), align=8)


@_operation(types.void)
def store_first(code: _Code, array: Any, index: Any, count: Any, vector: Any) -> None:
    """Write the first `count` lanes."""
    code.masked("store", ir.VoidType(), vector, code.at(array, index), _INT32(8), code.first(count))


@_operation()
def maximum(code: _Code, a: Any, b: Any) -> Any:
    """Take the larger value in each lane; `a` if either is NaN."""
    return code.larger(code.spread(a), code.spread(b))


@_operation(types.float64)
def total(code: _Code, vector: Any) -> Any:
    """Add up the lanes."""
    return code.across(code.plus, vector)


@_operation(types.float64)
def peak(code: _Code, vector: Any) -> Any:
    """Find the largest lane."""
    return code.across(code.larger, vector)


@_operation(types.boolean)
def within(code: _Code, vector: Any, low: Any, high: Any) -> Any:
    """Tell whether every lane is between two limits, and none is NaN."""
    above = code.fcmp_ordered(">=", vector, code.spread(low))
    below = code.fcmp_ordered("<=", vector, code.spread(high))
    bits = ir.IntType(code.width)
    return code.icmp_signed("==", code.bitcast(code.and_(above, below), bits), bits(-1))


@_operation()
def exp(code: _Code, x: Any) -> Any:
    """Exponentiate values up to 700, to 13 digits; below -700 gives 0."""
    # x = n ln 2 + r. Adding 1.5 * 2**52 rounds n, and leaves n + 1023 in the lowest bits.
    magic = 1.5 * 2**52 + 1023
    biased = code.plus(code.times(x, 1 / math.log(2)), magic)
    n = code.plus(biased, -magic)
    r = code.plus(x, code.times(n, -math.log(2)))
    power = code.bitcast(code.shl(code.bitcast(biased, code.ints), code.ints(52)), code.floats)
    value = code.times(code.polynomial(r, _EXP_SERIES), power)
    return code.select(code.fcmp_ordered("<", x, code.spread(-700.0)), code.spread(0.0), value)


@_operation()
def log(code: _Code, x: Any) -> Any:
    """Take the logarithm of positive, finite values."""
    # x = 2**n m with m around 1, and log m = 2 atanh((m - 1) / (m + 1)).
    bits = code.bitcast(x, code.ints)
    n = code.ashr(code.sub(bits, code.ints(_SQRT_HALF_BITS)), code.ints(52))
    m = code.bitcast(code.sub(bits, code.shl(n, code.ints(52))), code.floats)
    s = code.fdiv(code.plus(m, -1.0), code.plus(m, 1.0))
    series = code.polynomial(code.times(s, s), [2 / (2 * k + 1) for k in range(10)])
    return code.plus(code.times(s, series), code.times(code.sitofp(n, code.floats), math.log(2)))


@_operation()
def product(code: _Code, vector: Any, count: Any, matrix: Any, index: Any) -> Any:
    """Multiply a row vector, zero after `count` lanes, by the square matrix at `index`."""

    def step(state: Any, rows: list[Any]) -> list[Any]:
        terms = _tree(code.plus, [code.times(lane, code.row(matrix, index, i)) for i, lane in rows])
        return [code.plus(state[0], terms) if state else terms]

    return code.over_rows(vector, count, [code.spread(0.0)], step)[0]


@_operation()
def best_product(
    code: _Code, vector: Any, count: Any, matrix: Any, index: Any, back: Any, at: Any
) -> Any:
    """Do `product` with (max, +) for (+, *), and write the first best rows to the bytes `back`."""

    def better(a: Any, b: Any) -> Any:
        wins = code.fcmp_ordered(">", b[0], a[0])
        return code.larger(a[0], b[0]), code.select(wins, b[1], a[1])

    def step(state: Any, rows: list[Any]) -> Any:
        terms = [(code.plus(lane, code.row(matrix, index, i)), code.spread(i)) for i, lane in rows]
        return better(state, _tree(better, terms)) if state else _tree(better, terms)

    best, row = code.over_rows(vector, count, [code.spread(-math.inf), code.ints(0)], step)
    code.store(code.trunc(row, ir.VectorType(_INT8, code.width)), code.at(back, at), align=1)
    return best


@_operation(types.void)
def add_outer(code: _Code, matrix: Any, index: Any, column: Any, count: Any, row: Any) -> None:
    """Add `column`, zero after `count` lanes, times `row` to the square matrix at `index`."""

    def step(state: Any, rows: list[Any]) -> list[Any]:
        for i, lane in rows:
            value = code.plus(code.row(matrix, index, i), code.times(lane, row))
            code.store(value, code.at(matrix, index, i), align=8)
        return []

    code.over_rows(column, count, [], step)


def _define_arithmetic(instruction: str, *symbols: Callable[[Any, Any], Any]) -> None:
    def typing(context: Any) -> Any:
        return lambda a, b: next((x for x in (a, b) if isinstance(x, _VectorType)), None)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Code(builder, signature.return_type.count)
        return getattr(code, instruction)(*map(code.spread, values), flags=["contract"])

    for symbol in symbols:
        type_callable(symbol)(typing)
        for kinds in (_VectorType, _VectorType), (_VectorType, _FLOAT), (_FLOAT, _VectorType):
            lower_builtin(symbol, *kinds)(generate)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv, operator.itruediv)
