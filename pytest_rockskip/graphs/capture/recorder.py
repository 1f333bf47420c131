"""The hooks that follow Dynamo from frame to frame, and tell `Findings` how each frame was compiled."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
import types
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import torch
from torch._dynamo import eval_frame, exc, utils

from pytest_rockskip.graphs.capture.call_facts import FrameOfCall
from pytest_rockskip.graphs.capture.events import (
    Break,
    break_at,
    break_from,
    is_needless,
    recompile_of,
)
from pytest_rockskip.graphs.capture.findings import Attempt, Findings
from pytest_rockskip.graphs.capture.module_counts import outermost_modules
from pytest_rockskip.graphs.capture.patching import (
    InternalsMovedError,
    intercepted,
    without_dynamos_own_warnings,
)
from pytest_rockskip.graphs.capture.size_limits import limits_of, user_is_asking
from pytest_rockskip.graphs.capture.sources import (
    Scope,
    source_text,
)
from pytest_rockskip.graphs.program import (
    CompileEvent,
    GeneratedCode,
)
from pytest_rockskip.messages import RockskipError

Original = Callable[..., Any]
Watcher: TypeAlias = "Callable[[Recorder], contextlib.AbstractContextManager[None]]"

_AOT_STAGES = {"Joint graph": "joint", "Forward graph": "forward", "Backward graph": "backward"}
_DYNAMO_GRAPH = "__compiled_fn"
# Where Dynamo gives up on an instruction, it passes on only this word, and the cause is the last error.
_VAGUE_REASONS = ("step_unsupported", "comprehension_graph_break")


@dataclass
class _Frame:
    scope: Scope | None = None  # `aot_compile` finds its frame only on the way
    in_call: FrameOfCall | None = None  # not in a light capture
    is_precompile: bool = False
    attempt: Attempt = field(default_factory=Attempt)
    recompile: CompileEvent | None = None
    at_limit: bool = False
    last_unsupported: Any = None
    traced_modules: list[tuple[Any, str, str, torch.nn.Module]] = field(default_factory=list)
    size_guards: list[tuple[Any, Any]] = field(default_factory=list)  # with each attempt's ShapeEnv


class _Thread(threading.local):
    def __init__(self) -> None:
        self.frames: list[_Frame] = []  # any after the first is torch's own compile within the user's
        self.failed: tuple[int, _Frame] | None = None  # the error's id, until Dynamo raises or suppresses it


class Recorder:
    def __init__(self, *, light: bool, unasked: bool) -> None:
        self.on_graph: list[Callable[[Attempt, str, torch.fx.GraphModule], None]] = []  # with its stage
        self.on_kept: list[Callable[[Attempt], None]] = []
        self._light, self._unasked = light, unasked
        self.findings = Findings(light=light)
        self.guarded = self.findings.guarded
        self._thread = _Thread()
        self._first_compiles: dict[types.CodeType, tuple[int, bool]] = {}

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        # Nothing further out than `_compile`: Dynamo looks at its own callers there.
        hooks: dict[str, Original] = {
            "torch._dynamo.aot_compile:aot_compile_fullgraph": self._on_precompile,
            "torch._dynamo.convert_frame:_compile": self._on_frame,
            "torch._dynamo.convert_frame:compile_frame": self._on_trace,
            "torch._dynamo.convert_frame:get_and_maybe_log_recompilation_reasons": self._on_recompile,
            "torch._dynamo.convert_frame:exceeds_recompile_limit": self._on_limit_check,
            "torch._dynamo.exc:format_error_msg": self._on_suppressed,
            "torch._dynamo.exc:Unsupported.add_to_stats": self._on_unsupported,
            "torch._dynamo.output_graph:OutputGraph.compile_subgraph": self._on_attempt,
            "torch._dynamo.output_graph:OutputGraph.call_user_compiler": self._on_backend,
            "torch._dynamo.output_graph:OutputGraph.install_global_unsafe": self._on_install,
            "torch._dynamo.variables.nn_module:record_nn_module_stack": self._on_module,
            "torch.fx._utils:lazy_format_graph_code": self._on_graph,
        }
        if not self._light:
            hooks["torch.fx.experimental.symbolic_shapes:ShapeEnv._log_guard"] = self._on_size_guard
        with contextlib.ExitStack() as stack:
            for path, hook in hooks.items():
                stack.enter_context(intercepted(path, hook))
            stack.callback(self.findings.close)
            yield

    @property
    def is_compiling(self) -> bool:
        return bool(self._thread.frames)

    @property
    def attempt(self) -> Attempt | None:
        """The user's compile that this thread is in."""
        return frame.attempt if (frame := self._users_frame) else None

    @property
    def _users_frame(self) -> _Frame | None:
        frames = self._thread.frames
        return frames[0] if len(frames) == 1 and frames[0].scope else None

    def add_generated(self, code: GeneratedCode) -> None:
        if self.attempt:
            self.attempt.generated.append(code)

    def _on_frame(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        frame, given = _Frame(), dict[str, Any]()
        with self.guarded():
            given = inspect.signature(original).bind(*args, **kwargs).arguments
            self._enter(frame, given)
        with self._compiling(frame):
            converted = original(*args, **kwargs)
        if frame.in_call:
            with self.guarded():
                self.findings.call_facts.compiled(
                    frame.in_call, converted.guarded_code, given["closure"] or ()
                )
        return converted

    def _on_precompile(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with self._compiling(_Frame(is_precompile=True)):
            return original(*args, **kwargs)

    @contextlib.contextmanager
    def _compiling(self, frame: _Frame) -> Iterator[None]:
        __tracebackhide__ = True
        thread, counts = self._thread, True
        thread.frames.append(frame)
        try:
            with contextlib.nullcontext() if self._unasked else without_dynamos_own_warnings():
                yield
        except Exception as error:
            with self.guarded():
                if frame.scope and len(thread.frames) == 1:
                    frame.attempt = Attempt(ending=break_from(error, frame.scope.code))
                    frame.last_unsupported, frame.traced_modules = None, []
                    thread.failed = (
                        id(error),
                        replace(frame, scope=Scope(frame.scope.code, {}, {}), in_call=None),
                    )
            # A test may expect the error. A budget then has nothing to count.
            counts = not (self._light or self._unasked)
            raise
        finally:
            thread.frames.pop()
            if counts and not thread.frames:
                with self.guarded():
                    self._keep(frame)

    def _on_suppressed(self, original: Original, error: Any, *args: Any, **kwargs: Any) -> Any:
        failed, self._thread.failed = self._thread.failed, None
        if failed and failed[0] == id(error):
            frame = failed[1]
            with self.guarded():
                assert frame.scope and frame.attempt.ending
                ending, is_race = frame.attempt.ending, self._is_race(frame, frame.scope)
                if frame.at_limit:
                    last = frame.recompile or recompile_of([], frame.scope.code)
                    cause = f"it reached Dynamo's recompile limit. The last reason: {last.cause}"
                    ending = Break(replace(last, cause=cause), ())
                elif self._light or self._unasked:
                    self._keep(frame)
                if not is_race:
                    self.findings.history.add_fallback(ending, frame.scope.code)
        return original(error, *args, **kwargs)

    def _enter(self, frame: _Frame, given: Mapping[str, Any]) -> None:
        frames, variables = self._thread.frames, (given["code"], given["globals"], given["locals"])
        if self._light:
            frame.scope = Scope(*variables)
            return
        frame.scope = self.findings.scope_of(*variables, is_nested=any(other.scope for other in frames))
        if all(other is frame for other in frames):
            frame.in_call = self.findings.call_facts.enter(frame.scope, self.findings.outermost_scope)

    def _keep(self, frame: _Frame) -> None:
        if not frame.scope or self._is_race(frame, frame.scope):
            return
        attempt = frame.attempt
        self.findings.add_frame(frame.scope, attempt, frame.recompile)
        attempt.code = frame.scope.code
        for listener in self.on_kept:
            listener(attempt)

    def _is_race(self, frame: _Frame, scope: Scope) -> bool:
        """Threads that call a function at once may each compile it, though no guard has failed."""
        this_thread, gave_up = threading.get_ident(), not frame.attempt.rewritten
        first_thread, first_gave_up = self._first_compiles.setdefault(scope.code, (this_thread, gave_up))
        if first_thread == this_thread:
            return False
        if frame.recompile:
            return is_needless(frame.recompile)
        if gave_up:
            return first_gave_up
        entries = eval_frame._debug_get_cache_entry_list(scope.code)
        return any(entry.guard_manager.check(scope.locals) for entry in entries)

    def _on_trace(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        frames = self._thread.frames
        if len(frames) == 1 and frames[0].is_precompile and not frames[0].scope:
            with self.guarded():
                self._enter(frames[0], inspect.signature(original).bind(*args, **kwargs).arguments)
        frame = self._users_frame
        if not frame or not frame.scope:
            return original(*args, **kwargs)
        try:
            traced = original(*args, **kwargs)
        except exc.SkipFrame as skip:
            frame.attempt = Attempt()
            # Torch 2.9 skips a frame for a break in a loop; all versions skip one without ops.
            if "graph break" in str(skip).lower():
                with self.guarded():
                    frame.attempt = Attempt(ending=break_from(skip, frame.scope.code), leaves_rest_eager=True)
            raise
        with self.guarded():
            attempt = frame.attempt
            attempt.rewritten = traced.bytecode
            if frame.in_call:
                self.findings.call_facts.traced(
                    frame.in_call, traced.tracer_output.output_graph, traced.bytecode
                )
        return traced

    def _on_recompile(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        reasons = original(*args, **kwargs)
        if (frame := self._users_frame) and frame.scope and not frame.recompile:
            with self.guarded():
                frame.recompile = recompile_of(reasons, frame.scope.code)
                frame.in_call = frame.in_call and replace(frame.in_call, is_recompile=True)
        return reasons

    def _on_limit_check(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        verdict = original(*args, **kwargs)
        with self.guarded():
            exceeded, limit = verdict
            if exceeded and (frames := self._thread.frames) and (scope := frames[-1].scope):
                frames[-1].at_limit = True
                if not (self._light or self._unasked):
                    last = frames[-1].recompile or recompile_of([], scope.code)
                    raise RockskipError(
                        f"{scope.code.co_name} reached Dynamo's recompile limit "
                        f"(torch._dynamo.config.{limit}), past which it runs eagerly and unseen. "
                        f"The last reason: {last.cause}",
                        last.file,
                        last.line,
                    )
        return verdict

    def _on_unsupported(self, original: Original, error: Any, *args: Any, **kwargs: Any) -> Any:
        if frame := self._users_frame:
            frame.last_unsupported = error
        return original(error, *args, **kwargs)

    def _on_module(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        if frame := self._users_frame:
            with self.guarded():
                key, source, translator, module = args
                frame.traced_modules.append((translator.output, key, source_text(source), module))
        return original(*args, **kwargs)

    def _on_size_guard(
        self, original: Original, shape_env: Any, how: str, guard: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if (frame := self._users_frame) and "suppressed" not in how:
            with self.guarded():
                if user_is_asking():
                    frame.size_guards.append((shape_env, guard))
        return original(shape_env, how, guard, *args, **kwargs)

    def _on_attempt(self, original: Original, output_graph: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if (frame := self._users_frame) and frame.scope:
            with self.guarded():
                given = inspect.signature(original).bind(output_graph, *args, **kwargs).arguments
                reason, code = given["reason"], frame.scope.code
                attempt = frame.attempt = Attempt(code, output_graph=output_graph)
                if reason.graph_break:
                    attempt.stack_at_break = list(given["tx"].stack)
                if reason.reason in _VAGUE_REASONS and frame.last_unsupported:
                    attempt.ending = break_from(frame.last_unsupported, code)
                elif reason.graph_break:
                    attempt.ending = break_at(reason.reason, reason.user_stack, code)
                attempt.leaves_rest_eager = reason.reason == "step_unsupported"
                if frame.in_call:
                    guards = [guard for env, guard in frame.size_guards if env is output_graph.shape_env]
                    held = functools.partial(
                        self.findings.call_facts.numbers.held_number, frame=frame.in_call
                    )
                    attempt.limits = limits_of(output_graph, guards, held)
        return original(output_graph, *args, **kwargs)

    def _on_graph(self, original: Original, name: str, module: Any, *args: Any, **kwargs: Any) -> Any:
        if (frame := self._users_frame) and frame.scope:
            attempt = frame.attempt
            with self.guarded():
                if name.startswith(_DYNAMO_GRAPH):
                    traced = (call[1:] for call in frame.traced_modules if call[0] is attempt.output_graph)
                    attempt.outermost = outermost_modules(module, traced, frame.scope)
                    self.findings.read_dynamo_graph(module, attempt, frame.scope, frame.in_call)
                elif (stage := _AOT_STAGES.get(name)) and attempt.reader:
                    attempt.modules.append((stage, module))
                    attempt.stages.append((stage, attempt.reader.aot(module, stage)))
            if stage := "dynamo" if name.startswith(_DYNAMO_GRAPH) else _AOT_STAGES.get(name):
                for listener in self.on_graph:
                    listener(attempt, stage, module)
        return original(name, module, *args, **kwargs)

    def _on_backend(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """Makes sure that no graph has passed unseen."""
        __tracebackhide__ = True
        attempt, traced_before = self.attempt, _aot_autograd_runs()
        compiled = original(*args, **kwargs)
        if attempt:
            seen, expected = {stage for stage, _ in attempt.modules}, {"dynamo"}
            if not self._light and _aot_autograd_runs() > traced_before:
                expected.add("forward")
            if seen & {"joint", "backward"}:
                expected |= {"joint", "forward", "backward"}
            if missing := expected - seen:
                self.findings.problems.append(
                    InternalsMovedError(f"it compiled a {min(missing)} graph without logging it")
                )
        return compiled

    def _on_install(self, original: Original, output_graph: Any, name: str, value: Any) -> Any:
        """Only Dynamo's rewritten code sees this global, so what the backend returned stays as it is."""
        frame = self._users_frame
        if frame and name.startswith(_DYNAMO_GRAPH) and not frame.is_precompile:
            with self.guarded():
                if frame.attempt.reader or frame.attempt.outermost:
                    value = self.findings.watching_runs(value, frame.attempt)
        return original(output_graph, name, value)


def _aot_autograd_runs() -> int:
    # Indexing would add a key to counters that a test may compare.
    return int(utils.counters.get("aot_autograd", Counter())["ok"])
