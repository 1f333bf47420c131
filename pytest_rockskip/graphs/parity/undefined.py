"""Finds the values that two right runs need not share: random ones, and those that torch leaves open."""

from __future__ import annotations

import math
import weakref
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity.generators import random_state
from pytest_rockskip.graphs.parity.open_orders import with_ties_turned, write_another_winner
from pytest_rockskip.graphs.torch_api.ops import (
    AroundEachOp,
    may_draw,
    only_allocates,
    tensors_in,
    unordered_writes,
    unstable_sort,
    written_by,
)
from pytest_rockskip.graphs.torch_api.tensors import has_memory, storages_behind

# For floats and for integers, on each turn.
_FILLINGS = ((0.0, 0), (math.nan, 1), (3e4, 111), (-3e4, -111))
_TIMES_THE_MOVE = 4


class RandomLineage:
    """Follows random numbers through one eager run, from storage to storage."""

    def __init__(self) -> None:
        self.has_reached_python = self.has_shaped_a_tensor = False
        self._storages: weakref.WeakSet[Any] = weakref.WeakSet()

    def mode(self) -> AroundEachOp:
        return AroundEachOp(self._run_op)

    def reaches(self, storages: Collection[Any]) -> bool:
        return self.has_reached_python or any(each in self._storages for each in storages)

    def _run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        operands = tensors_in((args, kwargs))
        devices = {each.device.type for each in operands}
        # Attention is marked as random, and draws only if it has dropout.
        before = random_state(devices) if may_draw(op) else None
        result = op(*args, **kwargs)
        inherits = self.reaches(_storages_of(operands))
        if inherits or (before is not None and before != random_state(devices)):
            changed = tensors_in((result, written_by(op, args, kwargs)))
            self._storages.update(_storages_of(changed))
            self.has_reached_python |= inherits and torch.Tag.data_dependent_output in getattr(op, "tags", ())
            self.has_shaped_a_tensor |= inherits and torch.Tag.dynamic_output_shape in getattr(op, "tags", ())
        return result


def _storages_of(tensors: list[Tensor]) -> list[Any]:
    return [storage for tensor in tensors for storage in storages_behind(tensor)]


class Choice:
    """One eager run that settles what torch leaves open, and on each turn in another way.

    That is what `torch.empty` holds, the order of ties in a sort, and which write to an element comes last.
    """

    def __init__(self, turn: int) -> None:
        self.was_needed = False
        self._turn = turn

    def mode(self) -> AroundEachOp:
        return AroundEachOp(self._run_op)

    def _run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        if only_allocates(op) and storages_behind(result):
            self.was_needed = True
            is_inexact = result.is_floating_point() or result.is_complex()
            value = torch.tensor(_FILLINGS[self._turn][0 if is_inexact else 1], device="cpu")
            return result.fill_(value.to(result.dtype))
        if not all(map(has_memory, tensors_in((args, kwargs)))):
            return result
        if (sort := unstable_sort(op, args, kwargs)) and (turned := with_ties_turned(self._turn, **sort)):
            self.was_needed = True
            for target, source in zip(result, turned, strict=True):
                target.copy_(source)
        elif writes := unordered_writes(op, args, kwargs):
            self.was_needed |= write_another_winner(self._turn, result, *writes)
        return result


def moved_elements(value: Tensor, other: Any, compiled: Tensor | None = None) -> Tensor:
    """Where another run's value is clearly not this one, or about as far from it as the compiled one is.

    A sum in another order moves a little too, and must not excuse a real fault.
    """
    if not isinstance(other, Tensor) or (other.shape, other.dtype) != (value.shape, value.dtype):
        return torch.ones_like(value, dtype=torch.bool)
    if value.is_floating_point() or value.is_complex():
        wide = torch.complex64 if value.is_complex() else torch.float32
        value, other = value.to(wide), other.to(wide)
        moved = ~torch.isclose(other, value, rtol=0.1, atol=0, equal_nan=True)
        if compiled is not None:
            moved |= (compiled.to(wide) - value).abs() < _TIMES_THE_MOVE * (other - value).abs()
        return moved
    return other != value
