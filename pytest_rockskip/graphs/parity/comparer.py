"""Decides, for each compiled call of one test, whether to compare it, and whether whole or graph by graph."""

from __future__ import annotations

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from pytest_rockskip.graphs.objects import is_tensor
from pytest_rockskip.graphs.parity.backwards import Backwards, Forward
from pytest_rockskip.graphs.parity.compare import Tolerance
from pytest_rockskip.graphs.parity.faults import CallSite, Suspect, note_fault, with_users_names
from pytest_rockskip.graphs.parity.findings import (
    BY_GRAPH,
    BY_INDUCTOR,
    CALL_LEFT_OUT,
    INDUCTOR_LEFT_OUT,
    PART_LEFT_OUT,
    WHOLE,
    ParityFindings,
    ParitySettings,
)
from pytest_rockskip.graphs.parity.gradient_tap import Port, port_of
from pytest_rockskip.graphs.parity.graph_facts import GraphFacts, can_be_saved
from pytest_rockskip.graphs.parity.mismatch import Mismatches
from pytest_rockskip.graphs.parity.named_values import NO_VALUES
from pytest_rockskip.graphs.parity.replay import Replay
from pytest_rockskip.graphs.parity.saved_state import SavedState
from pytest_rockskip.graphs.parity.watched_run import OTHER_THREADS, NotComparedError, WatchedRun, cause_of
from pytest_rockskip.graphs.torch_api.aside import aside
from pytest_rockskip.graphs.torch_api.autograd import next_node_number
from pytest_rockskip.graphs.torch_api.events import CallEnded, CompiledCall, DynamoGraph, GraphRun
from pytest_rockskip.graphs.torch_api.surroundings import (
    bookkeeping,
    draws_as_eager,
    ranks_are_real,
    why_not_replayable,
)
from pytest_rockskip.graphs.torch_api.tensors import has_forward_hooks, has_no_values, is_wrapper

_FIRST_CALLS, _THINNING = 32, 1.25
_SECONDS_FOR_A_TURN = 2
_UNKNOWN_GRAPH = "it ran no graph, or one compiled before parity was on"


@dataclass
class _Schedule:
    """Picks the first calls, and then ever fewer."""

    count: int = 0
    next_due: int = 1

    def is_due(self) -> bool:
        self.count += 1
        if self.count < self.next_due:
            return False
        self.next_due = self.count + 1 if self.count < _FIRST_CALLS else int(self.count * _THINNING)
        return True


@dataclass
class _Function:
    calls: int = 0
    schedule: _Schedule = field(default_factory=_Schedule)
    may_be_whole: bool = True


@dataclass
class _RanGraph:
    run: WatchedRun
    facts: GraphFacts
    first_node: int
    inputs: dict[Port, Tensor]
    outputs: Any = None


@dataclass
class _OpenCall:
    call: CompiledCall
    function: _Function
    site: CallSite
    is_due: bool
    is_in_graph: bool = False
    is_disturbed: bool = False  # by another thread
    whole: WatchedRun | None = None
    graph: _RanGraph | None = None  # of a whole call, which waits for the call's end
    running: dict[GraphRun, _RanGraph] = field(default_factory=dict)
    schedules: defaultdict[DynamoGraph, _Schedule] = field(default_factory=lambda: defaultdict(_Schedule))
    compared_as: str | None = None
    causes: dict[str, None] = field(default_factory=dict)  # for what was left out


class Comparer:
    """Whatever goes wrong in comparing one call is counted as the cause for leaving it out.

    Its methods are called with `lock` held.
    """

    def __init__(self, settings: ParitySettings, findings: ParityFindings, lock: threading.Condition) -> None:
        self._settings, self._findings, self._lock = settings, findings, lock
        self._patience = _SECONDS_FOR_A_TURN
        self._tolerance = Tolerance(settings.rtol, settings.atol)
        self.backwards = Backwards(self._tolerance, findings)
        self._functions: defaultdict[object, _Function] = defaultdict(_Function)
        self._open: dict[CompiledCall, _OpenCall] = {}
        self._threads: set[int] = set()

    def close(self) -> None:
        self.backwards.close()

    def state_of(self, call: CompiledCall) -> SavedState | None:
        whole = self._open[call].whole if call in self._open else None
        return whole.replay.state if whole else None

    def wait_for_turn(self) -> bool:
        """Wait until no other thread is in a graph, since winding back would undo what that does.

        Graphs may wait for each other. So after one wait in vain, those that overlap are left out.
        """
        thread = threading.get_ident()

        def is_free() -> bool:
            return not any(each.is_in_graph for call, each in self._open.items() if call.thread != thread)

        if self._lock.wait_for(is_free, self._patience):
            return True
        self._patience = 0
        for opened in self._open.values():
            opened.is_disturbed = True
        return False

    @property
    def _is_alone(self) -> bool:
        return self._threads == {self._findings.thread}

    def call_began(self, call: CompiledCall) -> None:
        owner = getattr(call.function, "__self__", call.function)
        code = getattr(call.function, "__code__", None)
        function = self._functions[code, None if owner is call.function and code else id(owner)]
        function.calls += 1
        for other in self._open.values():  # A whole call holds no turn.
            other.is_disturbed |= bool(other.whole) and other.call.thread != call.thread
        opened = self._open[call] = _OpenCall(
            call, function, CallSite.of(call, function.calls), function.schedule.is_due()
        )
        self._threads.add(call.thread)
        wants_whole = self._settings.own_backend and not self._settings.by_graph_only
        if not (opened.is_due and function.may_be_whole and wants_whole):
            return
        # Other threads would see the state wound back, and an unseen hook could talk to other ranks.
        if not self._is_alone or ranks_are_real() or why_not_replayable():
            return
        try:
            state = SavedState(with_surroundings=True)
            replay = Replay(call.entry, call.args, call.kwargs, state=state, owner=call.function)
        except Exception:
            function.may_be_whole = False
            return
        if not (replay.has_iterator or replay.has_lazy_modules):
            opened.whole = WatchedRun(replay, is_graph=False)

    def note_compile(self, call: CompiledCall) -> None:
        """Start the schedule over, since a stale graph shows in the calls that follow a recompile."""
        if opened := self._open.get(call):
            opened.is_due, opened.function.schedule = True, _Schedule(1, 2)

    def graph_began(self, run: GraphRun, facts: GraphFacts | None) -> None:
        opened = self._open.get(run.call) if run.call else None
        if not opened:
            return
        self.wait_for_turn()
        opened.is_in_graph = True
        if not (opened.is_due and opened.schedules[run.graph].is_due()):
            return
        try:
            if opened.graph or not (facts and _is_the_whole_call(run, facts)):
                opened.whole, opened.graph, opened.function.may_be_whole = None, None, False
            opened.running[run] = self._before_graph(opened, run, facts)
        except Exception as error:
            opened.whole, opened.causes[cause_of(error)] = None, None

    def graph_ended(self, run: GraphRun, outputs: Any) -> None:
        opened = self._open.get(run.call) if run.call else None
        if not opened:
            return
        opened.is_in_graph = False
        self._lock.notify_all()
        if ran := opened.running.pop(run, None):
            ran.outputs = tuple(outputs)  # Some backends return a list.
            if opened.whole:
                opened.graph = ran
            else:
                self._compare(opened, ran, None, None)

    def call_ended(self, end: CallEnded) -> None:
        if not (opened := self._open.pop(end.call, None)):
            return
        self._lock.notify_all()  # A graph that raises has no end of its own.
        if opened.graph and not end.error:
            self._compare(opened, opened.graph, None if end.broke else opened.whole, end.result)
        if not self._settings.own_backend:
            return
        counts = self._findings.counts
        if opened.compared_as:
            counts[opened.compared_as, ""] += 1
            counts.update((PART_LEFT_OUT, why) for why in opened.causes)
        elif end.error and not opened.causes:
            counts[CALL_LEFT_OUT, "it raised"] += 1
        elif not opened.is_due:
            counts[CALL_LEFT_OUT, f"after {_FIRST_CALLS} calls of a function, ever fewer are"] += 1
        else:
            counts[CALL_LEFT_OUT, next(iter(opened.causes), _UNKNOWN_GRAPH)] += 1

    def _before_graph(self, opened: _OpenCall, run: GraphRun, facts: GraphFacts | None) -> _RanGraph:
        if not facts:
            raise NotComparedError(_UNKNOWN_GRAPH)
        if why := why_not_replayable():
            raise NotComparedError(why)
        if not can_be_saved(run.inputs):
            raise NotComparedError("an input has state that cannot be saved")
        with bookkeeping():
            tensors = {
                name: each
                for name, each in zip(facts.input_names, run.inputs, strict=True)
                if is_tensor(each)
            }
            if (
                tensors
                and all(map(has_no_values, tensors.values()))
                and not any(each.is_meta for each in tensors.values())
            ):
                raise NotComparedError(NO_VALUES)
            if ranks_are_real() and (facts.has_opaque_calls or any(map(is_wrapper, tensors.values()))):
                raise NotComparedError("it may talk to other ranks")
            if opened.whole:
                replay = opened.whole.replay
                unknown = [
                    (name, each) for name, each in tensors.items() if each not in replay.state.reachable
                ]
                replay.closed_over += unknown
                if facts.has_opaque_calls:
                    replay.users_variables = []
                # One with a history could not be given a stand-in, so the call would change the test's graph.
                opened.whole = opened.whole if all(each.is_leaf for _, each in unknown) else None
            state = opened.whole.replay.state if opened.whole else SavedState(with_surroundings=True)
        replay = Replay(facts, run.inputs, {}, state=state, names=facts.input_names)
        replay.closed_over = facts.own_tensors()
        facts.save_more(state, of_the_call=bool(opened.whole))
        watched = WatchedRun(replay, is_graph=True)
        with bookkeeping():
            inputs = {port_of(each): each for each in state.tensors if each.requires_grad}
        return _RanGraph(watched, facts, next_node_number(), inputs)

    def _compare(self, opened: _OpenCall, ran: _RanGraph, whole: WatchedRun | None, result: Any) -> None:
        if opened.is_disturbed:
            opened.causes[OTHER_THREADS] = None
            return
        with aside():
            if self._settings.own_backend:
                try:
                    self._compare_own(opened, ran, whole, result)
                except Exception as error:
                    opened.causes[cause_of(error)] = None
            if self._settings.inductor and not ran.facts.by_inductor:
                try:
                    self._compare_inductor(opened, ran)
                except Exception as error:
                    self._findings.counts[INDUCTOR_LEFT_OUT, cause_of(error)] += 1

    def _compare_own(self, opened: _OpenCall, ran: _RanGraph, whole: WatchedRun | None, result: Any) -> None:
        # Threads share the generators, so another may have drawn in between.
        own_numbers = (ran.facts.by_inductor and not draws_as_eager()) or not self._is_alone

        def compare_graph() -> Mismatches:
            return ran.run.compare_forward(ran.outputs, self._tolerance, own_random_numbers=own_numbers)

        found = None
        if whole:
            try:
                found = whole.compare_forward(result, self._tolerance, own_random_numbers=own_numbers)
            except Exception:  # It reads `is_compiling()`, for one. Its graph can still be compared.
                whole, opened.function.may_be_whole = None, False
        found = found or compare_graph()
        opened.causes |= dict.fromkeys(found.not_compared.values())
        if found.compared_values or not found.not_compared:
            opened.compared_as = WHOLE if whole else BY_GRAPH
        if found.differences:
            in_graph = found
            suspect = Suspect(ran.facts, ran.run, compare_graph if whole else lambda: in_graph)
            if not (whole or self._findings.faults):
                found = with_users_names(found, ran.facts, opened.call.function)
            note_fault(self._findings, found, opened.site, suspect)
            return
        numbers = range(ran.first_node, next_node_number())
        if nodes := (whole or ran.run).note_results(result if whole else ran.outputs, numbers):
            if whole:
                ran.run.share_with(whole, ran.outputs, numbers)
            self.backwards.expect(
                Forward(whole or ran.run, ran.run, ran.facts, opened.site, numbers, ran.inputs), nodes
            )

    def _compare_inductor(self, opened: _OpenCall, ran: _RanGraph) -> None:
        found, cotangents = ran.run.compare_aside(ran.facts.under_inductor, self._tolerance)
        self._findings.counts[BY_INDUCTOR, ""] += 1
        if found.differences:
            suspect = Suspect(ran.facts, ran.run, lambda: found, cotangents, is_aside=True)
            note_fault(self._findings, found, opened.site, suspect)


def _is_the_whole_call(run: GraphRun, facts: GraphFacts) -> bool:
    """Whether Dynamo traced all the user's code that the call runs, so that its side effects are known."""
    assert run.call
    entry: Any = run.call.entry
    function = run.call.function
    if isinstance(function, nn.Module) and getattr(entry, "__self__", None) is function:
        # Hooks run outside the graph's frame.
        entry = None if has_forward_hooks(function) else function.forward
    return (
        run.graph.is_whole
        and run.graph.code is getattr(entry, "__code__", None)
        and not facts.has_unknown_writes
    )
