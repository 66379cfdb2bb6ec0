"""Compiling the inner loops of kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def inner(function: Function) -> Function:
    """Compile a function that allocates nothing into each kernel that calls it.

    It counts no references to arrays, which would take longer than a lookup in a trie.
    """
    options = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
    return cast(Function, register_jitable(**options)(function))


def stage(function: Function) -> Function:
    """Let kernels call a function that allocates, without compiling an entry point for Python."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def _prefetch(_: object, array: types.Array, index: types.Integer) -> tuple[object, object]:
    def generate(context: Any, builder: ir.IRBuilder, _: object, values: list[ir.Value]) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [values[1]]), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, word(0), word(3), word(1)])  # Read, keep close, data

    return types.void(array, types.intp), generate


# Starts to load the item at a flat index of a contiguous array into the processor's cache.
prefetch: Callable[[object, int], None] = intrinsic(_prefetch)
