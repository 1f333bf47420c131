"""The results and assignments of compiled calls."""

from __future__ import annotations

from dataclasses import replace

from pytest_rockskip.graphs.described_call import DescribedCall
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import Fact
from pytest_rockskip.graphs.torch_api.events import (
    CallEnded,
    CompiledCall,
    DynamoFrame,
    FrameCompiled,
    GraphBreak,
    GraphMade,
    Observer,
)
from pytest_rockskip.graphs.wanted import Wanted


class ResultObserver(Observer):
    """Describes the one call of a `check`, or else each call that compiles its outermost frame.

    So more steps of a loop change nothing. Calls in other threads are left out, as their order is chance.
    """

    def __init__(self, wanted: Wanted) -> None:
        self._naming, self._thread = wanted.naming, wanted.thread
        self._running: dict[CompiledCall | None, DescribedCall] = {}
        self._described: list[list[Fact]] = []

    def call_began(self, call: CompiledCall) -> None:
        if self._naming.one_call and not (self._running or self._described):
            self._running[call] = DescribedCall(call, self._naming.names)

    def frame_began(self, frame: DynamoFrame) -> None:
        call = None if self._naming.one_call or not frame.is_outermost else frame.call
        if call and not call.by_torch and call.thread == self._thread and call not in self._running:
            self._running[call] = DescribedCall(call, self._naming.names)

    def graph_made(self, made: GraphMade) -> None:
        if made.stage == "dynamo" and (call := self._running.get(made.frame.call)):
            call.add_graph(made.module.graph)

    def frame_compiled(self, done: FrameCompiled) -> None:
        if call := self._running.get(done.frame.call):
            call.add_code(done.traced, done.rewritten if done.frame.is_outermost else None)

    def broke(self, found: GraphBreak) -> None:
        if call := self._running.get(found.call):
            call.add_break(found)

    def call_ended(self, end: CallEnded) -> None:
        # In a block, a call that runs no graph may be one that Dynamo passes over, as often as it comes.
        if (
            (call := self._running.pop(end.call, None))
            and not end.error
            and (end.graphs or self._naming.one_call)
        ):
            self._described.append(call.facts(end.result))

    def finish(self, program: Program) -> Program:
        facts = (
            fact if number == 1 else replace(fact, subject=f"{fact.subject} in call {number}")
            for number, of_call in enumerate(self._described, 1)
            for fact in of_call
        )
        return replace(program, facts=(*program.facts, *facts))
