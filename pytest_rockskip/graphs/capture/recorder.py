"""Follows Dynamo from frame to frame, and keeps the graphs, breaks and recompiles of each."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import sys
import threading
import traceback
import types
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import torch
from packaging.version import Version
from torch._dynamo import eval_frame, exc, utils

from pytest_rockskip.graphs.capture.call_facts import CallFacts, FrameOfCall, HeldNumber
from pytest_rockskip.graphs.capture.events import (
    Break,
    History,
    break_at,
    break_from,
    is_needless,
    recompile_of,
)
from pytest_rockskip.graphs.capture.graph_reader import GraphReader
from pytest_rockskip.graphs.capture.holdings import files_by_reach
from pytest_rockskip.graphs.capture.module_counts import ModuleCounter, Outermost, outermost_modules
from pytest_rockskip.graphs.capture.names import Names, call_labels
from pytest_rockskip.graphs.capture.patching import InternalsMovedError, hide_from_dynamo, intercepted
from pytest_rockskip.graphs.capture.size_limits import limits_of, user_is_asking
from pytest_rockskip.graphs.capture.sources import (
    InputLabels,
    Scope,
    guard_namespace,
    labels_after_break,
    signature_of,
    source_text,
)
from pytest_rockskip.graphs.program import (
    Compiled,
    CompileEvent,
    Function,
    GeneratedCode,
    Program,
    main_device,
    map_stages,
    relabel,
)
from pytest_rockskip.graphs.snapshot import Fact, Origin
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.detect import operating_system
from pytest_rockskip.platform.device import describe_device

Original = Callable[..., Any]
Watcher: TypeAlias = "Callable[[Recorder], contextlib.AbstractContextManager[None]]"

_AOT_STAGES = {"Joint graph": "joint", "Forward graph": "forward", "Backward graph": "backward"}
_DYNAMO_GRAPH = "__compiled_fn"
# Where Dynamo gives up on an instruction, it passes on only this word, and the cause is the last error.
_VAGUE_REASONS = ("step_unsupported", "comprehension_graph_break")
# Read once, before a test can fake them.
_SYSTEM = operating_system() or "linux"
_TORCH = ".".join(map(str, Version(torch.__version__).release))


@dataclass
class Attempt:
    """Dynamo may start a frame over, even after its backend has run. Only the last attempt counts."""

    code: types.CodeType | None = None
    rewritten: types.CodeType | None = None
    output_graph: Any = None
    stack_at_break: list[Any] | None = None
    has_graph: bool = False
    reader: GraphReader | None = None
    stages: list[tuple[str, Function]] = field(default_factory=list)
    modules: list[tuple[str, torch.fx.GraphModule]] = field(default_factory=list)  # by stage
    generated: list[GeneratedCode] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    outermost: list[Outermost] = field(default_factory=list)
    numbers: list[HeldNumber] = field(default_factory=list)
    limits: tuple[str, ...] = ()
    ending: Break | None = None
    leaves_rest_eager: bool = False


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
        self._history = History()
        self._compiles: list[Compiled] = []
        self._more_facts: list[Fact] = []
        self._problems: list[RockskipError] = []
        self._thread = _Thread()
        self._first_compiles: dict[types.CodeType, tuple[int, bool]] = {}
        self._seen_code: set[types.CodeType] = set()
        self._names = Names()
        self._modules = ModuleCounter()
        self._call_facts = CallFacts(self._names, self.guarded)
        self._devices: Counter[str] = Counter()
        self._call_is_named = False
        self._call: Scope | None = None  # the last outermost frame
        self._is_installed = False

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
            self._is_installed = True
            stack.callback(setattr, self, "_is_installed", False)
            yield

    @property
    def is_compiling(self) -> bool:
        return bool(self._thread.frames)

    @property
    def attempt(self) -> Attempt | None:
        """The user's compile that this thread is in."""
        return frame.attempt if (frame := self._users_frame) else None

    @property
    def next_graph(self) -> int:
        """The number that the graph of `attempt` will have."""
        return len(self._compiles) + 1

    @property
    def _users_frame(self) -> _Frame | None:
        frames = self._thread.frames
        return frames[0] if len(frames) == 1 and frames[0].scope else None

    def add_generated(self, code: GeneratedCode) -> None:
        if self.attempt:
            self.attempt.generated.append(code)

    def call(
        self, fn: Original, compiled: Original, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any:
        """Inputs are named after this call's signature, whichever frames Dynamo meets first."""
        __tracebackhide__ = True
        if self._light:
            return compiled(*args, **kwargs)
        values: dict[int | str, object] = dict([*enumerate(args), *kwargs.items()])
        arguments = {label: values[key] for key, label in call_labels(fn, args, kwargs).items()}
        self._names.start_call(fn, arguments)
        self._call_is_named = True
        with self._call_facts.checking(fn, arguments) as results:
            results.append(compiled(*args, **kwargs))
        return results[0]

    def program(self) -> Program:
        __tracebackhide__ = True
        if self._problems:
            raise self._problems[0]
        accelerators = [name for name, _ in self._devices.most_common() if name not in ("cpu", "meta")]
        origin = origin_of(accelerators[0] if accelerators else main_device(self._compiles))
        program = Program(
            tuple(self._compiles),
            (*self._history.events, *self._call_facts.events()),
            (*self._more_facts, *self._call_facts.facts(), *self._modules.facts()),
            self._modules.counts(),
            origin,
        )
        by_name = self._names.final_names(os.path.basename)
        if len(files := self._names.files()) > 1:
            ranks = list(dict.fromkeys([*files_by_reach(self._call_facts.callees), *files]))
            by_reach = self._names.final_names(lambda file: f"{ranks.index(file):09}")
            if by_reach != by_name:
                program = replace(program, renumbered=_with_final_names(program, by_reach))
        return _with_final_names(program, by_name)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Dynamo would wrap or swallow an error of ours, so it waits for the end of the capture."""
        try:
            yield
        except RockskipError as error:
            self._problems.append(error)
        except Exception as error:
            problem = InternalsMovedError(f"reading a graph raised {type(error).__name__}: {error}")
            problem.__cause__ = error
            self._problems.append(problem)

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
                self._call_facts.compiled(frame.in_call, converted.guarded_code, given["closure"] or ())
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
            with contextlib.nullcontext() if self._unasked else _without_dynamos_own_warnings():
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
                    self._history.add_fallback(ending, frame.scope.code)
        return original(error, *args, **kwargs)

    def _enter(self, frame: _Frame, given: Mapping[str, Any]) -> None:
        variables = given["code"], given["globals"], given["locals"]
        frame.scope = Scope(*variables) if self._light else self._scope(*variables)
        if not self._light and all(other is frame for other in self._thread.frames):
            frame.in_call = self._call_facts.enter(frame.scope, self._call)

    def _scope(self, code: types.CodeType, globals_: dict[str, Any], locals_: dict[str, Any]) -> Scope:
        running = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
        is_inner = any(outer in utils.orig_code_map or outer in self._seen_code for outer in running)
        self._seen_code.add(code)
        if is_inner or any(frame.scope for frame in self._thread.frames):
            labels = labels_after_break(self._call, code, locals_) if self._call else {}
            return Scope(code, globals_, locals_, labels, labels_tensors=False)
        owner, labels = signature_of(code, locals_)
        if not self._call_is_named:
            values = {
                label: locals_[name][key[0]] if key else locals_.get(name)
                for (name, *key), label in labels.items()
            }
            self._names.start_call(owner, values)
        self._call = Scope(code, globals_, dict(locals_), labels, labels_tensors=not self._call_is_named)
        return self._call

    def _keep(self, frame: _Frame) -> None:
        if not frame.scope or self._is_race(frame, frame.scope):
            return
        attempt, history = frame.attempt, self._history
        if frame.recompile:
            history.events.append(frame.recompile)
        if attempt.has_graph:
            self._compiles.append(
                Compiled(tuple(attempt.stages), tuple(attempt.generated), limits=attempt.limits)
            )
            history.events.append(CompileEvent("graph"))
            self._more_facts += attempt.facts
            self._call_facts.numbers.keep(attempt.numbers, len(self._compiles))
            self._modules.add_run(attempt.outermost, frame.scope.locals, frame.scope.globals)
        if attempt.ending:
            history.add_break(attempt.ending, threading.get_ident())
            if attempt.leaves_rest_eager:
                history.add_fallback(attempt.ending, frame.scope.code)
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
                output_graph, has_break = traced.tracer_output.output_graph, bool(attempt.ending)
                self._call_facts.traced(frame.in_call, output_graph, traced.bytecode, has_break=has_break)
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
                    held = functools.partial(self._call_facts.numbers.held_number, frame=frame.in_call)
                    attempt.limits = limits_of(output_graph, guards, held)
        return original(output_graph, *args, **kwargs)

    def _on_graph(self, original: Original, name: str, module: Any, *args: Any, **kwargs: Any) -> Any:
        if (frame := self._users_frame) and frame.scope:
            attempt = frame.attempt
            with self.guarded():
                if name.startswith(_DYNAMO_GRAPH):
                    self._read_dynamo_graph(frame, frame.scope, module)
                elif (stage := _AOT_STAGES.get(name)) and attempt.reader:
                    attempt.modules.append((stage, module))
                    attempt.stages.append((stage, attempt.reader.aot(module, stage)))
            if stage := "dynamo" if name.startswith(_DYNAMO_GRAPH) else _AOT_STAGES.get(name):
                for listener in self.on_graph:
                    listener(attempt, stage, module)
        return original(name, module, *args, **kwargs)

    def _read_dynamo_graph(self, frame: _Frame, scope: Scope, module: torch.fx.GraphModule) -> None:
        attempt, owner = frame.attempt, scope.locals.get("self")
        attempt.has_graph = True
        attempt.modules.append(("dynamo", module))
        traced = (call[1:] for call in frame.traced_modules if call[0] is attempt.output_graph)
        attempt.outermost = outermost_modules(module, traced, scope)
        if self._light:
            values = (node.meta.get("example_value") for node in module.graph.nodes)
            self._devices.update(str(value.device) for value in values if isinstance(value, torch.Tensor))
            return
        attempt.reader = GraphReader(self._names, InputLabels(scope, self._names), owner)
        graph = attempt.reader.dynamo(module, attempt.output_graph, attempt.stack_at_break)
        attempt.stages.append(("dynamo", graph))
        if frame.in_call:
            inputs = attempt.reader.signature.inputs
            attempt.numbers = list(self._call_facts.numbers.of_graph(module.graph, inputs, frame.in_call))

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
                self._problems.append(
                    InternalsMovedError(f"it compiled a {min(missing)} graph without logging it")
                )
        return compiled

    def _on_install(self, original: Original, output_graph: Any, name: str, value: Any) -> Any:
        """Only Dynamo's rewritten code sees this global, so what the backend returned stays as it is."""
        frame = self._users_frame
        if frame and name.startswith(_DYNAMO_GRAPH) and not frame.is_precompile:
            with self.guarded():
                if frame.attempt.reader or frame.attempt.outermost:
                    value = self._watching_runs(value, frame.attempt)
        return original(output_graph, name, value)

    def _watching_runs(self, compiled: Original, attempt: Attempt) -> Original:
        graph, outermost = len(self._compiles) + 1, attempt.outermost
        numbers = attempt.numbers
        signature = attempt.reader.signature if attempt.reader else None

        def before() -> None:
            if outermost and self._is_installed:
                caller = sys._getframe(2)
                variables, globals_ = caller.f_locals, caller.f_globals
                for module in outermost:
                    if module.unseen(variables, globals_) is not None:
                        with self.guarded():
                            self._modules.add_run(outermost, variables, globals_)
                            namespace = guard_namespace(variables, globals_)
                            self._call_facts.numbers.keep_for_other_modules(numbers, namespace)
                if isinstance(variables, dict):
                    variables.clear()  # Before Python 3.13 it is a copy, which would keep tensors alive.

        def after(outputs: object) -> None:
            if signature and self._is_installed and isinstance(outputs, tuple | list):
                results = {signature.result_label(n): value for n, value in enumerate(outputs)}
                self._names.add_results(graph, results)

        def run(*inputs: Any) -> Any:
            __tracebackhide__ = True
            before()
            outputs = compiled(*inputs)
            after(outputs)
            return outputs

        hide_from_dynamo(before.__code__)
        hide_from_dynamo(after.__code__)
        hide_from_dynamo(run.__code__, with_callees=False)
        return functools.wraps(compiled)(run)


def _with_final_names(program: Program, roots: Mapping[str, str]) -> Program:
    def final(text: str) -> str:
        return re.sub(r"\A\?\d+", lambda match: roots.get(match[0], match[0]), text)

    if not roots:
        return program
    facts = tuple(Fact(fact.kind, final(fact.subject), final(fact.value)) for fact in program.facts)
    return map_stages(replace(program, facts=facts), functools.partial(relabel, roots=roots))


def origin_of(device: str) -> Origin:
    """The real platform. A graph on a GPU has started its context already, so no probe is needed."""
    kind, _, index = device.partition(":")
    try:
        found = describe_device(torch, kind, int(index or 0))
    except (AssertionError, RuntimeError):  # fake tensors, of a device that is not there
        found = {"backend": kind}
    return Origin(_SYSTEM, _TORCH, found["backend"], found.get("gpu"))


def _aot_autograd_runs() -> int:
    # Indexing would add a key to counters that a test may compare.
    return int(utils.counters.get("aot_autograd", Counter())["ok"])


@contextlib.contextmanager
def _without_dynamos_own_warnings() -> Iterator[None]:
    """Dynamo provokes these itself, and under `-W error` they would end the compile."""
    __tracebackhide__ = True
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The .grad attribute of a Tensor that is not a leaf")
        warnings.filterwarnings("ignore", "Guards may run slower on Python 3.13.0")
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"torch(\.|$)")
        yield
