"""The suite for which the second release wrote the table beside it."""

import os

import pytest

OP = os.environ.get("OP", "add")


def test_passes(): ...


def test_op():
    raise RuntimeError(f"aten.{OP}.default has no kernel for layout 3")


def test_mismatch():
    difference = os.environ.get("DIFFERENCE", "0.002")
    raise AssertionError(f"Tensor-likes are not close!\n\nGreatest absolute difference: {difference}")


def test_no_message():
    raise NotImplementedError


def test_wrapped():
    try:
        raise OSError("the queue is closed")
    except OSError as error:
        raise Exception("Caused by sample input at index 0") from error


@pytest.fixture
def leak():
    yield
    raise OSError("a stream leaked")


def test_teardown(leak): ...


@pytest.mark.parametrize("dtype", ["half", "float"])
def test_hangs(dtype):
    assert dtype == "float"
