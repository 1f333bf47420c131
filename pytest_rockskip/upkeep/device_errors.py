"""GPU errors after which every later GPU call of the process fails: their words, and how to check for one."""

from __future__ import annotations

import re
import sys
from typing import Any

from pytest_rockskip.skips.unwrapping import describe_exception

# Running out of memory and a launch that is refused are not among them: the process recovers from those.
_FATAL = re.compile(
    r"""
    # CUDA and HIP in words.
    illegal\ memory\ access | illegal\ instruction\ was\ encountered | device-side\ assert\ triggered
    | unspecified\ launch\ failure | launch\ timed\ out\ and\ was\ terminated | uncorrectable\ (ECC|NVLink)
    | error[^\n]{0,20}:\ (misaligned\ address | hardware\ stack\ error | invalid\ program\ counter)
    | operation\ not\ supported\ on\ global/shared\ address\ space | context\ is\ destroyed
    | memory\ access\ fault\ by\ GPU
    # The same by their codes, as CuPy, Numba and the drivers give them.
    | (cuda|hip)_?error_?(illegal_?(address|instruction) | assert | launch_?(failure|failed|timeout)
        | misaligned_?address | hardware_?stack_?error | invalid_?(pc|address_?space)
        | ecc_?(un|not)correctable)
    | HSA_STATUS_ERROR_(MEMORY_(FAULT|APERTURE_VIOLATION) | EXCEPTION | ILLEGAL_INSTRUCTION)
    # XPU, through Level Zero and its wrappers.
    | (UR|ZE|PI)_(RESULT_)?ERROR_DEVICE_(LOST|REQUIRES_RESET)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_BUILT_IN_BACKENDS = ("cuda", "xpu")  # ROCm goes by the first name.


def is_fatal(error: str) -> bool:
    """Whether a failure's `Type: message` is one that is known to ruin the process."""
    return _FATAL.search(error) is not None


class DeviceCheck:
    """Asks the devices that this process has started. It starts none, and does not import torch."""

    def __init__(self) -> None:
        self._answered: set[str] = set()

    @property
    def is_possible(self) -> bool:
        """Whether a device has answered, so that no error means a healthy process."""
        return bool(self._answered)

    def error(self) -> str | None:
        """Wait for all that was launched: a kernel's error shows only now if nobody read its result."""
        if (torch := sys.modules.get("torch")) is None:
            return None
        for name in {*_BUILT_IN_BACKENDS, *_accelerator_of(torch)}:
            if not _is_started(device := getattr(torch, name, None)):
                continue
            # An error that is gone once it has been reported leaves the process usable.
            if (error := _synchronize(device) and _synchronize(device)) is None:
                self._answered.add(name)
            # A backend that has never answered may just not know how to.
            elif name in self._answered or is_fatal(error):
                return error
        return None


def _synchronize(device: Any) -> str | None:
    try:
        device.synchronize()
    except Exception as error:
        return describe_exception(error)
    return None


# What goes by the name of torch may be half imported, a mock, or a backend that lacks these functions.
def _accelerator_of(torch: Any) -> list[str]:
    try:
        return [str(torch.accelerator.current_accelerator().type)]
    except Exception:
        return []


def _is_started(module: Any) -> bool:
    try:
        return bool(module.is_initialized())
    except Exception:
        return False
