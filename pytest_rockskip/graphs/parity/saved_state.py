"""Saves all that a call can reach, and puts it back in place.

Copies would not do: they lose aliasing, strides and identity, so torch would compile another program.
"""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import Holder, Items, is_tensor, items_of, same_items
from pytest_rockskip.graphs.parity.generators import Undo, save_generator, save_global_generators
from pytest_rockskip.graphs.parity.reachable import Reachable, Reached
from pytest_rockskip.graphs.parity.saved_tensors import SavedTensors, StandIns

_flat = itertools.chain.from_iterable


class SavedState:
    """The state before a call.

    `check` puts back only the call's own objects: a flag in its surroundings may stand for something that
    cannot be undone, such as a registered op. A call that the test makes is replayed between two whole
    moments, so its surroundings are saved too.
    """

    def __init__(self, *, with_surroundings: bool = False) -> None:
        self.with_surroundings = with_surroundings
        self.reachable = Reachable(is_limited=with_surroundings)
        self._before = _Moment()
        self.tensors = self._before.tensors
        self._saved = Reached()
        self._unsaved_holders: list[Holder] = []

    def add(self, roots: Iterable[tuple[str, Any]], holders: Iterable[Holder] = ()) -> Reached:
        """Save what these roots lead to and is not saved yet. The first call saves the random state too."""
        found, is_first = self.reachable.add(roots), not self._saved.objects
        saved = Reached([*found.objects], [*found.holders, *holders], found.empty)
        if self.with_surroundings:
            saved.objects += found.outer_objects
            saved.holders += found.outer_holders
        else:
            self._unsaved_holders += found.outer_holders
        self._before.save(saved, with_random_state=is_first)
        self._saved.objects += saved.objects
        self._saved.holders += saved.holders
        self._saved.empty += saved.empty
        return found

    @contextmanager
    def borrowed(self, *, is_last: bool = False) -> Iterator[StandIns]:
        """Lend the state to one run. After the last in a `rewound` block, nothing needs to be put back."""
        with ExitStack() as stack:
            if not is_last:
                stack.callback(self.put_back)
            stand_ins = self.tensors.stand_ins()
            if stand_ins:
                unsaved = [(holder, holder.read()) for holder in self._unsaved_holders]
                for holder, items in [*self._before.items, *unsaved]:
                    replaced = [(stand_ins.replace(key), stand_ins.replace(value)) for key, value in items]
                    if not same_items(replaced, items):
                        stack.callback(_rewrite, holder, items)
                        holder.write(replaced)
            yield stand_ins

    def put_back(self) -> None:
        self._before.restore()

    @contextmanager
    def rewound(self) -> Iterator[SavedTensors]:
        """Go back to before the call for the length of a block, which gets the tensors of the present."""
        present = _Moment()
        present.save(self._saved, with_random_state=True, earlier=self.tensors)
        try:
            with self.tensors.seen_from(present.tensors):
                self._before.restore()
                yield present.tensors
        finally:
            present.restore()


class _Moment:
    def __init__(self) -> None:
        self.tensors = SavedTensors()
        self.items: list[tuple[Holder, Items]] = []
        self._empty: list[dict[Any, Any]] = []
        self._undos: list[Undo] = []

    def save(self, reached: Reached, *, with_random_state: bool, earlier: SavedTensors | None = None) -> None:
        self.tensors.add(filter(is_tensor, reached.objects), earlier)
        filled = [items_of(mapping) for mapping in reached.empty if mapping]
        self.items += [(holder, holder.read()) for holder in (*reached.holders, *filled) if holder]
        self._empty += [mapping for mapping in reached.empty if not mapping]
        for value in reached.objects:
            if type(value) not in (dict, list, tuple, Tensor, nn.Parameter):
                self._undos += [*save_generator(value), *_save_buffer(value), *_save_class(value)]
        if with_random_state:
            self._undos += save_global_generators(self.tensors.device_types)
            self._undos.append(functools.partial(torch.set_grad_enabled, torch.is_grad_enabled()))

    def restore(self) -> None:
        for mapping in filter(None, self._empty):
            mapping.clear()
        for holder, items in self.items:
            _rewrite(holder, items)
        self.tensors.restore()
        for undo in self._undos:
            undo()


def _rewrite(holder: Holder, items: Items) -> None:
    now = holder.read()
    # Nearly all are untouched, and this finds that several times sooner.
    is_identical = len(now) == len(items) and all(map(operator.is_, _flat(now), _flat(items)))
    if not (is_identical or same_items(now, items)):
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
