"""Finds which functions ran compiled, and the breaks of each one that was given to `torch.compile`."""

from __future__ import annotations

import inspect
from collections import defaultdict
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import NamedTuple
from weakref import WeakKeyDictionary

from torch.utils.weak import WeakIdKeyDictionary

from pytest_rockskip.graphs.budget.code_names import SEPARATOR, name_of
from pytest_rockskip.graphs.budget.functions import DISABLED, is_for_disabling
from pytest_rockskip.graphs.program import CompileEvent, Program, UserFunction
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.graphs.torch_api.events import (
    CallEnded,
    CompiledCall,
    DynamoFrame,
    DynamoGraph,
    FrameCompiled,
    GraphBreak,
    GraphMade,
    Observer,
)
from pytest_rockskip.graphs.torch_api.reading.holdings import holds_a_tensor
from pytest_rockskip.graphs.torch_api.reading.user_code import (
    COMPREHENSIONS,
    SourceLine,
    before_breaks,
    code_behind,
    holds_any,
    is_torchs,
    lines_with_ops,
    result_at_break,
    resumes,
)
from pytest_rockskip.graphs.wanted import Wanted

_Break = tuple[CodeType, tuple[tuple[str, int], ...]]  # its frame and its stack


class _Frame(NamedTuple):
    code: CodeType
    is_outermost: bool
    rewritten: CodeType | None


@dataclass
class _Instance:
    """A module or closure that was given to `torch.compile`. Others may have the same code."""

    is_a_closure: bool = False
    own_breaks: set[_Break] = field(default_factory=set)
    callees: set[UserFunction] = field(default_factory=set)  # those with frames of their own


class FunctionObserver(Observer):
    """Compiled functions may share a helper's frames, which only the first to come compiles.

    So breaks are kept by the function whose frame they end, and count for each call that runs through it.
    """

    def __init__(self, _: Wanted) -> None:
        self._lines: WeakKeyDictionary[DynamoGraph, set[SourceLine]] = WeakKeyDictionary()
        self._traced: dict[UserFunction, bool] = {}  # whether it has ops of its own
        self._breaks: dict[UserFunction, set[_Break]] = defaultdict(set)
        self._given: dict[UserFunction, list[_Instance]] = {}
        self._with_own_frame = WeakIdKeyDictionary()  # the instance, by what was given
        self._latest: dict[CompiledCall | None, _Frame] = {}
        self._at_a_disabled_call: dict[CompiledCall | None, CompileEvent] = {}
        self._disabled: dict[tuple[str, int], CompileEvent] = {}  # by line

    def frame_began(self, frame: DynamoFrame) -> None:
        """What a disabled function does is not seen, but the frame that goes on after it gets its result."""
        event, code = self._at_a_disabled_call.pop(frame.call, None), frame.variables.code
        is_resumed = event and before_breaks(code) is before_breaks(self._latest[frame.call].code)
        if event and is_resumed and holds_a_tensor(result_at_break(frame.variables.locals)):
            self._disabled[event.file, event.line] = event

    def graph_made(self, made: GraphMade) -> None:
        if made.stage == "dynamo":
            self._lines[made.graph] = lines_with_ops(made.module)

    def frame_compiled(self, done: FrameCompiled) -> None:
        call = done.frame.call
        self._latest[call] = _Frame(done.frame.variables.code, done.frame.is_outermost, done.rewritten)
        if done.raised or (call and call.by_torch):
            return
        if call and type(call.function).__weakrefoffset__:
            self._with_own_frame.setdefault(call.function, _Instance(inspect.isfunction(call.function)))
        lines = self._lines.get(done.graph, ()) if done.graph else ()
        for traced in dict.fromkeys(map(before_breaks, done.traced)):
            if traced.co_name not in COMPREHENSIONS:
                function = _function(traced)
                is_a_layer = traced.co_name == "forward" and is_torchs(traced.co_filename)
                self._traced[function] = self._traced.get(function) or is_a_layer or holds_any(traced, lines)

    def broke(self, found: GraphBreak) -> None:
        call = found.call
        if not call or call not in self._latest or found.raised or call.by_torch:
            return
        (code, is_outermost, rewritten), given = self._latest[call], _given(call)
        owner = given if is_outermost else _function(code)  # The outermost may be a decorator's.
        self._breaks[owner].add((code, found.stack))
        if owner == given:
            self._instance_of(call).own_breaks.add((code, found.stack))
        self._instance_of(call).callees.add(owner)
        line = found.event.file, found.event.line
        if is_for_disabling(found.event.cause) and found.stack[:1] == (line,) and not found.fallback:
            self._at_a_disabled_call[call] = replace(found.event, kind=DISABLED)
            if rewritten and not resumes(rewritten):  # It gives the compiled function's own result.
                self._disabled[line] = self._at_a_disabled_call[call]

    def call_ended(self, end: CallEnded) -> None:
        self._latest.pop(end.call, None)
        self._at_a_disabled_call.pop(end.call, None)
        if end.graphs and not end.call.by_torch:
            self._instance_of(end.call).callees.update(_function(graph.code) for graph in end.graphs)

    def finish(self, program: Program) -> Program:
        traced = (replace(function, counts=has_ops) for function, has_ops in self._traced.items())
        given = (self._with_breaks(function, instances) for function, instances in self._given.items())
        events = (*program.events, *self._disabled.values())
        return replace(program, functions=(*traced, *given), events=events)

    def _instance_of(self, call: CompiledCall) -> _Instance:
        """The module or closure that is called. One without a frame of its own counts as the first."""
        instances = self._given.setdefault(_given(call), [])
        own = self._with_own_frame.get(call.function) if type(call.function).__weakrefoffset__ else None
        if not any(own is each for each in instances) and (own or not instances):
            instances.append(own or _Instance())
        return own or instances[0]

    def _with_breaks(self, function: UserFunction, instances: list[_Instance]) -> UserFunction:
        shares = [
            one.own_breaks.union(*(self._breaks[callee] for callee in one.callees - {function}))
            for one in instances
        ]
        breaks = _count(self._breaks[function].union(*shares))
        twins = sum(one.is_a_closure for one in instances[1:])
        return replace(
            function, counts=True, breaks=breaks, by_instance=tuple(map(_count, shares)), twins=twins
        )


def _count(breaks: set[_Break]) -> int:
    """A break inside a call comes again at the start of each function on the way, and counts once."""
    inner = {stack[depth:] for _, stack in breaks for depth in range(1, len(stack))}
    return sum(stack not in inner or before_breaks(code) is not code for code, stack in breaks)


def _function(code: CodeType) -> UserFunction:
    code = before_breaks(code)
    return UserFunction(name_of(code), Place(code.co_filename, code.co_firstlineno))


def _given(call: CompiledCall) -> UserFunction:
    if code := code_behind(call.function):
        return _function(code)
    return UserFunction(f"torch{SEPARATOR}{getattr(call.function, '__name__', type(call.function).__name__)}")
