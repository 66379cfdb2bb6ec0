"""Spreading independent tasks over threads, with results that do not depend on how many."""

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_inside_task = contextvars.ContextVar("inside_task", default=False)


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    """Keep a pool for each size: a roomier one would keep adding threads, each with its heap."""
    return ThreadPoolExecutor(size, thread_name_prefix="hmmkit")


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


@cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


@cache
def _libraries(scipy_loaded: bool) -> ThreadpoolController:
    """Find the libraries that threadpoolctl limits; again once SciPy has brought its own."""
    return ThreadpoolController()


def count_threads(n_jobs: int | None) -> int:
    """Read `n_jobs` as joblib does, except that None means as many threads as are allowed.

    The limits of others are read and never set, since they belong to the whole process.
    """
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    if (n_jobs := configured if n_jobs is None else n_jobs) is not None:
        return max(n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs, 1)
    libraries = _libraries("scipy.linalg" in sys.modules).lib_controllers
    limits = [_cores(), *(library.num_threads for library in libraries)]
    # joblib and Dask set this in their processes, also where threadpoolctl can see no BLAS.
    if (text := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        limits.append(int(text))
    elif backend.nesting_level:  # One of joblib's threads, whose siblings have the other cores.
        limits.append(1)
    return max(min(limits), 1)


def for_each(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    consume: Callable[[Item, Result], None],
    n_jobs: int | None = None,
) -> None:
    """Run `task` on the items in threads, and pass the results to `consume` in order.

    A call from inside a task stays on that task's thread.
    """
    n_threads = 1 if len(items) < 2 or _inside_task.get() else count_threads(n_jobs)
    if n_threads == 1:
        for item in items:
            consume(item, task(item))
        return

    turn = threading.Condition()
    finished: dict[int, Result] = {}
    taken = consumed = 0
    stopped = False

    def work() -> None:
        nonlocal taken, consumed, stopped
        _inside_task.set(True)
        try:
            while True:
                with turn:
                    # Waiting for a slow task keeps later results from piling up.
                    turn.wait_for(lambda: stopped or len(finished) <= 2 * n_threads)
                    if stopped or taken == len(items):
                        return
                    index, taken = taken, taken + 1
                result = task(items[index])
                with turn:
                    finished[index] = result
                    while consumed in finished:
                        consume(items[consumed], finished.pop(consumed))
                        consumed += 1
                    turn.notify_all()
        except BaseException:
            with turn:
                stopped = True
                turn.notify_all()
            raise

    helpers = []
    try:
        for _ in range(min(n_threads, len(items)) - 1):
            helpers.append(_pool(n_threads - 1).submit(contextvars.copy_context().run, work))
        contextvars.copy_context().run(work)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        stopped = True
