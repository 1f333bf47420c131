"""Replaces the tensors that could not be put back after a run.

An in-place op rewrites the autograd history of a view or a non-leaf for good, and a backward would run on
into the caller's graph. A stand-in has the same memory, layout, class and attributes, and its own history.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity import torch_internals


class StandIns:
    """The stand-ins of one run. A tensor that is met twice gets the same one."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self._replaced: dict[int, Any] = {}
        self._leaves: dict[int, Tensor] = {}
        with torch_internals.bookkeeping():
            for tensor in tensors:
                self._stand_in(tensor)

    def replace(self, value: Any) -> Any:
        """The value's stand-in, or the value. A tuple is rebuilt around any that it holds."""
        if issubclass(type(value), tuple) and id(value) not in self._replaced:
            items = [self.replace(item) for item in value]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                self._replaced[id(value)] = _rebuilt(value, items)
        return self._replaced.get(id(value), value)

    def leaf_behind(self, tensor: Tensor) -> Tensor:
        """The tensor whose `.grad` gets this one's gradient."""
        return self._leaves.get(id(tensor), tensor)

    def _stand_in(self, tensor: Tensor) -> Tensor:
        if id(tensor) in self._replaced or not needs_stand_in(tensor):
            return self._replaced.get(id(tensor), tensor)
        base = torch_internals.base_of(tensor)
        if base is None:
            leaf = tensor.detach().requires_grad_()
            stand_in = _NonLeaf.apply(leaf)
        else:
            base = self._stand_in(base)
            leaf, stand_in = self.leaf_behind(base), torch_internals.same_view_of(base, tensor)
            if tensor.requires_grad and not stand_in.requires_grad:  # A view of a view that is the leaf.
                leaf = stand_in.requires_grad_()
                stand_in = torch.ops.aten.alias(leaf)
        if tensor.retains_grad:
            stand_in.retain_grad()
        stand_in.__class__ = type(tensor)
        stand_in.__dict__ = vars(tensor) | vars(stand_in)  # `mark_dynamic` keeps its marks here.
        self._replaced[id(tensor)], self._leaves[id(stand_in)] = stand_in, leaf
        return stand_in


def needs_stand_in(tensor: Tensor) -> bool:
    if not tensor.is_leaf:
        return True
    can_gain_history = not tensor.requires_grad and (tensor.is_floating_point() or tensor.is_complex())
    return can_gain_history and torch_internals.base_of(tensor) is not None


class _NonLeaf(torch.autograd.Function):  # type: ignore[misc]
    """Unlike `clone` it keeps the memory and any strides, and unlike `view` it allows in-place ops."""

    @staticmethod
    def forward(context: Any, leaf: Tensor) -> Tensor:
        return leaf.detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient


def _rebuilt(original: Any, items: list[Any]) -> Any:
    kind = type(original)
    if hasattr(kind, "n_fields"):  # One of `torch.return_types`.
        return kind(items)
    rebuilt = tuple.__new__(kind, items)
    if hasattr(original, "__dict__"):
        vars(rebuilt).update(vars(original))
    return rebuilt
