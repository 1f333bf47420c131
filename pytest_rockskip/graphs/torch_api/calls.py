"""Finds where a compiled call begins and ends, and where each graph runs.

`torch.compile` wraps a function in `compile_wrapper`, often long before a watch begins. So the wrapper stays
as it is. The hook sits in the last function that it calls before the user's, reads its variables, and joins
the cleanups that it runs afterwards.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import threading
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.graphs.torch_api import aside, audience
from pytest_rockskip.graphs.torch_api.events import (
    CallEnded,
    CodeRun,
    CompiledCall,
    DynamoGraph,
    GraphRun,
    Variables,
)
from pytest_rockskip.graphs.torch_api.manifest import find
from pytest_rockskip.graphs.torch_api.patching import Original, hide_from_dynamo, intercepted
from pytest_rockskip.graphs.torch_api.reading.user_code import OUR_FOLDER, is_users

_WRAPPER = find("torch._dynamo.eval_frame:_TorchDynamoContext.__call__.compile_wrapper")
_EXTRA_FRAME = find("torch._dynamo.external_utils:wrap_inline.inner")
_KEEPS_ITS_RESULT = "result" in _WRAPPER.co_varnames  # Torch 2.9 returns it at once.
_CALLING = ("torch.nn.modules.module", "torch._dynamo.eval_frame")
_COMPILING_FOR_TORCH = ("torch._higher_order_ops", "torch.nn.attention", "torch._dynamo.compiled_autograd")


@dataclass
class RunningCall:
    call: CompiledCall
    wrapper: types.FrameType
    has_break: bool = False
    graphs: dict[DynamoGraph, None] = field(default_factory=dict)
    before_the_end: Callable[[], None] | None = None
    results: list[Any] = field(default_factory=list)  # where the wrapper does not keep its own


class _Calling(threading.local):
    running: RunningCall | None = None


this_thread = _Calling()


def current_call() -> CompiledCall | None:
    return this_thread.running.call if this_thread.running else None


def watching_calls() -> contextlib.AbstractContextManager[None]:
    return intercepted("torch._dynamo.eval_frame:_callback_from_stance", _on_stance)


def _on_stance(original: Original, given: Any) -> Any:
    callback = original(given)
    if callback is None:  # `disable`, or the stance "force_eager"
        return None
    caller = sys._getframe()
    while caller.f_back and caller.f_code.co_filename.startswith(OUR_FOLDER):
        caller = caller.f_back
    if caller.f_code is not _WRAPPER:
        return callback
    if audience.this_thread.is_muted:
        return None if aside.this_thread.is_eager and not _is_by_torch(caller) else callback
    with audience.guarded():
        # Some of torch's own errors skip the cleanups.
        if (running := this_thread.running) and running.wrapper not in _outwards(caller):
            _end(running, RuntimeError("torch.compile raised an error of its own"))
        if not this_thread.running:
            _begin(caller, callback)
    return callback


def _begin(wrapper: types.FrameType, callback: Any) -> None:
    variables, compiler = wrapper.f_locals, callback
    while hasattr(compiler, "_torchdynamo_orig_backend"):
        compiler = compiler._torchdynamo_orig_backend
    entry = variables["fn"].args[0] if _is_keeping(variables["fn"]) else variables["fn"]
    outside = (each for each in _outwards(wrapper) if is_users(each.f_code.co_filename))
    call = CompiledCall(
        _as_given(entry),
        entry,
        variables["args"],
        variables["kwargs"],
        next((Place(frame.f_code.co_filename, frame.f_lineno) for frame in outside), None),
        str(getattr(compiler, "compiler_name", None) or getattr(compiler, "__name__", "unknown")),
        compiler,
        threading.get_ident(),
        _is_by_torch(wrapper),
    )
    running = this_thread.running = RunningCall(call, wrapper)
    variables["cleanups"].append(functools.partial(_on_cleanup, running))
    audience.tell("call_began", call)
    if not _KEEPS_ITS_RESULT:
        _set_entry(wrapper, functools.partial(_keeping_the_result, entry))


def _on_cleanup(running: RunningCall) -> None:
    with audience.guarded():
        if "result" in (variables := running.wrapper.f_locals):
            running.results[:] = [variables["result"]]
        _end(running, None if running.results else sys.exc_info()[1])


def _end(running: RunningCall, error: BaseException | None) -> None:
    try:
        if not _KEEPS_ITS_RESULT:
            _set_entry(running.wrapper, running.call.entry)
        if running.before_the_end:
            running.before_the_end()
    finally:
        this_thread.running = None
    broke = running.has_break or not all(graph.is_whole for graph in running.graphs)
    result = running.results.pop() if running.results else None
    # The wrapper's frame holds `running` through its cleanups. That circle would keep the arguments alive.
    del running.wrapper
    audience.tell("call_ended", CallEnded(running.call, result, error, broke, (*running.graphs,)))


def _keeping_the_result(entry: Original, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    result = entry(*args, **kwargs)
    if this_thread.running:  # An inner call of the same function ends sooner, so the last is the call's.
        this_thread.running.results[:] = [result]
    return result


def _is_keeping(entry: object) -> bool:
    """Calls of one function in several threads share the wrapper's variable."""
    return type(entry) is functools.partial and entry.func is _keeping_the_result


def _set_entry(wrapper: types.FrameType, entry: Original) -> None:
    hide_from_dynamo(_keeping_the_result.__code__, with_callees=False)
    wrapper.f_locals["fn"] = entry
    if sys.version_info < (3, 13):  # Until then, `f_locals` is a copy.
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(wrapper), ctypes.c_int(0))


def _as_given(entry: Any) -> Any:
    if type(entry) is types.FunctionType and entry.__code__ is _EXTRA_FRAME:
        entry = vars(entry)["__wrapped__"]
    owner = entry.__self__ if type(entry) is types.MethodType else None
    is_module_call = isinstance(owner, torch.nn.Module) and entry in (owner.__call__, owner._call_impl)
    return owner if is_module_call else entry


def _is_by_torch(wrapper: types.FrameType) -> bool:
    modules = (str(frame.f_globals.get("__name__")) for frame in _outwards(wrapper))
    caller = next((name for name in modules if name not in _CALLING), "")
    return caller.startswith(_COMPILING_FOR_TORCH) or bool(wrapper.f_locals["self"].export)


def _outwards(frame: types.FrameType | None) -> Iterator[types.FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def telling_of_runs(compiled: Original, graph: DynamoGraph) -> Original:
    """Compiled code outlives a watch, and tells whoever listens when it runs."""

    def run(*inputs: Any) -> Any:
        __tracebackhide__ = True
        began = _graph_begins(graph, inputs)
        outputs = compiled(*inputs)
        if began:
            _graph_ends(began, outputs)
        return outputs

    hide_from_dynamo(_graph_begins.__code__)
    hide_from_dynamo(_graph_ends.__code__)
    hide_from_dynamo(run.__code__, with_callees=False)
    return functools.wraps(compiled)(run)


def _graph_begins(graph: DynamoGraph, inputs: tuple[Any, ...]) -> GraphRun | None:
    if not audience.is_listening():
        return None
    if this_thread.running:
        this_thread.running.graphs[graph] = None
    caller = sys._getframe(2)
    values = dict(caller.f_locals)
    if sys.version_info < (3, 13):  # Until then the frame keeps a copy, which would keep tensors alive.
        caller.f_locals.clear()
    run = GraphRun(graph, inputs, current_call(), Variables(graph.code, caller.f_globals, values))
    audience.tell("graph_began", run)
    values.clear()
    return run


def _graph_ends(run: GraphRun, outputs: Any) -> None:
    audience.tell("graph_ended", run, outputs)


def watching_code_runs() -> contextlib.AbstractContextManager[None]:
    def on_run(original: Original, code: Any, inputs: Any) -> Any:
        __tracebackhide__ = True
        with audience.guarded():
            direction = "backward" if code.fx_kwargs["is_backward"] else "forward"
            node = torch._C._current_autograd_node() if direction == "backward" else None
            audience.tell("code_ran", CodeRun(code.source_code, direction, tuple(inputs), node))
        return original(code, inputs)

    return audience.hooked({"torch._inductor.output_code:CompiledFxGraph.__call__": on_run})
