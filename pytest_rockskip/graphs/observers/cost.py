"""Measures what one call of each compiled function costs, from what runs. It changes no compile.

A function is measured at its first call, and again at the first call that runs other graphs.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from pytest_rockskip.graphs.cost.measures import ALLOCATED, KEPT, KERNELS, Figure, facts_of
from pytest_rockskip.graphs.cost.wrapper import Geometry, Launch, WrapperRun, run_of
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import Expense
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.graphs.torch_api.events import (
    CallEnded,
    CodeForThreads,
    CodeRun,
    CompiledCall,
    DynamoGraph,
    GraphMade,
    GraphRun,
    Observer,
    TensorsSaved,
)
from pytest_rockskip.graphs.torch_api.reading.op_lines import LineFinder, ops_in, results_of, size_of
from pytest_rockskip.graphs.torch_api.saving import all_saved_in, storages_in
from pytest_rockskip.graphs.wanted import Wanted
from pytest_rockskip.secrecy import masked


class _Code(NamedTuple):
    source: str  # of a wrapper
    inputs: tuple[object, ...]  # as far as the wrapper asks about them


@dataclass
class _KnownGraph:
    ops: LineFinder = field(default_factory=lambda: LineFinder(()))
    results: LineFinder | None = None  # of AOTAutograd's forward graph, which a cache hit does not make
    held: set[object] = field(default_factory=set)  # the memory of tensors that are not among its inputs


@dataclass
class _Backward:
    """The backward of one run of one of AOTAutograd's graphs."""

    kind: type  # all runs of that graph share it
    graph: _KnownGraph
    forward: str  # the source of its forward, if that is Inductor's
    code: _Code | None = None


@dataclass
class _CallCost:
    function: str
    uses_inductor: bool
    place: Place | None  # of the call, for what comes from no line of the user's
    uses_aot: bool = False
    kept: dict[object, tuple[_KnownGraph, str, tuple[int, ...], int]] = field(default_factory=dict)
    forward: list[tuple[_KnownGraph, _Code]] = field(default_factory=list)
    backward: list[_Backward] = field(default_factory=list)
    # While it runs:
    given: set[object] = field(default_factory=set)  # memory that reached a graph from outside the graphs
    made: set[object] = field(default_factory=set)
    graph: _KnownGraph | None = None
    saved: list[TensorsSaved] = field(default_factory=list)


class CostObserver(Observer):
    needs = frozenset({"code", "saves", "threads"})

    def __init__(self, wanted: Wanted) -> None:
        self._graphs: dict[DynamoGraph, _KnownGraph] = {}
        self._running: dict[int, _CallCost] = {}  # by thread
        self._measured: dict[tuple[str, frozenset[DynamoGraph]], _CallCost] = {}
        self._awaited: WeakKeyDictionary[Any, _Backward] = WeakKeyDictionary()  # by autograd's node
        self._first_backward: dict[type, _Code] = {}
        self._for_threads: dict[str, Mapping[str, str]] = {}  # by the source of the forward that runs

    def graph_made(self, made: GraphMade) -> None:
        known = self._graphs.setdefault(made.graph, _KnownGraph())
        if made.stage == "dynamo":
            known.ops = LineFinder(ops_in(made.module))
            known.held = _memory_of([*made.module.parameters(), *made.module.buffers()])
        elif made.stage == "forward":
            known.results = LineFinder(results_of(made.module))

    def code_for_threads(self, code: CodeForThreads) -> None:
        self._for_threads[code.forward] = code.several

    def call_began(self, call: CompiledCall) -> None:
        name = (call.function if inspect.isroutine(call.function) else type(call.function)).__name__
        self._running[call.thread] = _CallCost(masked(name), call.backend == "inductor", call.place)

    def graph_began(self, run: GraphRun) -> None:
        if not (cost := self._running.get(threading.get_ident())):
            return
        if (
            run.graph.is_whole
            and (cost.function, frozenset([run.graph])) in self._measured
            and not cost.given
        ):
            del self._running[threading.get_ident()]  # So the later steps of a loop take next to no time.
        else:
            cost.graph = self._graphs.setdefault(run.graph, _KnownGraph())
            cost.uses_aot |= cost.graph.results is not None
            cost.given |= (_memory_of(run.inputs) | cost.graph.held) - cost.made

    def tensors_saved(self, saved: TensorsSaved) -> None:
        if (cost := self._running.get(threading.get_ident())) and cost.graph:
            cost.saved.append(saved)
            forward = cost.forward[-1][1].source if cost.forward else ""
            cost.backward.append(_Backward(type(saved.node), cost.graph, forward))
            self._awaited[saved.node] = cost.backward[-1]

    def code_ran(self, run: CodeRun) -> None:
        if run.direction == "forward":
            if (cost := self._running.get(threading.get_ident())) and cost.graph:
                cost.forward.append((cost.graph, _code_of(run)))
        elif run.node is not None:
            if awaited := self._awaited.pop(run.node, None):
                awaited.code = _code_of(run)
            if type(run.node) not in self._first_backward:
                self._first_backward[type(run.node)] = _code_of(run)

    def graph_ended(self, run: GraphRun, outputs: Any) -> None:
        if not (cost := self._running.get(threading.get_ident())) or not cost.graph:
            return
        for saved in cost.saved:
            for memory, size, tensor in storages_in(all_saved_in(saved)):
                if memory not in cost.given and size:
                    cost.kept.setdefault(memory, (cost.graph, str(tensor.dtype), tuple(tensor.shape), size))
        # What one graph hands to the next is as new as it would be without the break between them.
        cost.made |= _memory_of([outputs]) - cost.given
        cost.graph, cost.saved = None, []

    def call_ended(self, end: CallEnded) -> None:
        cost = self._running.pop(end.call.thread, None)
        if cost and end.graphs and not end.error:
            cost.given, cost.made, cost.saved = set(), set(), []
            self._measured.setdefault((cost.function, frozenset(end.graphs)), cost)

    def finish(self, program: Program) -> Program:
        figures: dict[str, list[tuple[str, Figure | None]]] = {KEPT: [], KERNELS: [], ALLOCATED: []}
        expenses: list[Expense] = []
        for cost in self._measured.values():
            kept = list(_kept_by(cost))
            uses_aot = cost.uses_aot or cost.uses_inductor or cost.forward or cost.backward
            figures[KEPT].append((cost.function, Figure(_sum(kept, KEPT)) if uses_aot else None))
            ran = list(self._backward_of(cost))
            forward, backward = (_spent_by(cost.function, side) for side in (self._forward_of(cost), ran))
            for kind in (KERNELS, ALLOCATED):
                figure = None
                if (cost.uses_inductor or cost.forward) and forward is not None and backward is not None:
                    figure = Figure(_sum(forward, kind), _sum(backward, kind) if ran else None)
                figures[kind].append((cost.function, figure))
            at_the_call = (cost.place,) if cost.place else ()
            spent = (*kept, *(forward or ()), *(backward or ()))
            expenses += (one if one.places else replace(one, places=at_the_call) for one in spent)
        facts = (fact for kind, calls in figures.items() for fact in facts_of(kind, calls))
        return replace(program, facts=(*program.facts, *facts), expenses=tuple(expenses))

    def _forward_of(self, cost: _CallCost) -> Iterator[tuple[_KnownGraph, _Code]]:
        for graph, code in cost.forward:
            yield graph, self._on_any_threads(code, "forward", code.source)

    def _backward_of(self, cost: _CallCost) -> Iterator[tuple[_KnownGraph, _Code]]:
        for one in cost.backward:
            # A test may call a function for its result, and only later for its gradients.
            if code := one.code or self._first_backward.get(one.kind):
                yield one.graph, self._on_any_threads(code, "backward", one.forward)

    def _on_any_threads(self, code: _Code, direction: str, forward: str) -> _Code:
        return code._replace(source=self._for_threads.get(forward, {}).get(direction, code.source))


def _memory_of(values: Any) -> set[object]:
    return {memory for memory, _, _ in storages_in(values)}


def _code_of(run: CodeRun) -> _Code:
    def stand_in(value: object) -> object:
        if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
            return Geometry(tuple(value.shape), value.stride())
        return value if isinstance(value, int | float) else None

    return _Code(run.source, tuple(map(stand_in, run.inputs)))


def _sum(expenses: list[Expense], kind: str) -> int:
    return sum(one.amount for one in expenses if one.kind == kind)


def _kept_by(cost: _CallCost) -> Iterator[Expense]:
    for graph, dtype, shape, amount in cost.kept.values():
        found = (graph.results or graph.ops).places(size=size_of(dtype, shape))
        yield Expense(KEPT, cost.function, _tensor_text(dtype, shape), amount, found)


def _spent_by(function: str, codes: Iterable[tuple[_KnownGraph, _Code]]) -> list[Expense] | None:
    """None if a wrapper cannot be read."""
    expenses: list[Expense] = []
    for graph, code in codes:
        if (run := run_of(*code)) is None:
            return None
        expenses += _expenses_of(function, run, graph.ops)
    return expenses


def _expenses_of(function: str, run: WrapperRun, ops: LineFinder) -> Iterator[Expense]:
    for launch in run.launches:
        places = ops.places(sources=launch.sources, fused=launch.ops)
        yield from [Expense(KERNELS, function, launch.ops, 1, places)] * launch.loops
    for one in run.allocations:
        writer = one.writer or Launch("")
        places = ops.places(sources=writer.sources, fused=writer.ops, size=size_of(one.dtype, one.shape))
        what = _tensor_text(one.dtype, one.shape) + f" for {writer.ops}" * bool(writer.ops)
        yield Expense(ALLOCATED, function, what, one.bytes, places)


def _tensor_text(dtype: str, shape: tuple[int, ...]) -> str:
    return f"{dtype.removeprefix('torch.')}{list(shape)}"
