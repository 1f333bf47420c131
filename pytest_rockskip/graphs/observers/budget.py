"""Counts what every snapshot holds: graphs, breaks, recompiles, frames left to eager mode, and modules."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from types import CodeType
from weakref import WeakKeyDictionary, WeakSet

import torch

from pytest_rockskip.graphs.budget.functions import is_for_disabling
from pytest_rockskip.graphs.program import Compiled, CompileEvent, Program
from pytest_rockskip.graphs.snapshot import Fact
from pytest_rockskip.graphs.torch_api.events import (
    DynamoFrame,
    DynamoGraph,
    FrameCompiled,
    GraphBreak,
    GraphMade,
    GraphRun,
    Observer,
)
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import value_of
from pytest_rockskip.graphs.torch_api.reading.modules import ModuleCounter, Outermost, outermost_modules
from pytest_rockskip.graphs.torch_api.reading.origin import origin_of
from pytest_rockskip.graphs.torch_api.reading.user_code import (
    SourceLine,
    callers_within_the_call,
    code_behind,
    is_torchs,
    start_of,
)
from pytest_rockskip.graphs.wanted import Wanted
from pytest_rockskip.messages import RockskipError, counted


class BudgetObserver(Observer):
    def __init__(self, wanted: Wanted) -> None:
        self.needs = frozenset({"splits"} if wanted.graphs else ())
        # A test may expect a compile to fail, or run into the limit on recompiles. Only one that has asked
        # for its graphs is held to account for that.
        self._is_strict = wanted.graphs and not wanted.unasked
        self._events: list[CompileEvent] = []
        self._graphs = 0
        self._skips_modules = False  # whether a compiled call may have run some eagerly
        self._splits: list[Fact] = []
        self._last_break: dict[int, GraphBreak] = {}  # by thread
        self._modules = ModuleCounter(counts_callers=not wanted.graphs)
        self._outermost: WeakKeyDictionary[DynamoGraph, list[Outermost]] = WeakKeyDictionary()
        self._devices: Counter[torch.device] = Counter()
        self._callers: dict[CodeType, set[tuple[SourceLine, ...]]] = defaultdict(set)
        self._has_new_caller: WeakSet[DynamoFrame] = WeakSet()

    def frame_began(self, frame: DynamoFrame) -> None:
        known, callers = self._callers[frame.variables.code], callers_within_the_call() if frame.call else ()
        if callers and callers not in known:
            self._has_new_caller.add(frame)
        known.add(callers)

    def graph_made(self, made: GraphMade) -> None:
        if made.stage == "dynamo":
            self._outermost[made.graph] = outermost_modules(made)
            values = map(value_of, made.module.graph.nodes)
            self._devices.update(value.device for value in values if isinstance(value, torch.Tensor))

    def frame_compiled(self, done: FrameCompiled) -> None:
        if done.raised and not self._is_strict:
            return
        if done.limit and done.recompile:
            self._reach_the_limit(done, done.recompile)
        elif done.recompile:
            self._events.append(replace(done.recompile, has_new_caller=done.frame in self._has_new_caller))
        if done.graph:
            self._graphs += 1
            self._events.append(CompileEvent("graph"))
            self._modules.add_run(self._outermost[done.graph], done.frame.variables)
            if done.parts > 1:
                subject = f"graph {self._graphs} at DDP's buckets"
                self._splits.append(Fact("splits", subject, f"{done.parts} parts"))

    def broke(self, found: GraphBreak) -> None:
        if found.raised and not self._is_strict:
            return
        self._skips_modules |= _leaves_modules_to_eager(found)
        thread = threading.get_ident()
        # Of threads that call a function at once, one may compile it and another the function that it calls.
        for other in (thread, *self._last_break):
            if (last := self._last_break.get(other)) and _repeats(found, last):
                self._events = [event for event in self._events if event is not last.event]
                del self._last_break[other]
                break
        self._last_break[thread] = replace(found, call=None)  # which would keep the arguments alive
        self._events += filter(None, (found.event, found.fallback))

    def graph_began(self, run: GraphRun) -> None:
        self._modules.add_run(self._outermost.get(run.graph, ()), run.variables)
        if self._modules.with_callers and run.call and not run.graph.is_whole:
            self._modules.with_callers.add_callers()

    def finish(self, program: Program) -> Program:
        accelerators = (
            str(each) for each, _ in self._devices.most_common() if each.type not in ("cpu", "meta")
        )
        modules, eager = self._modules.counts(), list[CompileEvent]()
        if counter := self._modules.with_callers:
            modules = counter.counts()
            if counter.has_eager_caller or self._skips_modules:
                eager += _eager_modules(counter.eager_by_class)
            else:  # The other modules did not run at all.
                modules = replace(modules, total=modules.compiled)
        return replace(
            program,
            compiles=(Compiled(()),) * self._graphs,
            events=(*self._events, *eager),
            facts=(*program.facts, *self._splits, *self._modules.facts()),
            modules=modules,
            modules_with_own_graphs=self._modules.counts(),
            origin=origin_of(next(accelerators, "cpu")),
        )

    def _reach_the_limit(self, done: FrameCompiled, last: CompileEvent) -> None:
        if self._is_strict:
            raise RockskipError(
                f"{done.frame.variables.code.co_name} reached Dynamo's recompile limit "
                f"(torch._dynamo.config.{done.limit}), past which it runs eagerly and unseen. "
                f"The last reason: {last.cause}",
                last.file,
                last.line,
            )
        self._skips_modules = True
        cause = f"it reached Dynamo's recompile limit. The last reason: {last.cause}"
        self._events.append(replace(last, kind="fallback", cause=cause))


def _repeats(found: GraphBreak, earlier: GraphBreak) -> bool:
    """A break inside a call breaks each function on the way to it, one after the other."""
    return 0 < len(found.stack) < len(earlier.stack) and earlier.stack[-len(found.stack) :] == found.stack


def _leaves_modules_to_eager(found: GraphBreak) -> bool:
    """Dynamo does not resume torch's own code, so a break in `nn.Sequential` leaves its other layers out."""
    is_within_torch = any(is_torchs(file) for file, _ in found.stack)
    return is_within_torch or bool(found.fallback) or is_for_disabling(found.event.cause)


def _eager_modules(by_class: Counter[type[torch.nn.Module]]) -> Iterator[CompileEvent]:
    """An event for each class with eager modules, except containers, which have no `forward`."""
    for kind, count in (+by_class).items():
        if kind.forward is not torch.nn.Module.forward and (code := code_behind(kind.forward)):
            line = ("", 0, "") if is_torchs(code.co_filename) else start_of(code)
            cause = f"{counted(count, f'{kind.__name__} module')} left to eager"
            yield CompileEvent("module", cause, *line)
