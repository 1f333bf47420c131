"""Stands for each large tensor by its worst elements and an even sample.

Measuring rounding keeps a value from each of many runs, and a model's gradients would not fit that often.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.objects import is_tensor
from pytest_rockskip.graphs.parity.compare import Tolerance, are_alike, worst_elements
from pytest_rockskip.graphs.parity.observation import Observation
from pytest_rockskip.graphs.parity.saved_tensors import layout_of
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping

_LARGE, _SAMPLE, _WORST = 1 << 17, 1 << 15, 1 << 10  # in elements
_FAR = 16  # times the tolerance


class Excerpts:
    """The first eager value of each name decides which elements stand for it."""

    def __init__(self, compiled: Observation, tolerance: Tolerance) -> None:
        self._compiled, self.tolerance = compiled, tolerance
        self._places: dict[str, tuple[torch.Size, Tensor] | None] = {}
        self.far_off: set[str] = set()  # in more elements than an excerpt holds

    def __bool__(self) -> bool:
        return any(self._places.values())

    def of(self, eager: Observation) -> Observation:
        with bookkeeping():
            return replace(eager, values={name: self.cut(name, each) for name, each in eager.values.items()})

    def of_compiled(self) -> Observation:
        """Ask for it after an eager run's."""
        with bookkeeping():
            values = {name: self._at_places(name, each) for name, each in self._compiled.values.items()}
        return replace(self._compiled, values=values)

    def cut(self, name: str, eager: Any) -> Any:
        if name not in self._places:
            self._places[name] = None
            actual = self._compiled.values.get(name)
            if is_large(eager) and are_alike(actual, eager) and layout_of(actual) != layout_of(eager):
                with suppress(RuntimeError):  # A dtype that lacks an op stays whole.
                    self._places[name] = eager.shape, self._choose(name, actual, eager)
        return self._at_places(name, eager)

    def _at_places(self, name: str, value: Any) -> Any:
        chosen = self._places.get(name)
        if not (chosen and isinstance(value, Tensor) and value.shape == chosen[0]):
            return value
        return value.flatten()[chosen[1].to(value.device)]

    def _choose(self, name: str, actual: Tensor, eager: Tensor) -> Tensor:
        places = torch.arange(0, eager.numel(), eager.numel() // _SAMPLE | 1, device=eager.device)
        if torch.equal(actual, eager):
            return places
        worst, least = worst_elements(actual, eager, self.tolerance, _WORST)
        self.far_off |= {name} if least > _FAR else set()
        return torch.cat([places, worst]).unique()


def is_large(value: Any) -> bool:
    return is_tensor(value) and value.is_floating_point() and value.numel() > _LARGE
