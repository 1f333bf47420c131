"""The suite from which the second release wrote the files beside it. It ran as `test_suite.py`."""

import os
import time
import unittest

import pytest

FATAL = "HIP error: an illegal memory access was encountered"
ruined = []


@pytest.fixture
def leak():
    yield
    raise OSError("the stream leaked")


def test_passes(): ...


@pytest.mark.skip(reason="to be written")
def test_skipped(): ...


@pytest.mark.xfail(reason="known")
def test_xfailed():
    raise KeyError("layout")


@pytest.mark.parametrize("dtype", ["float16", "a::b"])
def test_kernel(dtype):
    raise NotImplementedError(f"no kernel for {dtype} in the café")


def test_teardown(leak): ...


@pytest.mark.timeout(1)
def test_hangs():
    time.sleep(60)


class TestUnit(unittest.TestCase):
    def test_subtests(self):
        for dtype in ("f32", "f16"):
            with self.subTest(dtype=dtype):
                self.assertEqual(dtype, "f32")


def test_ruins():
    ruined.append(True)
    raise RuntimeError(FATAL)


def test_victim():
    if ruined:
        raise RuntimeError(FATAL)


def test_crashes():
    os._exit(139)


def test_after_the_crash(): ...
