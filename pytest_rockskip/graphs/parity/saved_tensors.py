"""Saves tensors to put them back in place, and gives a run stand-ins for those that could not be."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity.heap import trim_heap_beside
from pytest_rockskip.graphs.torch_api.autograd import gradient_hooks, tangent_of
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping
from pytest_rockskip.graphs.torch_api.tensors import (
    base_of,
    data_of,
    is_freed,
    is_wrapper,
    same_view_of,
    set_version,
    storage_of,
    version_of,
)


class SavedTensors:
    def __init__(self) -> None:
        self.device_types: set[str] = set()
        self._tensors: dict[int, _SavedTensor] = {}
        # By the id of each storage: the storage, and a copy on the host, since a model may fill its GPU.
        self._memory: dict[int, tuple[Any, Tensor]] = {}
        # Of storages whose copy was let go, the size; and of each tensor, the version just after the call.
        self._sizes_of_forgotten: dict[int, int] = {}
        self._versions: dict[int, int | None] = {}

    def __iter__(self) -> Iterator[Tensor]:
        return (each.tensor for each in self._tensors.values())

    def add(self, tensors: Iterable[Tensor], earlier: SavedTensors | None = None) -> None:
        """Memory that has not changed since `earlier` shares its copy."""
        with bookkeeping():
            for tensor in tensors:
                # One that cannot be looked at, as after escaping from `vmap`, stays as the runs leave it.
                try:
                    saved = self._tensors.get(id(tensor)) or _SavedTensor(tensor)
                except torch.OutOfMemoryError:
                    raise
                except RuntimeError:
                    continue
                self._tensors[id(tensor)] = saved
                self.device_types.add(saved.data.device.type)
                if (storage := saved.storage) is None or id(storage) in self._memory:
                    continue
                known = earlier._memory.get(id(storage)) if earlier else None
                self._memory[id(storage)] = (
                    known if known and _holds(*known) else (storage, _copy_of(storage))
                )
        # Bases first: a view that is looked at while its base has changed takes on the base's history.
        self._tensors = dict(sorted(self._tensors.items(), key=lambda each: each[1].is_view))

    def intact_now(self) -> Callable[[Tensor], bool]:
        """Tells whether a tensor is on memory that is, at this moment, as it was saved."""
        intact = {key for key, saved in self._memory.items() if _holds(*saved)}
        return lambda tensor: id(storage_of(tensor)) in intact

    def reader(self) -> Callable[[Tensor], Tensor]:
        """Gives a tensor with its saved values. It is moved to the copy if its memory now holds others."""
        changed = {key: words for key, (storage, words) in self._memory.items() if not _holds(storage, words)}

        def read(tensor: Tensor) -> Tensor:
            words = changed.get(id(storage_of(tensor))) if changed else None
            return tensor if words is None else _on_copy(tensor, words)

        return read

    def restore(self) -> None:
        with bookkeeping():
            for storage, words in self._memory.values():
                # Memory that has not changed is not written to: it may be a read-only mapping.
                if not _holds(storage, words):
                    if storage.nbytes() != words.nbytes:
                        storage.resize_(words.nbytes)
                    _words(storage).copy_(words)
            for tensor in self._tensors.values():
                tensor.restore()

    def stand_ins(self) -> StandIns:
        return StandIns(self._tensors)

    @contextmanager
    def seen_from(self, present: SavedTensors) -> Iterator[None]:
        """Prepare to be restored at a later moment, whose autograd histories must survive that.

        Afterwards only the copies of changed memory are kept, so that a call which waits for its backward
        does not hold the weights twice.
        """
        for key, saved in self._tensors.items():
            now = present._tensors.get(key, saved)
            saved.has_history |= now.has_history
            self._versions.setdefault(key, now.version)
        self._memory |= {
            key: present._memory[key] for key in self._sizes_of_forgotten if key in present._memory
        }
        try:
            yield
        finally:
            for key, (_, words) in list(self._memory.items()):
                if self._memory[key] is present._memory.get(key):
                    self._sizes_of_forgotten.setdefault(key, words.nbytes)
                    del self._memory[key]

    def can_restore(self, tensors: Iterable[Tensor]) -> bool:
        """Whether none of these has been overwritten or freed since its copy was let go."""
        for saved in filter(None, (self._tensors.get(id(each)) for each in tensors)):
            size = self._sizes_of_forgotten.get(id(saved.storage))
            if size is None:
                continue
            version = version_of(saved.tensor)
            if size != saved.storage.nbytes() or version != self._versions[id(saved.tensor)]:
                return False
        return True


def _on_copy(tensor: Tensor, words: Tensor) -> Tensor:
    if tensor.is_quantized:
        return tensor.clone().set_(
            words.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
        )
    moved = torch.empty(0, dtype=tensor.dtype, device="cpu")
    moved.set_(words.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
    moved = moved.conj() if tensor.is_conj() else moved
    return (-moved if tensor.is_neg() else moved).to(tensor.device)


class _SavedTensor:
    """All of a tensor but the contents of its storage."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.storage = storage_of(tensor)
        self.version = version_of(tensor)
        # A wrapper's contents are the tensors among its attributes, which are saved in their own right.
        self._is_copy = self.storage is None and not (
            is_wrapper(tensor) or tensor.is_meta or is_freed(tensor)
        )
        self.data = tensor
        if self.storage is not None or self._is_copy:
            plain = data_of(tensor)
            self.data = plain.clone() if self._is_copy else plain
        self.is_leaf, self.requires_grad = tensor.is_leaf, tensor.requires_grad
        self.is_view = base_of(tensor) is not None
        self.has_history = not self.is_leaf  # then, or at the present that it is restored from
        self._has_grad = tensor.is_leaf or tensor.retains_grad
        self._grad = tensor.grad if self._has_grad else None
        self._hooks = [dict(hooks or {}) for hooks in gradient_hooks(tensor)]

    def restore(self) -> None:
        tensor = self.tensor
        if not (self.has_history or self.is_view or tensor.is_leaf):
            tensor.detach_()
        if self.is_leaf and tensor.is_leaf and tensor.requires_grad != self.requires_grad:
            tensor.requires_grad_(self.requires_grad)
        if self.storage is not None and layout_of(tensor) != layout_of(self.data):
            tensor.data = self.data
        elif self._is_copy and version_of(tensor) != self.version:
            with torch.no_grad():
                tensor.copy_(self.data)
        if self._has_grad and (tensor.is_leaf or tensor.retains_grad) and tensor.grad is not self._grad:
            tensor.grad = self._grad
        for hooks, saved in zip(gradient_hooks(tensor), self._hooks, strict=True):
            if hooks is not None and hooks != saved:
                hooks.clear()
                hooks.update(saved)
        if self.version is not None:  # With this back, the caller's own graphs still run.
            set_version(tensor, self.version)

    @property
    def needs_stand_in(self) -> bool:
        is_inexact = self.data.is_floating_point() or self.data.is_complex()
        return self.has_history or (self.is_view and is_inexact and not self.requires_grad)


def layout_of(tensor: Tensor) -> tuple[object, ...]:
    """Which elements of which memory a strided tensor stands for."""
    where = id(tensor.untyped_storage()), tensor.storage_offset(), tensor.stride()
    return *where, tensor.shape, tensor.dtype, tensor.is_conj(), tensor.is_neg()


def _words(storage: Any) -> Tensor:
    """The memory as integers, so that NaN equals itself; wide ones compare faster."""
    dtype = torch.uint8 if storage.nbytes() % 8 or storage.data_ptr() % 8 else torch.int64
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def _copy_of(storage: Any) -> Tensor:
    words = _words(storage)
    trim_heap_beside(words)
    return words.to("cpu", copy=True)


def _holds(storage: Any, words: Tensor) -> bool:
    return bool(storage.nbytes() == words.nbytes and torch.equal(_words(storage).cpu(), words))


class StandIns:
    """The stand-ins of one run. A tensor that is met twice gets the same one.

    An in-place op rewrites the autograd history of a view or a non-leaf for good, and a backward would run on
    into the caller's graph. A stand-in has the same memory, layout, class and attributes, but its own
    history.
    """

    def __init__(self, saved: dict[int, _SavedTensor]) -> None:
        self._saved = saved
        self._replaced: dict[int, Any] = {}
        self._leaves: dict[int, Tensor] = {}
        with bookkeeping():
            for each in saved.values():
                if each.needs_stand_in:
                    # A subclass may lack the ops, and freed memory takes no view. Those stay as they are.
                    with suppress(Exception):
                        self._stand_in(each.tensor)

    def __bool__(self) -> bool:
        return bool(self._replaced)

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
        saved = self._saved[id(tensor)]
        if id(tensor) in self._replaced or not saved.needs_stand_in:
            return self._replaced.get(id(tensor), tensor)
        base = base_of(tensor)
        if base is None:
            leaf = tensor.detach().requires_grad_(saved.requires_grad)
            stand_in = leaf if saved.is_leaf else _NonLeaf.apply(leaf)
        else:
            base = self._stand_in(base)
            leaf, stand_in = self.leaf_behind(base), same_view_of(base, tensor)
            if saved.requires_grad and not stand_in.requires_grad:  # A view of a view that is the leaf.
                leaf = stand_in.requires_grad_()
                stand_in = torch.ops.aten.alias(leaf)
        if (tangent := tangent_of(tensor)) is not None and tangent_of(stand_in) is None:
            stand_in = torch.autograd.forward_ad.make_dual(stand_in, tangent.detach().clone())
        if tensor.retains_grad and stand_in.requires_grad:
            stand_in.retain_grad()
        stand_in.__class__ = type(tensor)
        stand_in.__dict__ = vars(tensor) | vars(stand_in)  # `mark_dynamic` keeps its marks here.
        self._replaced[id(tensor)], self._leaves[id(stand_in)] = stand_in, leaf
        return stand_in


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
