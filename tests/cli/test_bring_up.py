"""A suite of ops and dtypes with broken kernels goes green under `triage`, and red again for each new bug.

The comparisons are torch's own. The accelerator is a function that spoils the results of the CPU.
"""

import linecache

import pytest

from tests.command import rockskip
from tests.skips.project import HAS_SUBTESTS
from tests.supervised import pytest_in_this_process  # noqa: F401
from tests.upkeep.record.results import GFX942

pytest.importorskip("torch")

SUITE = """
    import os, unittest, pytest, torch

    LATER = bool(os.environ.get("LATER"))

    def npu(op, x):
        kernel, result = f"{op}-{str(x.dtype)[6:]}", getattr(torch, op)(x)
        if op in ("erf", "tanh"):
            others = {"erf-float16": "empty_strided", "tanh-float16": "tanh_backward"} if LATER else {}
            raise NotImplementedError(f"Could not run 'aten::{others.get(kernel, op)}' on the 'NPU' backend")
        if op == "exp":
            code = 507035 if LATER and kernel == "exp-float16" else 161002
            raise RuntimeError(f"call aclnnExp failed, error code is {code} (process {os.getpid() + LATER})")
        if kernel == "sqrt-float64":
            raise MemoryError(f"Tried to allocate 2.00 GiB; {'980.00 MiB' if LATER else '1.20 GiB'} is free")
        if kernel == "sqrt-float32":
            return result * (1.002 if LATER else 1.001)
        if op == "sin":
            worse = {"sin-float16": result * 0, "sin-float32": result * torch.nan, "sin-float64": result[1:]}
            return worse[kernel] if LATER else result + 0.005
        if kernel == "cos-float32":
            return result if LATER else result + 0.005
        return -result if LATER and kernel == "abs-float32" else result

    @pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
    @pytest.mark.parametrize("op", ["abs", "cos", "erf", "exp", "sin", "sqrt", "tanh"])
    def test_op(op, dtype):
        x = torch.linspace(0, 1, 50, dtype=getattr(torch, dtype))
        torch.testing.assert_close(npu(op, x), getattr(torch, op)(x))

    class TestLayouts(unittest.TestCase):
        def test_copy(self):
            self.assertTrue(not LATER)
            self.assertTrue(torch.ones(2, 2).t().is_contiguous())

        def test_cast(self):
            for dtype in ("float32", "float16"):
                with self.subTest(dtype=dtype):
                    self.assertFalse(LATER or dtype == "float16")
"""
NEW_BUGS = {
    "test_op[abs-float32]",  # A test that had no rule.
    "test_op[erf-float16]",  # Another op is missing.
    "test_op[tanh-float16]",  # One whose name starts alike.
    "test_op[exp-float16]",  # Another code.
    "test_op[sin-float16]",  # All zeros, where a small error was known.
    "test_op[sin-float32]",  # NaN.
    "test_op[sin-float64]",  # Another shape.
    "test_op[cos-float32]",  # Mended, so that its rule has to go.
    "test_copy",  # Another statement.
    *["test_cast"] * HAS_SUBTESTS,  # Another subtest, which pytest names from version 9.
}


@pytest.mark.usefixtures("pytest_in_this_process")
def test_from_red_to_green_and_red_again_for_each_new_bug(pytester, monkeypatch):
    def red_tests():
        run = pytester.inline_run(f"--rockskip-platform={GFX942}", "--tb=no")
        return {report.nodeid.rpartition("::")[2] for report in run.getfailures()}

    pytester.makepyfile(test_ops=SUITE)
    result = rockskip("triage", "--write", "--repeat=3", f"--platform={GFX942}")
    assert (result.status, "17 failed, 6 passed" in result.out, red_tests()) == (0, True, set())
    # The known failures also drift: in their process id, free memory, last digits and lines.
    pytester.makepyfile(test_ops=f"\n    # Every line has moved.{SUITE}")
    linecache.checkcache()  # As in a new process.
    monkeypatch.setenv("LATER", "1")
    assert red_tests() == NEW_BUGS
