"""Saves tensors, to put them back in place: memory, layout, gradient and autograd's view of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity import torch_internals


class SavedTensors:
    def __init__(self, tensors: Iterable[Tensor]) -> None:
        with torch_internals.bookkeeping():
            # Bases first: a view that is looked at while its base has changed takes on the base's history.
            ordered = sorted(tensors, key=lambda each: torch_internals.base_of(each) is not None)
            self._tensors = [_SavedTensor(tensor) for tensor in ordered]
            storages = {id(each.storage): each.storage for each in self._tensors if each.storage is not None}
            # On the host, since a model may fill most of its GPU.
            self._memory = {key: (each, _words(each).to("cpu", copy=True)) for key, each in storages.items()}
        self.device_types = {each.data.device.type for each in self._tensors}

    def freezer(self) -> Callable[[Tensor], Tensor]:
        """Gives a tensor's present value for keeps. Memory that is as it was saved needs no copy."""
        intact = {key for key, saved in self._memory.items() if _holds(*saved)}
        return lambda tensor: (
            tensor.detach() if id(_storage_of(tensor)) in intact else tensor.detach().clone()
        )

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
        self.storage = _storage_of(tensor)
        self._version = torch_internals.version_of(tensor)
        # A wrapper's contents are the tensors among its attributes, which are saved in their own right.
        self._is_copy = self.storage is None and not torch_internals.is_wrapper(tensor)
        self.data = tensor.data.clone() if self._is_copy else tensor if self.storage is None else tensor.data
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


def _storage_of(tensor: Tensor) -> Any:
    if (
        tensor.layout != torch.strided
        or tensor.is_nested
        or tensor.is_meta
        or torch_internals.is_wrapper(tensor)
    ):
        return None
    return tensor.untyped_storage()


def _words(storage: Any) -> Tensor:
    """The memory as integers, so that NaN equals itself; wide ones compare faster."""
    dtype = torch.uint8 if storage.nbytes() % 8 or storage.data_ptr() % 8 else torch.int64
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def _holds(storage: Any, words: Tensor) -> bool:
    return bool(storage.nbytes() == words.nbytes and torch.equal(_words(storage).cpu(), words))
