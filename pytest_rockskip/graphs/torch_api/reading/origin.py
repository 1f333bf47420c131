"""The platform that a capture ran on."""

from __future__ import annotations

import torch
from packaging.version import Version

from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.platform.detect import operating_system
from pytest_rockskip.platform.device import describe_device

# Read once, before a test can fake them.
_SYSTEM = operating_system() or "linux"
_TORCH = ".".join(map(str, Version(torch.__version__).release))


def origin_of(device: str) -> Origin:
    """The real platform. A graph on a GPU has started its context already, so no probe is needed."""
    kind, _, index = device.partition(":")
    try:
        found = describe_device(torch, kind, int(index or 0))
    except (AssertionError, RuntimeError):  # fake tensors, of a device that is not there
        found = {"backend": kind}
    return Origin(_SYSTEM, _TORCH, found["backend"], found.get("gpu"))
