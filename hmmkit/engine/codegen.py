"""Teaching numba a vector type, and emitting LLVM instructions for it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from hmmkit.engine.jit import BaseContext, CallSignature, DataModelManager, TypingContext, cgutils

Value: TypeAlias = ir.Value  # An LLVM register: a number, a vector or a pointer.
Rows: TypeAlias = list[tuple[Value, Value]]  # Row numbers, each with its lane spread out.
Step: TypeAlias = Callable[..., Sequence[Value]]
Typed: TypeAlias = tuple[CallSignature, Callable[..., Value]]
Operation: TypeAlias = Callable[..., Any]  # numba infers its types.

INT8, INT32, INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_DOUBLE, _FLOAT, _ZERO = ir.DoubleType(), types.float64, INT64(0)


class _VectorType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Vector{count}")


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: _VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(_DOUBLE, vector.count))


register_model(_VectorType)(_VectorModel)


class Code:
    """Emits LLVM instructions for vectors of one width."""

    def __init__(self, builder: ir.IRBuilder, width: int) -> None:
        self.builder, self.width = builder, width
        self.floats = ir.VectorType(_DOUBLE, width)
        self.ints = ir.VectorType(INT64, width)

    def __getattr__(self, instruction: str) -> Callable[..., Value]:
        return getattr(self.builder, instruction)

    def shuffle(self, vector: Value, order: list[int]) -> Value:
        """Pick lanes in the given order."""
        return self.shuffle_vector(vector, vector, ir.VectorType(INT32, len(order))(order))

    def lane(self, vector: Value, index: int) -> Value:
        """Put one lane's value in all."""
        return self.shuffle(vector, [index] * self.width)

    def spread(self, value: Value) -> Value:
        """Make a vector of a number, and leave a vector as it is."""
        if isinstance(value, float):
            return self.floats([value] * self.width)
        if isinstance(value.type, ir.VectorType):
            return value
        empty = ir.VectorType(value.type, self.width)(ir.Undefined)
        return self.lane(self.insert_element(empty, value, INT32(0)), 0)

    def at(self, data: Value, index: Value, row: Value = _ZERO) -> Value:
        """Give the address of the vector `row` widths after a position."""
        address = self.gep(data, [self.add(index, self.mul(row, INT64(self.width)))])
        return self.bitcast(address, ir.VectorType(data.type.pointee, self.width).as_pointer())

    def row(self, data: Value, index: Value, row: Value = _ZERO) -> Value:
        """Read the vector at that address."""
        return self.load(self.at(data, index, row), align=8)

    def get(self, data: Value, position: Value) -> Value:
        """Read the vector at a position that counts whole vectors."""
        return self.row(data, _ZERO, position)

    def put(self, data: Value, position: Value, vector: Value) -> None:
        """Write it."""
        self.store(vector, self.at(data, _ZERO, position), align=8)

    def some(self, data: Value, index: Value, count: Value, fill: Value) -> Value:
        """Read `count` lanes, and fill the others."""
        arguments = self.at(data, index), INT32(8), self.first(count), self.spread(fill)
        return self.masked("load", self.floats, *arguments)

    def first(self, count: Value) -> Value:
        """Mark the first `count` lanes."""
        return self.icmp_signed("<", self.ints(list(range(self.width))), self.spread(count))

    def flags(self, bits: Value) -> Value:
        """Mark the lanes whose bit is set in an integer."""
        marks = ir.VectorType(ir.IntType(1), self.width)
        return self.bitcast(self.trunc(bits, ir.IntType(self.width)), marks)

    def every(self, marks: Value) -> Value:
        """Tell whether all lanes are marked."""
        bits = ir.IntType(self.width)
        return self.icmp_signed("==", self.bitcast(marks, bits), bits(-1))

    def larger(self, a: Value, b: Value) -> Value:
        """Take the larger in each lane; `a` if either is NaN."""
        return self.select(self.fcmp_ordered(">", b, a), b, a)

    def plus(self, a: Value, b: Value) -> Value:
        """Add, fused with a product where that is possible."""
        return self.fadd(a, self.spread(b), flags=["contract"])

    def times(self, a: Value, b: Value) -> Value:
        """Multiply."""
        return self.fmul(self.spread(a), self.spread(b), flags=["contract"])

    def either(self, best: Value, a: Value, b: Value) -> Value:
        """Add probabilities or, for the `best` path, take the larger score."""
        return self.select(best, self.larger(a, b), self.plus(a, b))

    def both(self, best: Value, a: Value, b: Value) -> Value:
        """Multiply probabilities or, for the `best` path, add scores."""
        return self.select(best, self.plus(a, b), self.times(a, b))

    def polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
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

    def fold(
        self, step: Step, begin: int, end: Value, start: list[Value], by: int = 1
    ) -> list[Value]:
        """Emit a loop that replaces some values with ``step(index, values)``."""
        slots = [cgutils.alloca_once_value(self.builder, value) for value in start]
        with cgutils.for_range_slice(self.builder, INT64(begin), end, INT64(by)) as (index, _):
            for slot, value in zip(slots, step(index, [*map(self.load, slots)]), strict=True):
                self.store(value, slot)
        return [*map(self.load, slots)]

    def over_rows(self, vector: Value, count: Value, start: list[Value], step: Step) -> list[Value]:
        """Fold ``step(state, [(row number, that lane spread out), ...])`` over the first rows."""
        if self.width <= 4:
            return list(step(None, [(INT64(i), self.lane(vector, i)) for i in range(self.width)]))
        # Lanes of a wide vector spread faster from memory, and a loop skips the padding.
        group = 2 if self.width == 8 else 4
        lanes = self.bitcast(cgutils.alloca_once_value(self.builder, vector), _DOUBLE.as_pointer())

        def some_rows(first: Value, state: list[Value]) -> Value:
            numbers = [self.add(first, INT64(i)) for i in range(group)]
            return step(state, [(i, self.spread(self.load(self.gep(lanes, [i])))) for i in numbers])

        return self.fold(some_rows, 0, count, start, group)

    def across(self, combine: Callable[[Value, Value], Value], vector: Value) -> Value:
        """Combine the lanes into one number."""
        width = self.width
        while width := width // 2:
            halves = (list(range(start, start + width)) for start in (0, width))
            vector = combine(*(self.shuffle(vector, half) for half in halves))
        return self.extract_element(vector, INT32(0))

    def masked(self, verb: str, result: ir.Type, *arguments: Value) -> Value:
        """Load or store only the marked lanes."""
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.masked.{verb}.v{self.width}f64.p0"
        return self.call(cgutils.get_or_insert_function(self.module, signature, name), arguments)


def tree(combine: Callable[[Value, Value], Value], terms: list[Value]) -> Value:
    """Combine neighbours pairwise, which keeps the chain of dependent instructions short."""
    while len(terms) > 1:
        terms = [combine(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
    return terms[0]


def operation(
    result: types.Type | type = _VectorType, width: int = 0
) -> Callable[[Callable[..., Value]], Operation]:
    """Turn ``emit(code, *values)`` into a function for kernels. Arrays arrive as pointers.

    Without a `width`, it is that of the first vector or tuple among the arguments.
    """

    def define(emit: Callable[..., Value]) -> Operation:
        def generate(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: CallSignature,
            values: Sequence[Value],
        ) -> Value:
            kinds = signature.args[0]
            values = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values[0]), strict=True)
            ]
            return emit(Code(builder, width or _width(kinds)), *values)

        def typed(context: TypingContext, *kinds: types.Type) -> Typed | None:
            arrays = [kind for kind in kinds if isinstance(kind, types.Array)]
            if any(
                kind.layout != "C" or kind.dtype not in (_FLOAT, types.uint8) for kind in arrays
            ):
                return None  # Flat positions would read the wrong values, so refuse to compile.
            returned = _VectorType(width or _width(kinds)) if result is _VectorType else result
            return returned(types.StarArgTuple.from_types(kinds)), generate

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return define


def _width(kinds: Iterable[types.Type]) -> int:
    return next(int(k.count) for k in kinds if isinstance(k, _VectorType | types.UniTuple))


def _address(context: TypingContext, array: types.Array) -> Typed:
    """Give the address of an array's data, inside a kernel."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: CallSignature,
        values: Sequence[Value],
    ) -> Value:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, INT64)

    return types.int64(array), generate


address: Callable[[object], int] = intrinsic(_address)


def _define_arithmetic(instruction: str, *symbols: Callable[..., object]) -> None:
    def typing(context: TypingContext) -> Callable[..., types.Type | None]:
        return lambda a, b: next((x for x in (a, b) if isinstance(x, _VectorType)), None)

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: CallSignature,
        values: Sequence[Value],
    ) -> Value:
        code = Code(builder, signature.return_type.count)
        return getattr(code, instruction)(*map(code.spread, values), flags=["contract"])

    for symbol in symbols:
        type_callable(symbol)(typing)
        for kinds in (_VectorType, _VectorType), (_VectorType, _FLOAT), (_FLOAT, _VectorType):
            lower_builtin(symbol, *kinds)(generate)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv, operator.itruediv)
