"""Parity through the real fixture, on the manual's example."""

import re

import pytest

from tests.docs_examples import blocks


@pytest.mark.slow
def test_the_example_prints_what_the_manual_shows(pytester):
    pytester.makepyfile(test_pixels=blocks("docs/parity.md", "python")[0])
    result = pytester.runpytest_subprocess("--rockskip-parity=on")
    if result.ret == pytest.ExitCode.OK:
        pytest.skip("this torch, on this CPU, does not have the manual's fault")
    shown = blocks("docs/parity.md", "text")[0]
    assert re.sub(r"rockskip/\w{8}/", "", shown) in re.sub(r"rockskip/\w{8}/", "", result.stdout.str())


@pytest.mark.rockskip(torch="2.9", reason="torch.compile refuses fake tensors")
def test_fake_tensors_pass_where_warnings_are_errors_and_the_summary_says_what_was_not_compared(pytester):
    pytester.makepyfile(
        test_big="""
        import pytest, torch
        from torch._subclasses.fake_tensor import FakeTensorMode

        @pytest.mark.parametrize("rows", [2, 3])
        def test_fake(graph_snapshot, rows):
            with FakeTensorMode():
                graph_snapshot.check(torch.nn.Sequential(torch.nn.Linear(4, 4)), (torch.ones(rows, 4),))
        """
    )
    result = pytester.runpytest_subprocess("-W", "error", "--snapshot-update")
    result.assert_outcomes(passed=2)
    line = "test_big.py::test_fake: parity had no values to compare (fake or meta tensors)"
    assert result.outlines.count(line) == 1
