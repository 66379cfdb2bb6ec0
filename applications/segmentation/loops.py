"""Compiling the inner loops of kernels."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def inner(function: Function) -> Function:
    """Compile a function that allocates nothing into each kernel that calls it.

    It counts no references to arrays, which would take longer than a lookup in a trie.
    """
    options = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
    return cast(Function, register_jitable(**options)(function))
