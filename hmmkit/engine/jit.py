"""The two ways in which hmmkit compiles a function."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume away the -inf that stands for "impossible".
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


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
    with suppress(RuntimeError):  # No writable folder: compile once per process instead.
        compiled.enable_caching()
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
