"""The suite from which the first release wrote the files beside it. It ran as `test_suite.py`."""

import unittest

import pytest


def launch():
    raise RuntimeError("aten.add.Tensor has no kernel for layout 3 in the café")


@pytest.fixture
def leak():
    yield
    raise OSError("the stream leaked")


def test_passes(): ...


@pytest.mark.parametrize("dtype", ["float16", "a::b"])
def test_kernel(dtype):
    launch()


def test_rounding():
    raise AssertionError("Tensor-likes are not close!\n\nGreatest absolute difference: 0.002 at index (1,)")


def test_teardown(leak): ...


def test_wrapped():
    try:
        launch()
    except RuntimeError as error:
        raise LookupError("the worker gave up") from error


def test_regex():
    with pytest.raises(RuntimeError, match="bad shape"):
        launch()


class TestUnit(unittest.TestCase):
    def test_regex(self):
        with self.assertRaisesRegex(RuntimeError, "bad shape"):
            launch()
