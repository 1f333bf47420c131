"""Saves tensors to put them back in place, and gives a run stand-ins for those that could not be."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity import torch_internals


class SavedTensors:
    def __init__(self, tensors: Iterable[Tensor]) -> None:
        with torch_internals.bookkeeping():
            # Bases first: a view that is looked at while its base has changed takes on the base's history.
            ordered = sorted(tensors, key=lambda each: torch_internals.base_of(each) is not None)
            self._tensors: list[_SavedTensor] = []
            for tensor in ordered:
                # One that cannot even be copied, as after escaping from `vmap`, stays as the runs leave it.
                with suppress(RuntimeError):
                    self._tensors.append(_SavedTensor(tensor))
            storages = {id(each.storage): each.storage for each in self._tensors if each.storage is not None}
            # On the host, since a model may fill most of its GPU.
            self._memory = {key: (each, _words(each).to("cpu", copy=True)) for key, each in storages.items()}
        self.device_types = {each.data.device.type for each in self._tensors}

    def intact_now(self) -> Callable[[Tensor], bool]:
        """Tells whether a tensor is on memory that is, at this moment, as it was saved."""
        intact = {key for key, saved in self._memory.items() if _holds(*saved)}
        return lambda tensor: id(torch_internals.storage_of(tensor)) in intact

    def restore(self) -> None:
        with torch_internals.bookkeeping():
            for storage, words in self._memory.values():
                # Memory that has not changed is not written to: it may be a read-only mapping.
                if not _holds(storage, words):
                    if storage.nbytes() != words.nbytes:
                        storage.resize_(words.nbytes)
                    _words(storage).copy_(words)
            for tensor in self._tensors:
                tensor.restore()


class _SavedTensor:
    """All of a tensor but the contents of its storage."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor
        self.storage = torch_internals.storage_of(tensor)
        self._version = torch_internals.version_of(tensor)
        # A wrapper's contents are the tensors among its attributes, which are saved in their own right.
        self._is_copy = self.storage is None and not (
            torch_internals.is_wrapper(tensor) or tensor.is_meta or torch_internals.is_freed(tensor)
        )
        self.data = tensor
        if self.storage is not None or self._is_copy:
            plain = torch_internals.data_of(tensor)
            self.data = plain.clone() if self._is_copy else plain
        self._is_leaf, self._requires_grad = tensor.is_leaf, tensor.requires_grad
        self._has_grad = tensor.is_leaf or tensor.retains_grad
        self._grad = tensor.grad if self._has_grad else None
        self._hooks = [dict(hooks or {}) for hooks in torch_internals.gradient_hooks(tensor)]

    def restore(self) -> None:
        tensor = self._tensor
        if self._is_leaf and not tensor.is_leaf and torch_internals.base_of(tensor) is None:
            tensor.detach_()
        if self._is_leaf and tensor.is_leaf and tensor.requires_grad != self._requires_grad:
            tensor.requires_grad_(self._requires_grad)
        if self.storage is not None and layout_of(tensor) != layout_of(self.data):
            tensor.data = self.data
        elif self._is_copy and torch_internals.version_of(tensor) != self._version:
            with torch.no_grad():
                tensor.copy_(self.data)
        if self._has_grad and (tensor.is_leaf or tensor.retains_grad) and tensor.grad is not self._grad:
            tensor.grad = self._grad
        for hooks, saved in zip(torch_internals.gradient_hooks(tensor), self._hooks, strict=True):
            if hooks is not None and hooks != saved:
                hooks.clear()
                hooks.update(saved)
        if self._version is not None:  # With this back, the caller's own graphs still run.
            torch_internals.set_version(tensor, self._version)


def layout_of(tensor: Tensor) -> tuple[object, ...]:
    """Which elements of which memory a strided tensor stands for."""
    where = id(tensor.untyped_storage()), tensor.storage_offset(), tensor.stride()
    return *where, tensor.shape, tensor.dtype, tensor.is_conj(), tensor.is_neg()


def _words(storage: Any) -> Tensor:
    """The memory as integers, so that NaN equals itself; wide ones compare faster."""
    dtype = torch.uint8 if storage.nbytes() % 8 or storage.data_ptr() % 8 else torch.int64
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def _holds(storage: Any, words: Tensor) -> bool:
    return bool(storage.nbytes() == words.nbytes and torch.equal(_words(storage).cpu(), words))


class StandIns:
    """The stand-ins of one run. A tensor that is met twice gets the same one.

    An in-place op rewrites the autograd history of a view or a non-leaf for good, and a backward would run on
    into the caller's graph. A stand-in has the same memory, layout, class and attributes, but its own
    history.
    """

    def __init__(self, tensors: list[Tensor]) -> None:
        self._replaced: dict[int, Any] = {}
        self._leaves: dict[int, Tensor] = {}
        with torch_internals.bookkeeping():
            for tensor in tensors:
                # A subclass may lack the ops, and freed memory takes no view. The run then gets the original.
                with suppress(Exception):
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
