"""What a call depends on beyond its graphs: the numbers it feeds them, and whether it would compile again."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import re
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch._dynamo import eval_frame
from torch._dynamo import source as kinds

from pytest_rockskip.graphs.capture.call_results import CheckedCall
from pytest_rockskip.graphs.capture.events import recompile_of
from pytest_rockskip.graphs.capture.holdings import (
    ABSENT,
    UNKNOWN,
    Holdings,
    is_module,
    is_number,
    is_tensor,
    length_of,
    members,
)
from pytest_rockskip.graphs.capture.names import Names, step
from pytest_rockskip.graphs.capture.patching import hide_from_dynamo
from pytest_rockskip.graphs.capture.sources import (
    Scope,
    denoted,
    guard_namespace,
    holder_and_key,
    holders_on_the_way,
    links_of,
    plain_source,
    source_text,
)
from pytest_rockskip.graphs.program import CompileEvent, Input
from pytest_rockskip.graphs.snapshot import Fact

_VALUE_GUARDS = re.compile(r"(CONSTANT|EQUALS|BOOL|NONE)_MATCH")
_LENGTH_GUARDS = re.compile(r"SEQUENCE_LENGTH|DICT_KEYS_MATCH")


@dataclass
class CompiledCall:
    """One call of a compiled function, from the first frame that it compiles until it returns."""

    callee: object
    args: Sequence[object]
    kwargs: Mapping[str, object]
    cleanups: list[Callable[[], None]]  # torch runs these when the call ends
    at_start: Holdings = field(default_factory=Holdings)
    outermost: list[tuple[Scope, Sequence[types.CellType]]] = field(default_factory=list)
    expected: list[_Expected] = field(default_factory=list)

    @property
    def owner(self) -> object:
        return getattr(self.callee, "__self__", None)

    def passes(self, scope: Scope, name: str) -> bool:
        """Whether the caller gave this parameter, and did not leave it to its default."""
        if (name,) not in scope.labels or name in self.kwargs:
            return True
        positional = scope.code.co_varnames[: scope.code.co_argcount]
        is_method = bool(positional) and (
            positional[0] == "self" or scope.locals[positional[0]] is self.owner
        )
        return name in positional[: len(self.args) + is_method]


def running_call() -> CompiledCall | None:
    """The outermost call of a compiled function in this thread."""
    found = None
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "compile_wrapper" and frame.f_globals is vars(eval_frame):
            found = frame.f_locals if "cleanups" in frame.f_locals else found
    return CompiledCall(found["fn"], found["args"], found["kwargs"], found["cleanups"]) if found else None


@dataclass(frozen=True)
class HeldNumber:
    label: str
    source: Any
    value: object
    module: object  # the innermost that holds it, if any


class Numbers:
    """The numbers of the model that Dynamo made inputs, so that a graph's text lacks their values."""

    def __init__(self, names: Names) -> None:
        self.at_first = Holdings()
        self._names = names
        self._values: dict[str, dict[object, str]] = {}  # for each module that shares a graph, in turn
        self._callees: dict[int, object] = {}
        self._modules: dict[int, object] = {}

    def facts(self) -> list[Fact]:
        return [Fact("number", subject, _listed(values.values())) for subject, values in self._values.items()]

    def meet(self, scope: Scope) -> None:
        """Dynamo does not say which function a frame belongs to, and so which defaults it has."""
        owner = scope.locals.get("self")
        if is_module(owner):
            self.at_first.add(owner)
        candidates = (scope.globals.get(scope.code.co_name), getattr(type(owner), scope.code.co_name, None))
        for function in candidates:
            if type(function) is types.FunctionType:
                self.at_first.add(inspect.unwrap(function))

    def of_graph(
        self, graph: torch.fx.Graph, inputs: Sequence[Input], frame: FrameOfCall
    ) -> Iterator[HeldNumber]:
        namespace = guard_namespace(frame.scope.locals, frame.scope.globals)
        for node, item in zip(graph.find_nodes(op="placeholder"), inputs, strict=True):
            argument = node.meta["grapharg"]
            if item.kind == "input" and (argument.pass_arg_as_tensor or not argument.is_tensor):
                value = self.held_number(argument.source, frame)
                if value is not None:
                    is_default = item.label.startswith("arg") and "." not in item.label
                    label = f"default of {item.label}" if is_default else item.label
                    module = next(filter(is_module, holders_on_the_way(argument.source, namespace)), None)
                    yield HeldNumber(label, argument.source, value, module)

    def keep(self, numbers: Iterable[HeldNumber], graph: int) -> None:
        for number in numbers:
            is_local = number.label.startswith("local")
            self._add(
                f"{number.label} of graph {graph}" if is_local else number.label, number.value, number.module
            )

    def keep_for_other_modules(self, numbers: Iterable[HeldNumber], namespace: dict[str, Any]) -> None:
        """Modules of one class share a graph, which reads each one's own numbers."""
        for number in numbers:
            holder, key = holder_and_key(number.source, namespace)
            value = denoted(plain_source(number.source), namespace)
            modules = [each for each in holders_on_the_way(number.source, namespace) if is_module(each)]
            if modules and is_number(value):
                self.at_first.add(modules[-1])
                if self._is_unchanged(holder, key, value) is not False:
                    owner = self._names.of(holder) if is_module(holder) else None
                    self._add(f"{owner}.{step(key)}" if owner else number.label, value, modules[0])

    def keep_for_other_callees(self, numbers: Iterable[HeldNumber], namespace: dict[str, Any]) -> None:
        """So do the closures of one factory, and plain objects of one class."""
        call = running_call()
        callee = call and (call.callee if call.owner is None else call.owner)
        if call and id(callee) not in self._callees:
            self._callees[id(callee)] = callee
            held = Holdings()
            held.add(call.callee)
            for number in numbers:
                value = denoted(plain_source(number.source), namespace)
                if is_number(value) and held.is_of_the_model(value):
                    self._add(number.label, value, None)

    def held_number(self, source: Any, frame: FrameOfCall) -> object:
        """None for a size, for one of the test's own arguments, and for what may be computed from data."""
        scope, chain = frame.scope, list(links_of(source))
        namespace = guard_namespace(scope.locals, scope.globals)
        value = denoted(plain_source(source), namespace)
        if not is_number(value) or any(isinstance(link, kinds.TensorPropertySource) for link in chain):
            return None
        local = getattr(chain[-1], "local_name", None)
        if local and not any(
            is_module(each) or type(each) is types.FunctionType or frame.is_called(each)
            for each in holders_on_the_way(source, namespace)
        ):
            outermost = frame.outermost
            is_shared = local in outermost.locals and outermost.locals[local] is scope.locals[local]
            if is_shared and any(slot[0] == local for slot in outermost.labels):
                return value if frame.call and not frame.call.passes(outermost, local) else None
            if not (is_shared and (local in outermost.code.co_freevars or local == "self")):
                return value if self._comes_from_the_model(value, frame.call) else None
        unchanged = self._is_unchanged(*holder_and_key(source, namespace), value)
        # A number that first becomes an input in a recompile has changed since the first compile.
        return value if unchanged or (unchanged is None and not frame.is_recompile) else None

    def _comes_from_the_model(self, value: Any, call: CompiledCall | None) -> bool:
        """After a break a number is only a local variable, and so goes by identity. Small ints have none."""
        if type(value) is int and -5 <= value <= 256:
            return False
        arguments = (*call.args, *call.kwargs.values()) if call else ()
        return self.at_first.is_of_the_model(value) and not any(value is each for each in arguments)

    def _is_unchanged(self, holder: object, key: object, value: object) -> bool | None:
        """None if there is no telling."""
        before = self.at_first.held(holder, key)
        if before is UNKNOWN or (before is ABSENT and key not in dict(members(holder))):
            return None
        return before is value

    def _add(self, subject: str, value: Any, module: object) -> None:
        text = repr(value if type(value) in (int, float) else value.item())
        self._modules[id(module)] = module  # so that its id stays its own
        self._values.setdefault(subject, {})[id(module), text] = text


@dataclass(frozen=True)
class FrameOfCall:
    scope: Scope
    outermost: Scope
    call: CompiledCall | None
    is_recompile: bool = False

    def is_called(self, value: object) -> bool:
        return value is not None and self.call is not None and value is self.call.owner


@dataclass(frozen=True)
class _Expected:
    """A setting, a length or a tensor's type that a frame after a break was compiled for."""

    code: types.CodeType
    source: str
    holder: Any
    key: object  # None for the holder's length
    value: object

    def has_changed(self) -> bool:
        if self.key is None:
            return length_of(self.holder) != self.value
        now = dict(members(self.holder)).get(self.key, self.value)
        now = _tensor_type(now) if is_tensor(now) else now
        return now is not self.value and (type(now) is not type(self.value) or now != self.value)


class NextCall:
    """Whether the same call would compile again."""

    def __init__(self) -> None:
        self._guards: dict[types.CodeType, list[Any]] = {}
        self._causes: dict[types.CodeType, CompileEvent] = {}

    def facts(self) -> list[Fact]:
        # Without the cause, which holds names.
        return [Fact("next call", "the same call", "compiles again")] if self._causes else []

    def events(self) -> list[CompileEvent]:
        return list(self._causes.values())

    def add_guards(self, code: types.CodeType, guard_manager: Any) -> None:
        self._guards.setdefault(code, []).append(guard_manager)

    def expect(self, call: CompiledCall, scope: Scope, output_graph: Any) -> None:
        """An inner frame's variables are new in every call, so only what outlives a call can be checked."""
        self._causes.pop(scope.code, None)
        namespace = guard_namespace(scope.locals, scope.globals)
        is_static = not output_graph.shape_env.var_to_range
        for guard in output_graph.guards:
            source, kind = guard.originating_source, guard.create_fn_name()
            if _LENGTH_GUARDS.fullmatch(kind):
                holder = denoted(source, namespace)
                if (length := call.at_start.length(holder)) is not None:
                    call.expected.append(_Expected(scope.code, source_text(source), holder, None, length))
            elif kind == "TENSOR_MATCH" and is_static:
                holder, key = holder_and_key(source, namespace)
                value = call.at_start.held(holder, key)
                if isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):
                    call.expected.append(
                        _Expected(scope.code, source_text(source), holder, key, _tensor_type(value))
                    )
            elif _VALUE_GUARDS.fullmatch(kind):
                holder, key = holder_and_key(source, namespace)
                value = call.at_start.held(holder, key)
                if value is UNKNOWN and isinstance(plain_source(source), kinds.GlobalSource):
                    value = denoted(source, namespace)
                if value is None or type(value) in (bool, int, float, str):
                    call.expected.append(_Expected(scope.code, source_text(source), holder, key, value))

    def check(self, call: CompiledCall) -> None:
        """At the call's end. A later compile of the same frame has the last word."""
        for scope, cells in call.outermost:
            self._causes.pop(scope.code, None)
            # The call may have rebound a closure's variable.
            variables = dict(scope.locals)
            for name, cell in zip(scope.code.co_freevars, cells, strict=False):
                with contextlib.suppress(ValueError):  # an empty cell
                    variables[name] = cell.cell_contents
            verdicts = [guards.check_verbose(variables) for guards in self._guards.get(scope.code, ())]
            if verdicts and not any(verdict.result for verdict in verdicts):
                self._add(scope.code, verdicts[-1].verbose_code_parts)
        for expected in sorted(call.expected, key=lambda each: each.source):
            if expected.has_changed():
                self._add(expected.code, [f"{expected.source} changes"])

    def _add(self, code: types.CodeType, reasons: Iterable[str]) -> None:
        plain = [re.sub(r"\b[LG]\['(\w+)'\]", r"\1", reason) for reason in reasons]
        self._causes.setdefault(code, replace(recompile_of(plain, code), kind="next call"))


class CallFacts:
    """Follows the recorder through the frames of each call."""

    def __init__(self, names: Names, guarded: Callable[[], AbstractContextManager[None]]) -> None:
        self.numbers, self._next_call = Numbers(names), NextCall()
        self.callees: list[object] = []
        self._names, self._guarded = names, guarded
        self._calls: dict[int, CompiledCall] = {}  # by thread
        self.checked: CheckedCall | None = None  # while a `check` is calling
        self._of_the_check: list[Fact] = []

    def facts(self) -> list[Fact]:
        return [*self.numbers.facts(), *self._next_call.facts(), *self._of_the_check]

    def events(self) -> list[CompileEvent]:
        return self._next_call.events()

    @contextlib.contextmanager
    def checking(self, fn: object, arguments: Mapping[str, object]) -> Iterator[list[object]]:
        """Around the call of a `check`, which puts its result into the list."""
        __tracebackhide__ = True
        results: list[object] = []
        with self._guarded():
            self.checked = CheckedCall(fn, arguments, self._names)
        yield results
        checked, self.checked = self.checked, None
        if checked:
            with self._guarded():
                self._of_the_check += checked.facts(results[0])

    def enter(self, scope: Scope, outermost: Scope | None) -> FrameOfCall:
        """`outermost` is `scope` itself for a frame that no compiled frame has called."""
        call, thread = running_call(), threading.get_ident()
        if call and (known := self._calls.get(thread)) and known.cleanups is call.cleanups:
            call = known
        elif call:
            self._calls[thread] = call
            arguments = (*call.args, *call.kwargs.values())
            for holdings in (call.at_start, self.numbers.at_first):
                holdings.add(call.callee, arguments)
            self.callees += [call.callee, *filter(callable, arguments)]
            hide_from_dynamo(self._end_call.__code__)
            call.cleanups.append(self._end_call)
        self.numbers.meet(scope)
        self.numbers.at_first.add_constants(scope.code.co_consts)
        return FrameOfCall(scope, outermost or scope, call)

    def traced(self, frame: FrameOfCall, output_graph: Any, rewritten: types.CodeType) -> None:
        codes = output_graph.tracing_context.traced_code
        if self.checked:
            self.checked.add_code(codes, rewritten if frame.scope is frame.outermost else None)
        self.numbers.at_first.add_constants(each for code in codes for each in code.co_consts)
        # What Dynamo has worked out from the model's numbers, and passes on after a break.
        if frame.scope is frame.outermost or not any(map(is_number, frame.scope.locals.values())):
            self.numbers.at_first.add_constants(rewritten.co_consts)
        if frame.call and frame.scope is not frame.outermost:
            self._next_call.expect(frame.call, frame.scope, output_graph)

    def compiled(self, frame: FrameOfCall, guarded_code: Any, cells: Sequence[types.CellType]) -> None:
        if guarded_code is not None and frame.call and frame.scope is frame.outermost:
            scope, keywords = frame.scope, inspect.getargs(frame.scope.code).varkw
            if keywords:  # The function may pop from them.
                scope = replace(scope, locals=scope.locals | {keywords: dict(scope.locals[keywords])})
            self._next_call.add_guards(scope.code, guarded_code.guard_manager)
            frame.call.outermost.append((scope, cells))

    def _end_call(self) -> None:
        if call := self._calls.pop(threading.get_ident(), None):
            with self._guarded():
                self._next_call.check(call)


def _listed(texts: Iterable[str]) -> str:
    runs = [(text, len(list(run))) for text, run in itertools.groupby(texts)]
    return ", ".join(f"{text} ({times} times)" if times > 1 and runs[1:] else text for text, times in runs)


def _tensor_type(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.requires_grad
