"""Follows Dynamo from frame to frame, and keeps the graphs, breaks and recompiles of each."""

from __future__ import annotations

import contextlib
import inspect
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch._dynamo import exc, utils

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.capture.events import Break, break_at, recompile_of
from pytest_rockskip.graphs.capture.history import History
from pytest_rockskip.graphs.capture.live import GraphReader
from pytest_rockskip.graphs.capture.names import Names, call_labels
from pytest_rockskip.graphs.capture.patching import InternalsMovedError, intercepted
from pytest_rockskip.graphs.capture.sources import InputLabels, Scope, labels_after_break, signature_of
from pytest_rockskip.graphs.collector import collector_paused
from pytest_rockskip.graphs.program import Compiled, Function, GeneratedCode
from pytest_rockskip.graphs.results import Event

Original = Callable[..., Any]

_AOT_STAGES = {"Joint graph": "joint", "Forward graph": "forward", "Backward graph": "backward"}
# Where Dynamo gives up on an instruction, it passes on only this word, and the cause is the last error.
_VAGUE_REASONS = ("step_unsupported", "comprehension_graph_break")


@dataclass
class _Attempt:
    """Dynamo may start a frame over, even after its backend has run. Only the last attempt counts."""

    output_graph: Any = None
    stack_at_break: list[Any] | None = None
    reader: GraphReader | None = None
    stages: list[tuple[str, Function]] = field(default_factory=list)
    generated: list[GeneratedCode] = field(default_factory=list)
    ending: Break | None = None


@dataclass
class _Frame:
    scope: Scope
    attempt: _Attempt = field(default_factory=_Attempt)
    recompile: Event | None = None
    last_unsupported: Any = None


class Recorder:
    def __init__(self) -> None:
        self.history = History()
        self._problems: list[RockskipError] = []
        self._frames: list[_Frame] = []
        self._seen_code: set[Any] = set()
        self._names = Names()
        self._call_is_named = False
        self._call: Scope | None = None  # the last outermost frame

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        hooks: dict[str, Original] = {
            "torch._dynamo.convert_frame:_compile": self._on_frame,
            "torch._dynamo.convert_frame:compile_frame": self._on_trace,
            "torch._dynamo.convert_frame:get_and_maybe_log_recompilation_reasons": self._on_recompile,
            "torch._dynamo.convert_frame:exceeds_recompile_limit": self._on_limit_check,
            "torch._dynamo.exc:Unsupported.add_to_stats": self._on_unsupported,
            "torch._dynamo.output_graph:OutputGraph.compile_subgraph": self._on_attempt,
            "torch._dynamo.output_graph:OutputGraph.call_user_compiler": self._on_backend,
            "torch.fx._utils:lazy_format_graph_code": self._on_graph,
        }
        with contextlib.ExitStack() as stack:
            for path, hook in hooks.items():
                stack.enter_context(intercepted(path, hook))
            yield

    def name_call(self, fn: Original, args: Sequence[object], kwargs: Mapping[str, object]) -> None:
        """Name inputs after this call's signature, whichever frames Dynamo meets first."""
        values: dict[int | str, object] = dict([*enumerate(args), *kwargs.items()])
        self._names.start_call(
            fn, {label: values[key] for key, label in call_labels(fn, args, kwargs).items()}
        )
        self._call_is_named = True

    def add_generated(self, code: GeneratedCode) -> None:
        if self._frames:
            self._frames[-1].attempt.generated.append(code)

    def finish(self) -> None:
        if self._problems:
            raise self._problems[0]
        self.history.relabel(self._names.final_names())

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Dynamo would wrap or swallow an error of ours, so it waits for the end of the capture."""
        try:
            yield
        except RockskipError as error:
            self._problems.append(error)
        except OSError as error:
            self._problems.append(RockskipError(f"cannot dump a graph into the temporary folder: {error}"))
        except Exception as error:
            problem = InternalsMovedError(f"reading a graph raised {type(error).__name__}: {error}")
            problem.__cause__ = error
            self._problems.append(problem)

    def _on_frame(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        scope = None
        with self.guarded():
            given = inspect.signature(original).bind(*args, **kwargs).arguments
            scope = self._enter(given["code"], given["globals"], given["locals"])
        if scope is None:
            return original(*args, **kwargs)
        frame = _Frame(scope)
        self._frames.append(frame)
        try:
            with warnings.catch_warnings():
                # Dynamo provokes these itself, and under `-W error` they would end the compile.
                warnings.filterwarnings("ignore", "The .grad attribute of a Tensor that is not a leaf")
                warnings.filterwarnings("ignore", "Guards may run slower on Python 3.13.0")
                warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"torch(\.|$)")
                return original(*args, **kwargs)
        except Exception as error:
            # Unless the error reaches the user, the frame now runs eagerly.
            with self.guarded():
                frame.attempt = _Attempt(ending=_break_from(error, scope))
            raise
        finally:
            self._frames.pop()
            if not self._frames:  # else it is torch's own compile within the user's
                self._keep(frame)

    def _enter(self, code: Any, globals_: dict[str, Any], locals_: dict[str, Any]) -> Scope:
        running = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
        is_inner = any(outer in utils.orig_code_map or outer in self._seen_code for outer in running)
        self._seen_code.add(code)
        if is_inner or self._frames:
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
        if frame.recompile:
            self.history.add_recompile(frame.recompile)
        if frame.attempt.stages:
            self.history.add_graph(Compiled(tuple(frame.attempt.stages), tuple(frame.attempt.generated)))
        if frame.attempt.ending:
            self.history.add_break(frame.attempt.ending)

    def _on_trace(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return original(*args, **kwargs)
        except exc.SkipFrame as skip:
            if self._frames:
                frame = self._frames[-1]
                # Torch 2.9 skips a frame for a break in a loop; all versions skip one without ops.
                is_break = "graph break" in str(skip).lower()
                frame.attempt = _Attempt(ending=_break_from(skip, frame.scope) if is_break else None)
            raise

    def _on_recompile(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        reasons = original(*args, **kwargs)
        if self._frames and not self._frames[-1].recompile:
            with self.guarded():
                self._frames[-1].recompile = recompile_of(reasons, self._frames[-1].scope.code)
        return reasons

    def _on_limit_check(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        verdict = original(*args, **kwargs)
        with self.guarded():
            exceeded, limit = verdict
            if exceeded:
                frame = self._frames[-1]
                last = frame.recompile or recompile_of([], frame.scope.code)
                raise RockskipError(
                    f"{frame.scope.code.co_name} reached Dynamo's recompile limit "
                    f"(torch._dynamo.config.{limit}), past which it runs eagerly and unseen. "
                    f"The last reason: {last.reason}",
                    last.file,
                    last.line,
                )
        return verdict

    def _on_unsupported(self, original: Original, error: Any, *args: Any, **kwargs: Any) -> Any:
        if self._frames:
            self._frames[-1].last_unsupported = error
        return original(error, *args, **kwargs)

    def _on_attempt(self, original: Original, output_graph: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with self.guarded():
            given = inspect.signature(original).bind(output_graph, *args, **kwargs).arguments
            reason = given["reason"]
            if self._frames:
                frame = self._frames[-1]
                frame.attempt = _Attempt(
                    output_graph, list(given["tx"].stack) if reason.graph_break else None
                )
                if reason.reason in _VAGUE_REASONS and frame.last_unsupported:
                    frame.attempt.ending = _break_from(frame.last_unsupported, frame.scope)
                elif reason.graph_break:
                    frame.attempt.ending = break_at(reason.reason, reason.user_stack, frame.scope.code)
        return original(output_graph, *args, **kwargs)

    def _on_graph(self, original: Original, name: str, module: Any, *args: Any, **kwargs: Any) -> Any:
        if len(self._frames) == 1:
            frame, attempt = self._frames[0], self._frames[0].attempt
            with self.guarded(), collector_paused():
                if name.startswith("__compiled_fn"):
                    labels = InputLabels(frame.scope, self._names)
                    attempt.reader = GraphReader(self._names, labels, frame.scope.locals.get("self"))
                    graph = attempt.reader.dynamo(module, attempt.output_graph, attempt.stack_at_break)
                    attempt.stages.append(("dynamo", graph))
                elif (stage := _AOT_STAGES.get(name)) and attempt.reader:
                    attempt.stages.append((stage, attempt.reader.aot(module, stage)))
        return original(name, module, *args, **kwargs)

    def _on_backend(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if len(self._frames) != 1:
            return original(*args, **kwargs)
        attempt = self._frames[0].attempt
        traced_before = utils.counters["aot_autograd"]["ok"]
        compiled = original(*args, **kwargs)
        seen = {stage for stage, _ in attempt.stages}
        expected = {"dynamo"} | (
            {"forward"} if utils.counters["aot_autograd"]["ok"] > traced_before else set()
        )
        if seen & {"joint", "backward"}:
            expected |= {"joint", "forward", "backward"}
        if missing := expected - seen:
            self._problems.append(
                InternalsMovedError(f"it compiled a {min(missing)} graph without logging it")
            )
        graph, reader = len(self.history.compiles) + 1, attempt.reader
        if reader is None:
            return compiled

        def run_and_name_outputs(*inputs: Any) -> Any:
            __tracebackhide__ = True
            outputs = compiled(*inputs)
            results = enumerate(outputs if isinstance(outputs, tuple | list) else ())
            self._names.add_results(graph, {reader.signature.result_label(n): value for n, value in results})
            return outputs

        return run_and_name_outputs


def _break_from(error: BaseException, scope: Scope) -> Break:
    # "Graph break in loop" and its like only say why Dynamo could not resume after the real cause.
    while isinstance(cause := error.__cause__ or error.__context__, exc.Unsupported | exc.UserError):
        error = cause
    return break_at(getattr(error, "msg", None) or str(error), getattr(error, "real_stack", None), scope.code)
