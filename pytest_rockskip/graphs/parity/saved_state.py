"""Saves all that a call can reach, and puts it back in place.

Copies would not do: they lose aliasing, strides and identity, so torch would compile another program.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import Holder, Items, same_items
from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.random_state import Undo, save_generator, save_global_generators
from pytest_rockskip.graphs.parity.reach import Reach
from pytest_rockskip.graphs.parity.saved_tensors import SavedTensors
from pytest_rockskip.graphs.parity.stand_ins import StandIns, needs_stand_in


class SavedState:
    def __init__(self, reach: Reach) -> None:
        tensors = [each for each in reach.objects if issubclass(type(each), Tensor)]
        self.tensors = SavedTensors(tensors)
        with torch_internals.bookkeeping():
            self._replaceable = list(filter(needs_stand_in, tensors))
        self._own = [(holder, holder.read()) for holder in reach.holders]
        self._outer = reach.outer_holders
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
