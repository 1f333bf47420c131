"""Finds which functions ran compiled, and the breaks of each one that was given to `torch.compile`."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from types import CodeType
from weakref import WeakKeyDictionary

from pytest_rockskip.graphs.budget.code_names import SEPARATOR, name_of
from pytest_rockskip.graphs.program import Program, UserFunction
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.graphs.torch_api.events import (
    CallEnded,
    CompiledCall,
    DynamoGraph,
    FrameCompiled,
    GraphBreak,
    GraphMade,
    Observer,
)
from pytest_rockskip.graphs.torch_api.reading.user_code import (
    COMPREHENSIONS,
    SourceLine,
    before_breaks,
    code_behind,
    holds_any,
    is_torchs,
    lines_with_ops,
)
from pytest_rockskip.graphs.wanted import Wanted

_Break = tuple[CodeType, tuple[tuple[str, int], ...]]  # its frame and its stack


class FunctionObserver(Observer):
    """Compiled functions may share a helper's frames, which only the first to come compiles.

    So breaks are kept by the function whose frame they end, and count for each call that runs through it.
    """

    def __init__(self, _: Wanted) -> None:
        self._lines: WeakKeyDictionary[DynamoGraph, set[SourceLine]] = WeakKeyDictionary()
        self._traced: dict[UserFunction, bool] = {}  # whether it has ops of its own
        self._breaks: dict[UserFunction, set[_Break]] = defaultdict(set)
        self._frames: dict[UserFunction, set[UserFunction]] = defaultdict(set)  # by the given function
        self._latest: dict[CompiledCall | None, tuple[CodeType, bool]] = {}  # and if it is the outermost

    def graph_made(self, made: GraphMade) -> None:
        if made.stage == "dynamo":
            self._lines[made.graph] = lines_with_ops(made.module)

    def frame_compiled(self, done: FrameCompiled) -> None:
        call = done.frame.call
        self._latest[call] = done.frame.variables.code, done.frame.is_outermost
        if done.raised or (call and call.by_torch):
            return
        lines = self._lines.get(done.graph, ()) if done.graph else ()
        for traced in dict.fromkeys(map(before_breaks, done.traced)):
            if traced.co_name not in COMPREHENSIONS:
                function = _function(traced)
                self._traced[function] = self._traced.get(function) or holds_any(traced, lines)

    def broke(self, found: GraphBreak) -> None:
        if found.call and found.call in self._latest and not (found.raised or found.call.by_torch):
            (code, is_outermost), given = self._latest[found.call], _given(found.call)
            owner = given if is_outermost else _function(code)  # The outermost may be a decorator's.
            self._breaks[owner].add((code, found.stack))
            self._frames[given].add(owner)

    def call_ended(self, end: CallEnded) -> None:
        self._latest.pop(end.call, None)
        if end.graphs and not end.call.by_torch:
            self._frames[_given(end.call)].update(_function(graph.code) for graph in end.graphs)

    def finish(self, program: Program) -> Program:
        traced = (replace(function, counts=has_ops) for function, has_ops in self._traced.items())
        given = (
            replace(function, counts=True, breaks=self._count_breaks({function, *frames}))
            for function, frames in self._frames.items()
        )
        return replace(program, functions=(*traced, *given))

    def _count_breaks(self, frames: set[UserFunction]) -> int:
        """A break inside a call comes again at the start of each function on the way, and counts once."""
        breaks = {found for function in frames for found in self._breaks[function]}
        inner = {stack[depth:] for _, stack in breaks for depth in range(1, len(stack))}
        return sum(stack not in inner or before_breaks(code) is not code for code, stack in breaks)


def _function(code: CodeType) -> UserFunction:
    code = before_breaks(code)
    if is_torchs(code.co_filename):
        return UserFunction(name_of(code, "torch"))
    return UserFunction(name_of(code), Place(code.co_filename, code.co_firstlineno))


def _given(call: CompiledCall) -> UserFunction:
    if code := code_behind(call.function):
        return _function(code)
    return UserFunction(f"torch{SEPARATOR}{getattr(call.function, '__name__', type(call.function).__name__)}")
