"""The two ways in which hmmkit compiles a function."""

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume away the -inf that stands for "impossible".
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


class _Cache(FunctionCache):
    """numba's disk cache, without the quarter second in which it first imports its compiler."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _without_collector(compile: Callable[[Any], Any], signature: Any) -> Any:
    """Compile with the garbage collector paused, whose rounds would add a quarter to the time."""
    if not gc.isenabled():
        return compile(signature)
    gc.disable()
    try:
        return compile(signature)
    finally:
        gc.enable()


def kernel(function: Function) -> Function:
    """Compile a function with numba on first use, without the GIL and with an on-disk cache.

    Parameters
    ----------
    function : callable

    Returns
    -------
    callable
    """
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled.compile = partial(_without_collector, compiled.compile)
    with suppress(RuntimeError):  # No writable folder: compile once per process instead.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
