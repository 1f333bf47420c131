"""Measures how far rounding can move each value, by running eagerly with fewer bits.

No fixed tolerance can tell a wrong small gradient from a right one that is all cancellation, such as that of
a bias before a batch norm, nor knows that a float32 result has been through bfloat16.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity.compare import BLOCK, HALF_TYPES, MASK_FILL, distance_and_size
from pytest_rockskip.graphs.parity.heap import trim_heap_beside
from pytest_rockskip.graphs.torch_api.ops import (
    AroundEachOp,
    map_tensors,
    only_reads_operands,
    precision_in,
    returns_operand,
    saturates,
)
from pytest_rockskip.graphs.torch_api.tensors import has_memory, is_freed

# Wide types lose more, to cover a long sum that a compiler adds up in another order.
_BITS_DROPPED = {
    torch.float64: 8,
    torch.complex128: 8,
    torch.float32: 4,
    torch.complex64: 4,
    torch.float16: 1,
    torch.bfloat16: 1,
}
# Rounding moves a value by a small share of itself, or, where its terms cancel, by a few times what it did to
# the largest tensor of the run.
_SHARE_IN_WIDE_TYPES, _SHARE_IN_HALF_TYPES, _TIMES_LARGEST_CHANGE = 0.05, 0.5, 64


class Rounding:
    """One eager run with each op rounded coarsely. Each `run` has a grid of its own.

    Run 0 is the control: it copies the same tensors and rounds nothing, so it must give eager's values.
    """

    def __init__(self, run: int) -> None:
        self.dtypes: set[torch.dtype] = set()
        self._largest_change = 0.0
        # Multiples of the golden ratio spread evenly.
        self._stretch = 1 + run * (math.sqrt(5) - 1) / 2 % 1 if run else None

    def mode(self) -> AroundEachOp:
        return AroundEachOp(self._run_op)

    def could_move(self, eager: Any, moved: Any) -> bool:
        """Whether rounding can account for what this run did to a value."""
        distance, size = distance_and_size(moved, eager)
        share = _SHARE_IN_HALF_TYPES if self.dtypes & HALF_TYPES else _SHARE_IN_WIDE_TYPES
        return distance <= max(share * size, _TIMES_LARGEST_CHANGE * self._largest_change)

    def _run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        if returns_operand(op):
            return op(*args, **kwargs)
        if only_reads_operands(op):
            args = map_tensors(lambda each: self._changed(each, precision_in(op, each)), args)
        keep_round = not saturates(op)
        return map_tensors(
            lambda each: self._changed(each, each.dtype, keep_round=keep_round), op(*args, **kwargs)
        )

    def _changed(self, tensor: Tensor, precision: torch.dtype, *, keep_round: bool = True) -> Tensor:
        self.dtypes.add(precision)
        is_plain = has_memory(tensor) and not is_freed(tensor)
        if precision not in _BITS_DROPPED or not is_plain or not tensor.numel():
            return tensor
        stretch = self._stretch
        if stretch is None:
            return _with_same_strides(tensor, lambda block: block)
        rounded = _with_same_strides(tensor, lambda block: _rounded(block, precision, stretch, keep_round))
        order = sorted(
            range(tensor.dim()), key=tensor.stride, reverse=True
        )  # Flattening then copies nothing.
        blocks = zip(*(each.permute(order).flatten().split(BLOCK) for each in (rounded, tensor)), strict=True)
        self._largest_change = max(self._largest_change, math.hypot(*(_change(*each) for each in blocks)))
        return rounded


def _change(rounded: Tensor, tensor: Tensor) -> float:
    change = (rounded - tensor).abs().nan_to_num_(0, 0, 0) * tensor.real.clone().gt_(MASK_FILL)
    return float(torch.linalg.vector_norm(change, dtype=torch.promote_types(change.dtype, torch.float32)))


def _with_same_strides(tensor: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    """A kernel may insist on the layout, as CUDA's efficient attention does on the padded rows of a mask."""
    length = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    span = tensor.as_strided((length,), (1,))
    trim_heap_beside(span)
    changed = torch.empty_like(span)
    for start in range(0, length, BLOCK):  # A change makes several tensors as large as what it is given.
        changed[start : start + BLOCK] = change(span[start : start + BLOCK])
    return changed.as_strided(tensor.shape, tensor.stride())


def _rounded(tensor: Tensor, precision: torch.dtype, stretch: float, keep_round: bool) -> Tensor:
    """On a coarser grid, which `stretch` shifts. Unlike random noise, that keeps equal values equal."""
    if tensor.is_complex():
        parts = torch.view_as_real(tensor.resolve_conj())
        return torch.view_as_complex(_rounded(parts, precision, stretch, keep_round))
    wide = tensor.to(torch.promote_types(tensor.dtype, torch.float32))
    step = torch.finfo(precision).eps
    bits = _BITS_DROPPED[precision] + round(math.log2(step / torch.finfo(wide.dtype).eps))
    # Negative values get another grid, so that a sum which rounding has made exactly zero moves too.
    # Masks are floats here, since a CPU takes twenty times as long over booleans.
    is_negative = wide.clone().lt_(0)
    stretches = is_negative * (3 - stretch) + (1 - is_negative) * stretch
    rounded = (_without_bits(wide * stretches, bits) / stretches).to(tensor.dtype)
    change = (wide - rounded).nan_to_num_(0, 0, 0)
    if keep_round:
        # Whole numbers and their like are no result of rounding, and a `floor` makes much of moving them.
        is_whole = wide.round().eq_(wide) * wide.abs().lt_(0.5 / step)
        change *= (1 - is_whole) * _without_bits(wide, bits + 4).ne_(wide)
    return (wide - change).to(tensor.dtype)


def _without_bits(tensor: Tensor, bits: int) -> Tensor:
    scaled = tensor * (2**bits + 1)
    return scaled - (scaled - tensor)  # Veltkamp's split.
