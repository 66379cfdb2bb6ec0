"""The compile cache, Ctrl-C, and what the engine leaves of its host."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import hmmkit
from hmmkit import engine
from hmmkit.engine.buffers import buffer
from hmmkit.engine.threads import count_threads, for_each

KERNEL = """
from helper import shift
from hmmkit.engine import kernel

@kernel
def answer(x):
    return shift(x)
"""
HELPER = """
from hmmkit.engine.jit import inline

@inline
def shift(x):
    return x + {}
"""


def run(code, folder, **environment):
    variables = {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(
        command, cwd=folder, env=os.environ | variables | environment, text=True
    ).split()


def test_the_cache_is_used_only_while_it_is_whole_and_current(tmp_path):
    def ask(**environment):
        code = "from mine import answer; print(answer(1), len(answer.stats.cache_hits))"
        return [*map(int, run(code, tmp_path, **environment))]

    shutil.copytree(Path(hmmkit.__file__).parent, tmp_path / "hmmkit")
    (tmp_path / "mine.py").write_text(KERNEL)
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    assert ask(NUMBA_DISABLE_JIT="1") == [2, 0]
    assert ask() == [2, 1]
    (tmp_path / "helper.py").write_text(HELPER.format(2))
    assert ask() == [3, 0]
    with (tmp_path / "hmmkit/engine/strands/layout.py").open("a") as file:
        file.write("\n")
    assert ask() == [3, 0]
    (entry,) = tmp_path.glob("cache/*/*.nbc")
    entry.write_bytes(b"")
    assert ask() == [3, 0]
    entry.unlink()
    entry.mkdir()  # Now it can be neither read nor written.
    assert ask() == [3, 0]


@engine.kernel
def two_arrays(n):
    return np.zeros(n), np.ones(n)


@pytest.mark.skipif(sys.platform == "win32", reason="Needs timers.")
def test_ctrl_c_in_a_kernel_that_returns_arrays_is_a_keyboard_interrupt():
    def work():
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        while True:
            two_arrays(100_000)

    two_arrays(1)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(20):
            with pytest.raises(KeyboardInterrupt):
                work()
    finally:
        signal.signal(signal.SIGALRM, before)


def test_blas_is_never_limited():
    def limits(_=None):
        return [library["num_threads"] for library in threadpool_info()]

    seen = []
    for_each(limits, range(4), lambda _, found: seen.append(found), n_jobs=2)
    assert seen == [limits()] * 4


def test_joblib_and_the_environment_limit_the_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with joblib.parallel_config(n_jobs=1):
        used = set()
        for_each(lambda _: threading.get_ident(), range(50), lambda _, i: used.add(i))
        assert (used, count_threads(3)) == ({threading.get_ident()}, 3)
    tasks = [joblib.delayed(count_threads)(None)] * 2
    assert joblib.Parallel(2, backend="threading")(tasks) == [1, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_threads(None) == 1


def test_a_buffer_is_reused_only_once_no_view_is_left():
    view = buffer((300, 301))[5:]
    address = view.ctypes.data - 5 * 301 * 8
    other = buffer((300, 301))
    assert not np.shares_memory(view, other)
    del view
    assert buffer((301, 300)).ctypes.data == address
