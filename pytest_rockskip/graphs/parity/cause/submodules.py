"""Finds the first submodule whose results differ when it is compiled alone."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import nn

from pytest_rockskip.graphs.parity.replay import Replay, eagerly

Diverges = Callable[[Replay], bool]

# Each check is a compile, and a recurrent cell may be called a thousand times.
_CHECKS_PER_MODULE = 3


def first_diverging(call: Replay, diverges: Diverges, deadline: float) -> str | None:
    """The path and class of the first submodule that diverges.

    During an eager run, each is compiled alone and checked on the very inputs that it is about to get. The
    search enters one that diverges and passes over one that does not, so it ends on the innermost.
    """
    # A scripted module takes no hooks.
    modules = [(path, each) for path, each in call.submodules if not isinstance(each, torch.jit.ScriptModule)]
    search = _Search(diverges, deadline)
    # The mismatch is reported in any case, so a function that cannot run under hooks only loses this hint.
    with suppress(Exception):
        call.run(call.fn, search.watching([module for _, module in modules]))
    for path, module in modules:
        if module is search.culprit:
            return f"{path} ({type(module).__name__})"
    return None


class _Search:
    def __init__(self, diverges: Diverges, deadline: float) -> None:
        self.culprit: nn.Module | None = None
        self._diverges, self._deadline = diverges, deadline
        self._checks: Counter[int] = Counter()
        self._checking = self._finished = False
        self._depth_in_sound_module = 0

    @contextmanager
    def watching(self, modules: list[nn.Module]) -> Iterator[None]:
        with eagerly(), ExitStack() as hooks:
            for module in modules:
                hooks.enter_context(
                    module.register_forward_pre_hook(self._enter, prepend=True, with_kwargs=True)
                )
                hooks.enter_context(module.register_forward_hook(self._leave, always_call=True))
            yield

    def _enter(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        if self._checking or self._finished:
            return
        if not self._depth_in_sound_module and self._check(module, args, kwargs):
            self.culprit = module
        else:
            self._depth_in_sound_module += 1

    def _leave(self, module: nn.Module, args: Any, output: Any) -> None:
        if self._checking:
            return
        if self._depth_in_sound_module:
            self._depth_in_sound_module -= 1
        else:
            self._finished = True

    def _check(self, module: nn.Module, args: Any, kwargs: Any) -> bool:
        self._checks[id(module)] += 1
        if self._checks[id(module)] > _CHECKS_PER_MODULE or time.monotonic() > self._deadline:
            return False
        self._checking = True
        try:
            return self._diverges(Replay(module, args, kwargs))
        except Exception:  # It cannot be compiled alone, as inside `vmap`.
            return False
        finally:
            self._checking = False
