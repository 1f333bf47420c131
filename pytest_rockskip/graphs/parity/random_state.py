"""Saves random number generators: the global ones, and those that a call is given."""

from __future__ import annotations

import functools
import random
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch

Undo = Callable[[], object]


def save_global_generators(device_types: Collection[str]) -> Iterator[Undo]:
    yield functools.partial(torch.set_rng_state, torch.get_rng_state())
    yield functools.partial(random.setstate, random.getstate())
    if numpy := sys.modules.get("numpy"):
        yield functools.partial(numpy.random.set_state, numpy.random.get_state(legacy=False))
    for gpus in (torch.cuda, torch.xpu):
        # Asking for the state would start the context.
        if gpus.is_initialized():
            yield functools.partial(gpus.set_rng_state_all, gpus.get_rng_state_all())
    if "mps" in device_types:  # It cannot be asked whether it has started.
        yield functools.partial(torch.mps.set_rng_state, torch.mps.get_rng_state())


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
