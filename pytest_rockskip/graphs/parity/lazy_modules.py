"""Gives an eager run the lazy modules that the compiled run had.

Dynamo initialises them while it traces, and then winds the random state back. Eager mode would draw other
weights, and other dropout masks after them.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.parity.random_state import Undo, save_global_generators


class LazyModule:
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
