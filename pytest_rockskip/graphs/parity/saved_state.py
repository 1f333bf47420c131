"""Saves all that a call can reach, and puts it back in place.

Copies would not do: they lose aliasing, strides and identity, so torch would compile another program.
"""

from __future__ import annotations

import functools
import sys
import types
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import (
    MACHINERY,
    Holder,
    Items,
    holders_of,
    is_data,
    same_items,
    variables_of,
    walk,
)
from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.generators import Undo, save_generator, save_global_generators
from pytest_rockskip.graphs.parity.named_values import is_tensor, module_members
from pytest_rockskip.graphs.parity.saved_tensors import SavedTensors, StandIns, needs_stand_in


class SavedState:
    def __init__(self, reach: Reachable) -> None:
        tensors = [each for each in reach.objects if is_tensor(each)]
        self.tensors = SavedTensors(tensors)
        with torch_internals.bookkeeping():
            self._replaceable = list(filter(needs_stand_in, tensors))
            self.is_all_fake = bool(tensors) and all(map(torch_internals.is_fake, tensors))
        self._own = [(holder, holder.read()) for holder in reach.holders]
        self._outer, self._empty = reach.outer_holders, reach.empty
        self._undos = list(save_global_generators(self.tensors.device_types))
        self._undos.append(functools.partial(torch.set_grad_enabled, torch.is_grad_enabled()))
        for value in reach.objects:
            self._undos += [*save_generator(value), *_save_buffer(value), *_save_class(value)]

    @contextmanager
    def borrowed(self) -> Iterator[StandIns]:
        """Lend the state to one run."""
        with ExitStack() as stack:
            stack.callback(self._restore)
            stand_ins = StandIns(self._replaceable)
            if self._replaceable:
                for holder, items in [*self._own, *((holder, holder.read()) for holder in self._outer)]:
                    replaced = [(stand_ins.replace(key), stand_ins.replace(value)) for key, value in items]
                    if not same_items(replaced, items):
                        stack.callback(_rewrite, holder, items)
                        holder.write(replaced)
            yield stand_ins

    def _restore(self) -> None:
        for mapping in self._empty:
            mapping.clear()
        for holder, items in self._own:
            _rewrite(holder, items)
        self.tensors.restore()
        for undo in self._undos:
            undo()
        # Under the caller's `autocast`, the next run would reuse this one's casts of the weights.
        torch.clear_autocast_cache()


def _rewrite(holder: Holder, items: Items) -> None:
    if not same_items(holder.read(), items):
        holder.write(items)


def _save_buffer(value: Any) -> Iterator[Undo]:
    numpy = sys.modules.get("numpy")
    if type(value) is bytearray:
        yield functools.partial(value.__setitem__, slice(None), bytes(value))
    elif numpy and issubclass(type(value), numpy.ndarray) and value.flags.writeable:
        yield functools.partial(_refill_array, value, value.copy())


def _refill_array(array: Any, saved: Any) -> None:
    if array.flags.writeable and array.tobytes() != saved.tobytes():
        array[...] = saved.reshape(array.shape)


def _save_class(value: Any) -> Iterator[Undo]:
    """A lazy module and its parameters change class on their first call."""
    if issubclass(type(value), (nn.Module, Tensor)):
        yield functools.partial(_set_class, value, type(value))


def _set_class(value: Any, kind: type) -> None:
    if type(value) is not kind:
        object.__setattr__(value, "__class__", kind)


_ATOMS = frozenset({bool, bytes, complex, float, int, str, types.NoneType})


class Reachable:
    """What a call can change: what is put back after a run, and the closures and globals beside it.

    Of those only modules, optimizers and trainable tensors are put back. A flag or a cache there may stand
    for something that cannot be undone, such as a registered op.
    """

    def __init__(self, roots: Iterable[tuple[str, Any]]) -> None:
        self.objects: list[Any] = []
        self.holders: list[Holder] = []
        self.empty: list[dict[Any, Any]] = []
        self.outer_holders: list[Holder] = []
        self.closed_over: list[tuple[str, Any]] = []
        self.modules: list[tuple[str, nn.Module]] = []
        self._own: dict[int, Any] = {}
        self._classes: set[type] = set()
        self._outside: list[tuple[str, Any]] = []
        # The caller's own objects go first, so that one which a closure holds too is still put back.
        self._add_own(roots)
        seen: dict[int, Any] = {}
        while self._outside:
            outside, self._outside = self._outside, []
            for path, value in walk(outside, self._inside_outer, seen=seen):
                if id(value) not in self._own and _is_model_state(value):
                    self.closed_over.append((path, value))
                    self._add_own([(path, value)])

    def _add_own(self, roots: Iterable[tuple[str, Any]]) -> None:
        list(walk(roots, self._inside_own, seen=self._own))

    def _inside_own(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if type(value) in (dict, OrderedDict) and not value:  # Every module has a dozen, for its hooks.
            self.empty.append(value)
            return
        self.objects.append(value)
        if type(value) is types.FunctionType:
            self._outside.append((path, value))
        elif is_tensor(value):
            yield from ((path, related) for related in _related_tensors(value))
        elif issubclass(type(value), nn.Module):
            if (inner := torch_internals.uncompiled(value)) is not value:
                yield path, inner
            else:
                self.modules.append((path, value))
                yield from ((at, member) for _, at, member in module_members(value, path))
        yield from self._held_by(path, value, self.holders)

    def _inside_outer(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if type(value) is types.FunctionType:
            for holder in variables_of(value, with_globals=_is_users(value)):
                self.outer_holders.append(holder)
                yield from holder.members("")
        elif id(value) not in self._own:
            yield from self._held_by(path, value, self.outer_holders)

    def _held_by(self, path: str, value: Any, holders: list[Holder]) -> Iterator[tuple[str, Any]]:
        if type(value) in _ATOMS or not is_data(value):
            return
        for holder in holders_of(value):
            holders.append(holder)
            if items := holder.read():
                yield from (member for member in holder.members(path) if type(member[1]) not in _ATOMS)
                yield from ((path, key) for key, _ in items if type(key) not in _ATOMS)
        if type(value) not in self._classes:
            self._classes.add(type(value))
            self._outside += _class_members(type(value))


def _is_model_state(value: Any) -> bool:
    if is_tensor(value):
        with torch_internals.bookkeeping():
            return bool(value.requires_grad)
    return issubclass(type(value), (nn.Module, torch.optim.Optimizer))


def _related_tensors(tensor: Tensor) -> list[Tensor | None]:
    with torch_internals.bookkeeping():
        return [
            torch_internals.base_of(tensor),
            tensor.grad if tensor.is_leaf or tensor.retains_grad else None,
        ]


def _class_members(kind: type) -> Iterator[tuple[str, Any]]:
    """The user's methods, for what they close over, and tensors and modules kept on the class."""
    for owner in kind.__mro__:
        for name, member in vars(owner).items():
            if issubclass(type(member), (Tensor, nn.Module)) or (
                type(member) is types.FunctionType and _is_users(member)
            ):
                yield f"{owner.__name__}.{name}", member


def _is_users(function: types.FunctionType) -> bool:
    """A library's globals lead to the whole library, and to nothing of the test's."""
    package, file = str(function.__globals__.get("__name__")).partition(".")[0], function.__code__.co_filename
    return not (
        package in MACHINERY or package == "torch" or "site-packages" in file or "dist-packages" in file
    )


class LazyModule:
    """Gives an eager run the weights that a lazy module got in the compiled run.

    Dynamo initialises it while it traces, and then winds the random state back. Eager mode would draw other
    weights, and other dropout masks after them.
    """

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._lazy = [each for each in module.parameters(recurse=False) if nn.parameter.is_lazy(each)]
        self._weights: list[Tensor] | None = None
        self._undos: list[Undo] = []

    def remember(self) -> None:
        """Keep the weights of the first run."""
        if self._weights is None and not any(map(nn.parameter.is_lazy, self._lazy)):
            self._weights = [each.detach().clone() for each in self._lazy]

    def prepare(self) -> None:
        """Surround the hook that initialises the module. The hooks go when its state is put back."""
        if self._weights is not None:
            self._handles = (
                self._module.register_forward_pre_hook(self._before, prepend=True),
                self._module.register_forward_pre_hook(self._after),
            )

    def _before(self, module: nn.Module, args: Any) -> None:
        self._undos = list(save_global_generators({each.device.type for each in self._lazy}))

    def _after(self, module: nn.Module, args: Any) -> None:
        for undo in (*self._undos, *(handle.remove for handle in self._handles)):
            undo()
        with torch.no_grad():
            for parameter, weight in zip(self._lazy, self._weights or (), strict=True):
                parameter.copy_(weight)


def lazy_modules(modules: Iterable[nn.Module]) -> list[LazyModule]:
    mixin = nn.modules.lazy.LazyModuleMixin
    return [
        LazyModule(each) for each in modules if isinstance(each, mixin) and each.has_uninitialized_params()
    ]
