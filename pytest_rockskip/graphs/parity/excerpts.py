"""Stands for each large tensor by its worst elements and an even sample.

Measuring rounding keeps a value from each of many runs, and a model's gradients would not fit that often.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity.compare import Tolerance, are_alike, worst_elements
from pytest_rockskip.graphs.parity.observation import Observation
from pytest_rockskip.graphs.parity.saved_tensors import layout_of
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping

_LARGE, _SAMPLE, _WORST = 1 << 17, 1 << 15, 1 << 10  # in elements
_FAR = 16  # times the tolerance


class Excerpts:
    def __init__(self, compiled: Observation, eager: Observation, tolerance: Tolerance) -> None:
        self._places: dict[str, tuple[torch.Size, Tensor]] = {}
        self.far_off: set[str] = set()  # in more elements than an excerpt holds
        with bookkeeping():
            for name, expected in eager.values.items():
                actual = compiled.values.get(name, expected)
                if are_alike(actual, expected) and expected.numel() > _LARGE and expected.is_floating_point():
                    with suppress(RuntimeError):  # A dtype that lacks an op stays whole.
                        self._choose(name, actual, expected, tolerance)

    def __bool__(self) -> bool:
        return bool(self._places)

    def of(self, run: Observation) -> Observation:
        values = dict(run.values)
        with bookkeeping():
            for name, (shape, places) in self._places.items():
                if isinstance(value := values.get(name), Tensor) and value.shape == shape:
                    values[name] = value.flatten()[places.to(value.device)]
        return replace(run, values=values)

    def _choose(self, name: str, actual: Tensor, eager: Tensor, tolerance: Tolerance) -> None:
        if layout_of(actual) == layout_of(eager):
            return
        places = torch.arange(0, eager.numel(), eager.numel() // _SAMPLE | 1, device=eager.device)
        if not torch.equal(actual, eager):
            worst, least = worst_elements(actual, eager, tolerance, _WORST)
            places = torch.cat([places, worst]).unique()
            self.far_off |= {name} if least > _FAR else set()
        self._places[name] = eager.shape, places
