"""The suite from which the third release wrote the files beside it. It ran as `test_suite.py`."""

import os
import unittest

import pytest


def test_passes(): ...


@pytest.mark.skip(reason="to be written")
def test_skipped_by_the_source(): ...


def test_fixed():
    assert sum([1, 2]) == 3


def test_still_fails():
    raise NotImplementedError("Could not run 'aten::fft_c2c'")


def test_kernel():
    raise NotImplementedError("no kernel for float16 in the café")


def test_mismatch():
    assert 1.002 == pytest.approx(1.0)  # noqa: SIM300


class TestUnit(unittest.TestCase):
    def test_subtests(self):
        for dtype in ("f32", "f16"):
            with self.subTest(dtype=dtype):
                self.assertEqual(dtype, "f32")


def test_crashes():
    os._exit(139)
