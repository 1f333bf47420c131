"""Finds the values that two right runs need not share: random ones, and memory that nothing wrote."""

from __future__ import annotations

import math
import weakref
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity.generators import random_state
from pytest_rockskip.graphs.torch_api.ops import (
    AroundEachOp,
    may_draw,
    only_allocates,
    tensors_in,
    written_by,
)
from pytest_rockskip.graphs.torch_api.tensors import storages_behind

# For floats and for integers. The first is what the memory holds in the runs that are then compared.
FILLINGS = ((0.0, 0), (math.nan, 1), (3e4, 111), (-3e4, -111))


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


class Filling:
    """One eager run in which `torch.empty` and its kin return memory with known contents."""

    def __init__(self, for_floats: float, for_integers: int) -> None:
        self.was_needed = False
        self._for_floats, self._for_integers = for_floats, for_integers

    def mode(self) -> AroundEachOp:
        return AroundEachOp(self._run_op)

    def _run_op(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        if only_allocates(op) and storages_behind(result):
            self.was_needed = True
            is_inexact = result.is_floating_point() or result.is_complex()
            value = torch.tensor(self._for_floats if is_inexact else self._for_integers, device="cpu")
            result.fill_(value.to(result.dtype))
        return result


def moved_elements(value: Tensor, other: Any) -> Tensor:
    """Where another run's value is clearly not this one. Sums in another order must not count."""
    if not isinstance(other, Tensor) or (other.shape, other.dtype) != (value.shape, value.dtype):
        return torch.ones_like(value, dtype=torch.bool)
    if value.is_floating_point() or value.is_complex():
        wide = torch.complex64 if value.is_complex() else torch.float32
        return ~torch.isclose(other.to(wide), value.to(wide), rtol=0.1, atol=0, equal_nan=True)
    return other != value
