"""Spreading independent tasks over threads, with results that do not depend on how many."""

import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_inside_task = contextvars.ContextVar("inside_task", default=False)


@cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


@cache
def _blas(scipy_loaded: bool) -> Any:
    """Find the BLAS libraries; again once SciPy has brought its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _Workers:
    """The process's threads, and the right to limit BLAS while they work."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Start afresh, as a forked child must: it has none of its parent's threads."""
        # One pool for each size: a roomier pool would keep adding threads, each with its own heap.
        self.pool = cache(partial(ThreadPoolExecutor, thread_name_prefix="hmmkit"))
        self.owner = threading.Lock()

    @contextmanager
    def claim(self) -> Iterator[int]:
        """Hold BLAS to one thread, and yield the number of threads that the caller may use."""
        owner = self.owner
        if not owner.acquire(blocking=False):
            yield 1  # Another thread's call has the cores, and will restore the limit itself.
            return
        try:
            blas = _blas("scipy.linalg" in sys.modules)
            # joblib and threadpoolctl both say how many threads are allowed by limiting BLAS.
            allowed = min([_cores(), *(library.num_threads for library in blas.lib_controllers)])
            with blas.limit(limits=1):
                yield allowed
        finally:
            owner.release()


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.restart)


def for_each(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    consume: Callable[[Item, Result], None],
    n_jobs: int | None = None,
) -> None:
    """Run `task` on the items in threads, and pass the results to `consume` in order.

    A call from inside a task stays on that task's thread. `n_jobs` counts as in joblib, except
    that None means as many threads as are allowed.
    """
    if len(items) < 2 or _inside_task.get():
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

    with _workers.claim() as allowed:
        n_threads = allowed if n_jobs is None else n_jobs if n_jobs > 0 else _cores() + 1 + n_jobs
        n_threads = max(1, n_threads)
        helpers = [
            _workers.pool(n_threads - 1).submit(contextvars.copy_context().run, work)
            for _ in range(min(n_threads, len(items)) - 1)
        ]
        contextvars.copy_context().run(work)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
