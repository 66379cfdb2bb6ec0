"""Compiling with numba. Whatever hmmkit needs of numba's private parts is in this file."""

import gc
import hashlib
import inspect
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.core.datamodel import DataModelManager
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.typing import Context as TypingContext
from numba.core.typing import Signature as CallSignature
from numba.extending import register_jitable

__all__ = [
    "CPU_FEATURES",
    "BaseContext",
    "CallSignature",
    "DataModelManager",
    "TypingContext",
    "cgutils",
    "inline",
    "kernel",
]

Function = TypeVar("Function", bound=Callable[..., Any])
Signature = tuple[types.Type, ...]

CPU_FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# Full fastmath would assume away the -inf that stands for "impossible".
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


@cache
def _sources(folder: Path, pattern: str) -> bytes:
    return _digest(*(path.read_bytes() for path in sorted(folder.glob(pattern))))


class _Cache(FunctionCache):
    """A disk cache that notices changes to what a kernel inlines, and whose faults only cost time.

    numba's own watches just the kernel's file. Here an entry holds a digest of itself, of the
    engine's sources and of those beside the kernel, so a stale or damaged one is compiled again.
    """

    def _entry(self, signature: Signature, context: CPUContext) -> tuple[Path, bytes]:
        key = repr((self._index_key(signature, context.codegen()), numba.__version__))
        name = f"{self._impl.filename_base}.{_digest(key.encode()).hex()[:16]}.nbc"
        beside = _sources(Path(inspect.getfile(self._py_func)).parent, "*.py")
        return Path(self.cache_path, name), _sources(Path(__file__).parent, "**/*.py") + beside

    def load_overload(self, signature: Signature, context: CPUContext) -> CompileResult | None:
        try:
            path, sources = self._entry(signature, context)
            content = path.read_bytes()
        except OSError:
            return None
        digest, pickled = content[: len(_digest())], content[len(_digest()) :]
        if digest != _digest(sources, pickled):
            return None
        rtsys.initialize(context)  # Unlike a refresh, this does not import numba's compiler.
        return self._impl.rebuild(context, pickle.loads(pickled))

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        if not self._impl.check_cachable(compiled):
            return
        pickled = dumps(self._impl.reduce(compiled))
        with suppress(OSError):
            path, sources = self._entry(signature, compiled.target_context)
            scratch = path.with_name(f"{uuid.uuid4().hex}.tmp")
            try:
                scratch.write_bytes(_digest(sources, pickled) + pickled)
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)


@contextmanager
def _compiling() -> Iterator[None]:
    """Pause the garbage collector, which adds a quarter to the time, and NUMBA_DISABLE_JIT.

    That switch is for debugging one's own code; vector instructions do not run in Python.
    """
    with global_compiler_lock:
        collecting, disabled = gc.isenabled(), config.DISABLE_JIT
        try:
            gc.disable()
            config.DISABLE_JIT = False
            yield
        finally:
            config.DISABLE_JIT = disabled
            if collecting:
                gc.enable()


class _Kernel(CPUDispatcher):
    def compile(self, signature: Signature) -> object:
        with _compiling():
            entry = super().compile(signature)
        results = (compiled.signature.return_type for compiled in self.overloads.values())
        if not all(map(_is_scalar, results)):
            self.__class__ = _ArrayKernel
        return entry


class _ArrayKernel(_Kernel):
    """numba runs Python to hand back an array, and turns a Ctrl-C there into a SystemError."""

    def __call__(self, *arguments: object, **named: object) -> object:
        try:
            return super().__call__(*arguments, **named)
        except SystemError as error:
            cause: BaseException | None = error
            while isinstance(cause, Exception):
                cause = cause.__cause__ or cause.__context__
            raise cause or error from None


def _is_scalar(kind: types.Type) -> bool:
    if isinstance(kind, types.BaseTuple):
        return all(map(_is_scalar, kind))
    return isinstance(kind, types.Number | types.Boolean | types.NoneType)


def kernel(function: Function) -> Function:
    """Compile a function with numba on first use, without the GIL and with an on-disk cache.

    The cache notices edits to the engine and to the files in the function's own folder.

    Parameters
    ----------
    function : callable

    Returns
    -------
    callable
    """
    options = _OPTIONS | {"nopython": True, "nogil": True}
    compiled = _Kernel(function, locals={}, targetoptions=options)
    with suppress(RuntimeError):  # No writable folder: compile once per process instead.
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
