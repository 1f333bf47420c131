"""Shows AOTAutograd's graphs without changing the compile that the test runs.

A cache hit makes no graphs, and forcing a miss could hide a fault of the cache. So after the real compile the
graph is traced once more, up to where Inductor would take over, and whatever that changed is put back. No
backend is called again, and Dynamo itself restores the random state after each compile.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import logging
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import torch
from torch._dynamo.symbolic_convert import TensorifyState
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler
from torch._guards import GuardsContext, HopDispatchSetCache, TracingContext, tracing

from pytest_rockskip.graphs.torch_api import frames
from pytest_rockskip.graphs.torch_api.aside import copy_of, keeping_counters
from pytest_rockskip.graphs.torch_api.audience import guarded, hooked
from pytest_rockskip.graphs.torch_api.patching import Original, by_name, forced

AOT = "torch._functorch.aot_autograd:aot_module_simplified"


class _Traced(BaseException):
    """Ends the trace. Not an `Exception`, which torch would log or wrap."""


def tracing_aside(settings: Mapping[str, Mapping[str, object]]) -> contextlib.AbstractContextManager[None]:
    """`settings` hold for the trace on the side alone."""
    return hooked({AOT: functools.partial(_on_aot, settings)})


def _on_aot(
    settings: Mapping[str, Mapping[str, object]], original: Original, *args: Any, **kwargs: Any
) -> Any:
    __tracebackhide__ = True
    compiling, spare = frames.users_compile(), None
    with guarded():
        given = by_name(AOT, *args, **kwargs)
        if compiling and _may_be_cached(given["fw_compiler"]):
            module = given["mod"]  # The passes before autograd rewrite it.
            spare = given | {"mod": copy_of(module) if isinstance(module, torch.fx.GraphModule) else module}
    if not compiling or not spare:
        return original(*args, **kwargs)
    seen = len(compiling.last_try.stages)
    # On an accelerator the settings shape the graphs, as Inductor pads by timing. Elsewhere a miss will do.
    compiling.hides_later_stages = any(map(_is_on_an_accelerator, spare["args"]))
    try:
        compiled = original(*args, **kwargs)
    finally:
        compiling.hides_later_stages = False
    if len(compiling.last_try.stages) == seen:
        with guarded(), unnoticed(), contextlib.ExitStack() as stack, contextlib.suppress(_Traced):
            for config, values in settings.items():
                stack.enter_context(forced(config, values))
            stack.enter_context(forced("torch._functorch.config", {"force_autograd_cache": False}))
            original(**spare | dict.fromkeys(("fw_compiler", "bw_compiler", "inference_compiler"), _stop))
    return compiled


def _may_be_cached(compiler: object) -> bool:
    is_forced = getattr(torch._functorch.config, "force_autograd_cache", False)
    return is_forced or isinstance(compiler, SerializableAOTDispatchCompiler)


def _is_on_an_accelerator(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type != "cpu"


def _stop(*_: object) -> NoReturn:
    raise _Traced


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    """A trace adds guards, and a guard that the real compile lacks would change what the test runs next."""
    context = copy.copy(TracingContext.try_get())
    context.guards_context, context.hop_dispatch_set_cache = GuardsContext(), HopDispatchSetCache()
    specialized, quiet_below = set(TensorifyState.force_specializations), logging.root.manager.disable
    with contextlib.ExitStack() as stack:
        stack.callback(setattr, TensorifyState, "force_specializations", specialized)
        stack.callback(logging.disable, quiet_below)
        logging.disable()
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(keeping_counters())
        if context.fake_mode.shape_env:
            stack.enter_context(_restored(context.fake_mode.shape_env))
        stack.enter_context(tracing(context))
        yield


@contextlib.contextmanager
def _restored(shape_env: Any) -> Iterator[None]:
    state = vars(shape_env)
    saved = {name: _copied(value) for name, value in state.items()}
    try:
        yield
    finally:
        # Answers that were worked out meanwhile are cached, by the function or under a version number.
        state |= saved | {name: state[name] + 1 for name in state if name.endswith("version_counter")}
        for method in vars(type(shape_env)).values():
            getattr(method, "cache_clear", lambda: None)()


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        copied = copy.copy(value)
        for key, item in value.items():
            copied[key] = item.copy() if type(item) in (list, set) else item
        return copied
    return copy.copy(value) if isinstance(value, list | set) else value
