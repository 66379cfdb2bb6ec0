"""The kernels are built for the processor's registers, so both widths need testing."""

import os
import subprocess
import sys

import pytest

from hmmkit.engine import jit, simd

# LLVM obeys the last word on a feature and splits wide vectors, so either width runs anywhere.
NARROW = jit.CPU_FEATURES.replace("+avx512", "-avx512").replace("+avx10", "-avx10")
OTHER = NARROW if simd.NATIVE == 8 else f"{NARROW},+avx512f,-avx512f"
SCRIPT = f"""
import sys, pytest
from hmmkit.engine import simd
assert simd.NATIVE == {12 - simd.NATIVE}
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


@pytest.mark.parametrize(
    "tests",
    [
        "tests/engine/test_strands.py",
        "tests/emissions/test_kernels.py",
        "tests/test_against_hmmlearn.py::test_inference_and_one_em_step",
    ],
)
def test_the_kernels_at_the_other_width(tests, request):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, tests],
        env=os.environ | {"NUMBA_CPU_FEATURES": OTHER},
        cwd=request.config.rootpath,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
