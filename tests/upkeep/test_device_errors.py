"""The devices here are stand-ins for torch's modules."""

import sys
from types import SimpleNamespace

import pytest

from pytest_rockskip.upkeep.device_errors import DeviceCheck, is_fatal

ILLEGAL = "CUDA error: an illegal memory access was encountered"


@pytest.mark.parametrize(
    ("error", "fatal"),
    [
        (f"torch.AcceleratorError: {ILLEGAL}", True),
        ("RuntimeError: CUDA error: device-side assert triggered", True),
        ("RuntimeError: Triton Error [CUDA]: misaligned address", True),
        ("RuntimeError: HIP error: unspecified launch failure", True),
        ("CUDARuntimeError: cudaErrorIllegalAddress", True),
        ("RuntimeError: level_zero backend failed with error: 20 (UR_RESULT_ERROR_DEVICE_LOST)", True),
        ("torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB", False),
        ("RuntimeError: HIP error: invalid device function", False),
        ("RuntimeError: CUDA error: too many resources requested for launch", False),
    ],
)
def test_known_fatal_errors(error, fatal):
    assert is_fatal(error) == fatal


def device(*answers, is_started=True):
    """Each synchronization takes the next answer, and the last one stays."""
    left = list(answers)

    def synchronize():
        if answer := left.pop(0) if len(left) > 1 else left[0]:
            raise RuntimeError(answer)

    return SimpleNamespace(is_initialized=lambda: is_started, synchronize=synchronize)


@pytest.mark.parametrize(
    ("gpu", "errors"),
    [
        (device(None, "lost"), [None, "RuntimeError: lost"]),
        (device(ILLEGAL), [f"RuntimeError: {ILLEGAL}"] * 2),
        (device(None, "reported once", None), [None, None]),
        (device("cannot synchronize"), [None, None]),
        (device(ILLEGAL, is_started=False), [None, None]),
    ],
)
def test_only_an_error_that_stays_on_a_working_device_counts(monkeypatch, gpu, errors):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(xpu=gpu))
    check = DeviceCheck()
    assert [check.error(), check.error()] == errors


def test_an_out_of_tree_accelerator_is_asked_too(monkeypatch):
    accelerator = SimpleNamespace(current_accelerator=lambda: SimpleNamespace(type="npu"))
    monkeypatch.setitem(
        sys.modules, "torch", SimpleNamespace(accelerator=accelerator, npu=device(None, "lost"))
    )
    check = DeviceCheck()
    assert (check.error(), check.is_possible, check.error()) == (None, True, "RuntimeError: lost")
