"""The state that torch is put into for a snapshot's capture, and taken out of afterwards."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch._dynamo import callback_handler, convert_frame

from pytest_rockskip.graphs.torch_api import frames
from pytest_rockskip.graphs.torch_api.audience import hooked
from pytest_rockskip.graphs.torch_api.events import CompiledCall, Observer
from pytest_rockskip.graphs.torch_api.inductor import explaining_a_missing_compiler, sparing_fake_tensors
from pytest_rockskip.graphs.torch_api.manifest import require
from pytest_rockskip.graphs.torch_api.patching import (
    Original,
    forced,
    without_dynamos_own_warnings,
    without_trace_log,
)

_Settings = Mapping[str, Mapping[str, object]]


@contextlib.contextmanager
def for_a_check(settings: _Settings | None) -> Iterator[None]:
    """For a test that asks for a snapshot. With `settings` it reads graphs, and so misses torch's caches."""
    __tracebackhide__ = True
    with contextlib.suppress(ImportError):
        importlib.import_module("torch.utils.mkldnn")  # Inductor would, where its warning is heard
    compilers = ("torch._dynamo.convert_frame:_compile", "torch._dynamo.aot_compile:aot_compile_fullgraph")
    with contextlib.ExitStack() as stack:
        stack.callback(_reset)
        stack.enter_context(explaining_a_missing_compiler())
        stack.enter_context(sparing_fake_tensors())
        stack.enter_context(without_trace_log())
        stack.enter_context(hooked(dict.fromkeys(compilers, _without_warnings)))
        _reset()
        if settings is not None:
            require("aot")
            stack.enter_context(_missing_the_caches())
            for config, values in settings.items():
                stack.enter_context(forced(config, values))
        yield


@contextlib.contextmanager
def around_a_test(settings: _Settings | None) -> Iterator[None]:
    """For a test that knows nothing of the capture: a reset, and with `settings` a trace on the side."""
    frames.forget()
    # A reset starts the GPU's driver, which a test that forks cannot bear. So only where it is needed.
    if convert_frame.input_codes.seen:
        _reset()
    if settings is None:
        yield
        return
    require("aot")
    from pytest_rockskip.graphs.torch_api.side_trace import tracing_aside

    with tracing_aside(settings):
        yield


class FreshStart(Observer):
    """Forgets compiled code at the first compiled call, so a fixture that makes none spoils no warm-up."""

    def __init__(self, *, is_due: bool) -> None:
        self.is_due = is_due

    def call_began(self, call: CompiledCall) -> None:
        if self.is_due and convert_frame.input_codes.seen:
            torch._dynamo.reset_code_caches()
            frames.forget()
        self.is_due = False


def _without_warnings(original: Original, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with without_dynamos_own_warnings():
        return original(*args, **kwargs)


@contextlib.contextmanager
def _missing_the_caches() -> Iterator[None]:
    """A hit would skip the graphs. The caches stay on, since `aot_compile` and its like build on them."""

    def on_lookup(original: Original, *args: Any, **kwargs: Any) -> Any:
        return iter(()) if frames.is_compiling() else original(*args, **kwargs)

    with (
        forced("torch._dynamo.config", {"caching_precompile": False}),
        hooked({"torch._inductor.codecache:GuardedCache.iterate_over_candidates": on_lookup}),
    ):
        yield


def _reset() -> None:
    """Forget what was compiled, but not the callbacks that the user has registered."""
    at_start, at_end = list(callback_handler.start_callbacks), list(callback_handler.end_callbacks)
    torch.compiler.reset()
    callback_handler.start_callbacks[:], callback_handler.end_callbacks[:] = at_start, at_end
    frames.forget()
