"""Measures how far rounding alone can move each value, by running eagerly with fewer bits.

No fixed tolerance can tell a wrong small gradient from a right one that is all cancellation, such as that of
a bias before a batch norm, nor knows that a float32 result has been through bfloat16.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.call import Call, Outcome, eagerly

# Wide types lose more, to cover a long sum that a compiler adds up in another order.
_BITS_DROPPED = {
    torch.float64: 8,
    torch.complex128: 8,
    torch.float32: 4,
    torch.complex64: 4,
    torch.float16: 1,
    torch.bfloat16: 1,
}
_RUNS = 3


def coarser_outcomes(call: Call) -> list[tuple[Outcome, int]]:
    """Eager outcomes, each with the factor by which its rounding is coarser than the first one's."""
    outcomes = []
    for extra_bits in range(_RUNS):
        # The function may reject the rounded values. That only leaves the tolerance narrower.
        with suppress(Exception):
            outcomes.append((call.observe(call.fn, _rounding(extra_bits)), 2**extra_bits))
    return outcomes


@contextmanager
def _rounding(extra_bits: int) -> Iterator[None]:
    with eagerly(), torch_internals.AroundEachOp(functools.partial(_rounded, extra_bits=extra_bits)):
        yield


def _rounded(tensor: Tensor, extra_bits: int) -> Tensor:
    """Rounding, unlike random noise, keeps masks and whole numbers exact, and equal values equal."""
    if tensor.dtype not in _BITS_DROPPED or tensor.layout != torch.strided or tensor.is_nested:
        return tensor
    scaled = tensor * (2 ** (_BITS_DROPPED[tensor.dtype] + extra_bits) + 1)
    rounded = scaled - (scaled - tensor)  # Veltkamp's split.
    return torch.where(rounded.isfinite(), rounded, tensor)
