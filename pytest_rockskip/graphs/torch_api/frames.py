"""The hooks that follow Dynamo from frame to frame, and tell of each one's graphs, breaks and fate."""

from __future__ import annotations

import contextlib
import functools
import threading
import types
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch._dynamo import eval_frame, exc, utils

from pytest_rockskip.graphs.program import CompileEvent, GeneratedCode
from pytest_rockskip.graphs.torch_api import audience, calls, causes
from pytest_rockskip.graphs.torch_api.aside import copy_of
from pytest_rockskip.graphs.torch_api.audience import guarded, hooked, tell
from pytest_rockskip.graphs.torch_api.events import (
    CodeMade,
    DynamoFrame,
    DynamoGraph,
    FrameCompiled,
    GraphBreak,
    GraphMade,
    Trace,
    Variables,
)
from pytest_rockskip.graphs.torch_api.manifest import InternalsMovedError
from pytest_rockskip.graphs.torch_api.patching import Original, by_name
from pytest_rockskip.graphs.torch_api.reading.size_limits import user_is_asking
from pytest_rockskip.graphs.torch_api.reading.sources import guarded_sources
from pytest_rockskip.graphs.torch_api.reading.user_code import running_frames

_COMPILE = "torch._dynamo.convert_frame:_compile"
_TRACE = "torch._dynamo.convert_frame:compile_frame"
_END_OF_TRACE = "torch._dynamo.output_graph:OutputGraph.compile_subgraph"
_AOT_STAGES = {"Joint graph": "joint", "Forward graph": "forward", "Backward graph": "backward"}
_DYNAMO_GRAPH = "__compiled_fn"
# For these breaks Dynamo passes on only a word, and the cause is in its last error.
_VAGUE_REASONS = ("step_unsupported", "comprehension_graph_break")
_BRANCH = "Data-dependent branching"


@dataclass
class _LastTry:
    """Dynamo may start a frame over, even after its backend has run. Only its last try counts."""

    trace: Trace | None = None
    graph: DynamoGraph | None = None
    stages: list[str] = field(default_factory=list)
    ending: GraphBreak | None = None
    parts: int = 1


@dataclass
class Compiling:
    """A frame while Dynamo works on it."""

    frame: DynamoFrame | None = None  # `aot_compile` finds its frame only on the way
    is_precompile: bool = False
    last_try: _LastTry = field(default_factory=_LastTry)
    outcome: dict[str, Any] = field(default_factory=dict)  # the fields of `FrameCompiled` so far
    recompile: CompileEvent | None = None
    last_unsupported: Any = None
    hides_later_stages: bool = False
    # With the OutputGraph and the ShapeEnv of the try that each belongs to.
    modules: list[tuple[Any, tuple[str, Any, Any]]] = field(default_factory=list)
    size_guards: list[tuple[Any, Any]] = field(default_factory=list)


class _Compiles(threading.local):
    def __init__(self) -> None:
        self.stack: list[Compiling] = []  # any after the first is torch's own compile within the user's
        self.failed: tuple[int, Compiling] | None = None  # with the error's id, until its fate is known


_thread = _Compiles()
_seen_code: set[types.CodeType] = set()
_first_compiles: dict[types.CodeType, tuple[int, bool]] = {}  # the thread, and whether Dynamo gave up


def forget() -> None:
    """For when Dynamo has been reset."""
    _seen_code.clear()
    _first_compiles.clear()


def is_compiling() -> bool:
    return bool(_thread.stack)


def users_compile() -> Compiling | None:
    """The compile that this thread is in, unless torch is compiling something of its own within it."""
    stack = _thread.stack
    return stack[0] if len(stack) == 1 and stack[0].frame else None


@contextlib.contextmanager
def watching_frames() -> Iterator[None]:
    # Nothing further out than `_compile`: Dynamo looks at its own callers there.
    hooks: dict[str, Original] = {
        _COMPILE: _on_frame,
        _TRACE: _on_trace,
        _END_OF_TRACE: _on_end_of_trace,
        "torch._dynamo.aot_compile:aot_compile_fullgraph": _on_precompile,
        "torch._dynamo.convert_frame:get_and_maybe_log_recompilation_reasons": _on_recompile,
        "torch._dynamo.convert_frame:exceeds_recompile_limit": _on_limit_check,
        "torch._dynamo.exc:format_error_msg": _on_suppressed,
        "torch._dynamo.exc:Unsupported.add_to_stats": _on_unsupported,
        "torch._dynamo.output_graph:OutputGraph.call_user_compiler": _on_backend,
        "torch._dynamo.output_graph:OutputGraph.install_global_unsafe": _on_install,
        "torch._dynamo.variables.nn_module:record_nn_module_stack": _on_module,
        "torch.fx._utils:lazy_format_graph_code": _on_graph,
    }
    with hooked(hooks):
        try:
            yield
        finally:
            _thread.failed = None
            forget()


def watching_sizes() -> contextlib.AbstractContextManager[None]:
    def on_guard(original: Original, shape_env: Any, how: str, guard: Any, *args: Any, **kwargs: Any) -> Any:
        if (compiling := users_compile()) and "suppressed" not in how:
            with guarded():
                if user_is_asking():
                    compiling.size_guards.append((shape_env, guard))
        return original(shape_env, how, guard, *args, **kwargs)

    return hooked({"torch.fx.experimental.symbolic_shapes:ShapeEnv._log_guard": on_guard})


def watching_splits() -> contextlib.AbstractContextManager[None]:
    """Under DDP, Dynamo cuts a graph at the gradient buckets, and the backend gets one part at a time."""

    def on_graph(original: Original, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        compiled = original(optimizer, *args, **kwargs)
        if compiling := users_compile():
            with guarded():
                compiling.last_try.parts = len(optimizer.buckets)
        return compiled

    return hooked({"torch._dynamo.backends.distributed:DDPOptimizer.compile_fn": on_graph})


def tell_of_graph(stage: str, module: torch.fx.GraphModule) -> None:
    if (compiling := users_compile()) and compiling.frame:
        last = compiling.last_try
        if last.graph and last.trace:
            last.stages.append(stage)
            is_recompile = bool(compiling.recompile)
            tell(
                "graph_made", GraphMade(stage, module, last.graph, compiling.frame, last.trace, is_recompile)
            )


def tell_of_code(code: GeneratedCode) -> None:
    if (compiling := users_compile()) and compiling.last_try.graph:
        tell("code_made", CodeMade(compiling.last_try.graph, code))


# A frame, from its beginning to its fate


def _on_frame(original: Original, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with _compiling(Compiling()) as compiling:
        with guarded():
            _begin(compiling, by_name(_COMPILE, *args, **kwargs))
        converted = original(*args, **kwargs)
        with guarded():
            if converted.guarded_code is not None:
                compiling.outcome["refusal"] = functools.partial(
                    _refusal, converted.guarded_code.guard_manager
                )
    return converted


def _on_precompile(original: Original, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    with _compiling(Compiling(is_precompile=True)):
        return original(*args, **kwargs)


def _begin(compiling: Compiling, given: Mapping[str, Any]) -> None:
    running = (frame.f_code for frame in running_frames())
    is_inner = any(outer in utils.orig_code_map or outer in _seen_code for outer in running)
    _seen_code.add(given["code"])
    if compiling is _thread.stack[0]:
        variables = Variables(given["code"], given["globals"], given["locals"])
        compiling.frame = DynamoFrame(
            variables, given.get("closure") or (), not is_inner, calls.current_call()
        )
        tell("frame_began", compiling.frame)


@contextlib.contextmanager
def _compiling(compiling: Compiling) -> Iterator[Compiling]:
    __tracebackhide__ = True
    _settle_failure()
    _thread.stack.append(compiling)
    try:
        yield compiling
    except Exception as error:
        with guarded():
            if compiling.frame:
                compiling.last_try = _LastTry(ending=causes.break_from(error, compiling.frame))
                compiling.outcome = {"limit": compiling.outcome.get("limit", "")}
                _thread.failed = id(error), compiling
                if calls.this_thread.running:
                    calls.this_thread.running.before_the_end = _settle_failure
                elif compiling.is_precompile:
                    _settle_failure()
        raise
    else:
        with guarded():
            _tell_of_fate(compiling)
    finally:
        _thread.stack.pop()


def _on_suppressed(original: Original, error: Any, *args: Any, **kwargs: Any) -> Any:
    _settle_failure(suppressed=error)
    return original(error, *args, **kwargs)


def _settle_failure(suppressed: object = None) -> None:
    """Dynamo suppresses an error at once or not at all, so whatever comes next shows which it did."""
    failed, _thread.failed = _thread.failed, None
    if failed:
        identity, compiling = failed
        with guarded():
            last = compiling.last_try
            assert compiling.frame and last.ending
            if identity == id(suppressed):
                last.ending = causes.with_fallback(last.ending, compiling.frame)
            else:
                last.ending, compiling.outcome["raised"] = replace(last.ending, raised=True), True
            _tell_of_fate(compiling)


def _tell_of_fate(compiling: Compiling) -> None:
    frame, last, recompile = compiling.frame, compiling.last_try, compiling.recompile
    if not frame:
        return
    if running := calls.this_thread.running:
        running.has_break |= bool(last.ending)
    if not _is_race(compiling, frame):
        at_limit = bool(compiling.outcome.get("limit"))
        recompile = recompile or (causes.recompile_of([], frame) if at_limit else None)
        tell(
            "frame_compiled",
            FrameCompiled(frame, last.graph, recompile, parts=last.parts, **compiling.outcome),
        )
        if last.ending and not at_limit:
            tell("broke", last.ending)


def _is_race(compiling: Compiling, frame: DynamoFrame) -> bool:
    """Threads that call a function at once may each compile it, though no guard has failed."""
    code, this_thread, gave_up = (
        frame.variables.code,
        threading.get_ident(),
        "rewritten" not in compiling.outcome,
    )
    first_thread, first_gave_up = _first_compiles.setdefault(code, (this_thread, gave_up))
    if first_thread == this_thread:
        return False
    if compiling.recompile:
        return causes.is_needless(compiling.recompile)
    if gave_up:
        return first_gave_up
    entries = eval_frame._debug_get_cache_entry_list(code)
    return any(entry.guard_manager.check(frame.variables.locals) for entry in entries)


def _refusal(guard_manager: Any, variables: dict[str, Any]) -> list[str] | None:
    verdict = guard_manager.check_verbose(variables)
    return None if verdict.result else list(verdict.verbose_code_parts)


# What happens on the way


def _on_trace(original: Original, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    stack = _thread.stack
    if len(stack) == 1 and stack[0].is_precompile and not stack[0].frame:
        with guarded():
            _begin(stack[0], by_name(_TRACE, *args, **kwargs))
    compiling = users_compile()
    if not compiling or not compiling.frame:
        return original(*args, **kwargs)
    try:
        traced = original(*args, **kwargs)
    except exc.SkipFrame as skip:
        compiling.last_try = _LastTry()
        # Torch 2.9 skips a frame for a break in a loop; all versions skip one without ops.
        if "graph break" in str(skip).lower():
            with guarded():
                ending = causes.break_from(skip, compiling.frame)
                compiling.last_try.ending = causes.with_fallback(ending, compiling.frame)
        raise
    with guarded():
        output_graph = traced.tracer_output.output_graph
        compiling.outcome |= {
            "rewritten": traced.bytecode,
            "traced": tuple(output_graph.tracing_context.traced_code),
            "guarded": () if compiling.frame.is_outermost else tuple(guarded_sources(output_graph)),
        }
    return traced


def _on_recompile(original: Original, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    reasons = original(*args, **kwargs)
    if (compiling := users_compile()) and compiling.frame and not compiling.recompile:
        with guarded():
            compiling.recompile = causes.recompile_of(reasons, compiling.frame)
    return reasons


def _on_limit_check(original: Original, *args: Any, **kwargs: Any) -> Any:
    verdict = original(*args, **kwargs)
    with guarded():
        exceeded, setting = verdict
        if exceeded and (compiling := users_compile()):
            compiling.outcome["limit"] = setting
    return verdict


def _on_unsupported(original: Original, error: Any, *args: Any, **kwargs: Any) -> Any:
    if compiling := users_compile():
        compiling.last_unsupported = error
    return original(error, *args, **kwargs)


def _on_module(original: Original, *args: Any, **kwargs: Any) -> Any:
    if compiling := users_compile():
        with guarded():
            key, source, translator, module = args
            compiling.modules.append((translator.output, (key, source, module)))
    return original(*args, **kwargs)


def _on_end_of_trace(original: Original, output_graph: Any, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    if (compiling := users_compile()) and compiling.frame:
        with guarded():
            given = by_name(_END_OF_TRACE, output_graph, *args, **kwargs)
            trace = Trace(
                output_graph,
                list(given["tx"].stack) if given["reason"].graph_break else None,
                [call for owner, call in compiling.modules if owner is output_graph],
                [guard for owner, guard in compiling.size_guards if owner is output_graph.shape_env],
            )
            ending = _ending(given["reason"], compiling.last_unsupported, compiling.frame)
            compiling.last_try = _LastTry(trace, ending=ending)
    return original(output_graph, *args, **kwargs)


def _ending(reason: Any, last_error: Any, frame: DynamoFrame) -> GraphBreak | None:
    if reason.reason in _VAGUE_REASONS and last_error:
        found = causes.break_from(last_error, frame)
    elif reason.reason.startswith("generic_jump"):
        said = getattr(last_error, "msg", "")  # Torch 2.9 raises no error for it.
        found = causes.break_at(said if said.startswith(_BRANCH) else _BRANCH, reason.user_stack, frame)
    elif reason.graph_break:
        found = causes.break_at(reason.reason, reason.user_stack, frame)
    else:
        return None
    return causes.with_fallback(found, frame) if reason.reason == "step_unsupported" else found


def _on_graph(original: Original, name: str, module: Any, *args: Any, **kwargs: Any) -> Any:
    if (compiling := users_compile()) and (frame := compiling.frame):
        if name.startswith(_DYNAMO_GRAPH):
            with guarded():
                last, copied = compiling.last_try, copy_of(module) if audience.needs("copies") else None
                last.graph = DynamoGraph(frame.variables.code, frame.is_outermost and not last.ending, copied)
            tell_of_graph("dynamo", module)
        elif name in _AOT_STAGES and not compiling.hides_later_stages:
            tell_of_graph(_AOT_STAGES[name], module)
    return original(name, module, *args, **kwargs)


def _on_backend(original: Original, *args: Any, **kwargs: Any) -> Any:
    """Makes sure that no graph has passed unseen."""
    __tracebackhide__ = True
    compiling, traced_before = users_compile(), _aot_autograd_runs()
    compiled = original(*args, **kwargs)
    if compiling:
        seen, expected = set(compiling.last_try.stages), {"dynamo"}
        if audience.needs("aot") and _aot_autograd_runs() > traced_before:
            expected.add("forward")
        if seen & {"joint", "backward"}:
            expected |= {"joint", "forward", "backward"}
        with guarded():
            if missing := expected - seen:
                raise InternalsMovedError(f"it compiled a {min(missing)} graph without logging it")
    return compiled


def _on_install(original: Original, output_graph: Any, name: str, value: Any) -> Any:
    """Only Dynamo's rewritten code sees this global, so what the backend returned stays as it is."""
    compiling = users_compile()
    if compiling and name.startswith(_DYNAMO_GRAPH) and not compiling.is_precompile:
        with guarded():
            if compiling.last_try.graph:
                value = calls.telling_of_runs(value, compiling.last_try.graph)
    return original(output_graph, name, value)


def _aot_autograd_runs() -> int:
    # Indexing would add a key to counters that a test may compare.
    return int(utils.counters.get("aot_autograd", Counter())["ok"])
