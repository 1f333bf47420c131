"""Saves and restores random number generators: Python's, NumPy's, and torch's on every device."""

from __future__ import annotations

import functools
import random
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.torch_api.surroundings import accelerator_types, bookkeeping

Undo = Callable[[], object]


def save_global_generators(device_types: Collection[str]) -> Iterator[Undo]:
    """`device_types` are those of the tensors at hand."""
    yield functools.partial(random.setstate, random.getstate())
    if numpy := sys.modules.get("numpy"):
        yield functools.partial(numpy.random.set_state, numpy.random.get_state(legacy=False))
    for read, write in _torch_generators(device_types):
        yield functools.partial(write, read())


def random_state(device_types: Collection[str]) -> list[bytes]:
    """Where torch's global generators stand: the CPU's, and those of accelerators that are in use."""
    with bookkeeping():
        found = (read() for read, _ in _torch_generators(device_types))
        states = [state for each in found for state in (each if isinstance(each, list) else [each])]
        return [_as_bytes(state) for state in states]


def numpy_state() -> object:
    """Where NumPy's global generator stands."""
    numpy = sys.modules.get("numpy")
    state = numpy.random.get_state(legacy=False)["state"] if numpy else {}
    return [each.tobytes() if hasattr(each, "tobytes") else each for each in state.values()]


def save_generator(value: Any) -> Iterator[Undo]:
    """Nothing, unless the value is a generator."""
    kind, numpy = type(value), sys.modules.get("numpy")
    if issubclass(kind, torch.Generator):
        yield functools.partial(value.set_state, value.get_state())
    elif issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        yield functools.partial(value.setstate, value.getstate())
    elif numpy and issubclass(kind, numpy.random.RandomState):
        yield functools.partial(value.set_state, value.get_state(legacy=False))
    elif numpy and issubclass(kind, numpy.random.Generator):
        yield functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)


def _as_bytes(state: Tensor) -> bytes:
    return bytes(state.cpu().view(torch.uint8).tolist())


def _torch_generators(device_types: Collection[str]) -> Iterator[tuple[Callable[[], Any], Any]]:
    """The functions that read and write each generator."""
    yield torch.get_rng_state, torch.set_rng_state
    for name in dict.fromkeys([*accelerator_types(), *device_types]):
        module: Any = getattr(torch, name, None) if name != "cpu" else None
        # Asking for the state would start the driver. MPS cannot say whether it has started.
        if not (module.is_initialized() if hasattr(module, "is_initialized") else name in device_types):
            continue
        if hasattr(module, "get_rng_state_all"):
            yield module.get_rng_state_all, module.set_rng_state_all
        elif hasattr(module, "get_rng_state"):
            yield module.get_rng_state, module.set_rng_state
