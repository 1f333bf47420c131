"""Hands freed host memory back to the system.

glibc cannot fit an aligned block into the hole that one of the same size has left. A run that makes and drops
a copy of each weight in turn would so grow the process by the whole model.
"""

from __future__ import annotations

import ctypes
import sys

from torch import Tensor

_WORTH_IT = 1 << 22  # in bytes
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def trim_heap_beside(tensor: Tensor) -> None:
    """Call it for each of a series of short-lived tensors."""
    if _trim and tensor.is_cpu and tensor.nbytes >= _WORTH_IT:
        _trim(ctypes.c_size_t(0))
