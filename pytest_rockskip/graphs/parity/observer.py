"""Parity as an observer: it hands each event to the comparer of the innermost scope."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pytest_rockskip.graphs.parity.comparer import Comparer
from pytest_rockskip.graphs.parity.findings import ParityFindings, ParitySettings
from pytest_rockskip.graphs.parity.graph_facts import GraphFacts
from pytest_rockskip.graphs.torch_api.events import (
    BackwardRun,
    CallEnded,
    CompiledCall,
    DynamoGraph,
    FrameCompiled,
    GraphMade,
    GraphRun,
    Observer,
)


class ParityObserver(Observer):
    needs = frozenset({"copies", "backward"})

    def __init__(self, scopes: Sequence[tuple[ParitySettings, ParityFindings]]) -> None:
        self._scopes = scopes
        self._comparers: dict[int, Comparer] = {}
        self._facts: weakref.WeakKeyDictionary[DynamoGraph, GraphFacts] = weakref.WeakKeyDictionary()
        # No thread may start a call while another has wound the state back.
        self._lock = threading.Condition()

    def close(self, findings: ParityFindings) -> None:
        if comparer := self._comparers.pop(id(findings), None):
            comparer.close()

    def call_began(self, call: CompiledCall) -> None:
        with self._comparer() as comparer:
            if comparer and not call.by_torch:
                comparer.call_began(call)

    def graph_made(self, made: GraphMade) -> None:
        if made.stage == "dynamo" and made.frame.call and not made.frame.call.by_torch:
            with self._comparer() as comparer:
                self._facts[made.graph] = GraphFacts(
                    made, comparer.state_of(made.frame.call) if comparer else None
                )

    def frame_compiled(self, done: FrameCompiled) -> None:
        if done.graph and done.graph in self._facts:
            self._facts[done.graph].note_compiled()
            with self._comparer() as comparer:
                if comparer and done.frame.call:
                    comparer.note_compile(done.frame.call)

    def graph_began(self, run: GraphRun) -> None:
        with self._comparer() as comparer:
            if comparer:
                comparer.graph_began(run, self._facts.get(run.graph))

    def graph_ended(self, run: GraphRun, outputs: Any) -> None:
        with self._comparer() as comparer:
            if comparer:
                comparer.graph_ended(run, outputs)

    def call_ended(self, end: CallEnded) -> None:
        with self._comparer() as comparer:
            if comparer:
                comparer.call_ended(end)

    def backward_began(self, run: BackwardRun) -> None:
        with self._comparer() as comparer:
            if comparer:
                comparer.backwards.began(run)

    def backward_ended(self, run: BackwardRun, has_raised: bool) -> None:
        with self._comparer() as comparer:
            if comparer:
                comparer.backwards.ended(run, has_raised, comparer.wait_for_turn)

    @contextmanager
    def _comparer(self) -> Iterator[Comparer | None]:
        with self._lock:
            if not (self._scopes and self._scopes[-1][0].is_on):
                yield None
                return
            settings, findings = self._scopes[-1]
            if id(findings) not in self._comparers:
                self._comparers[id(findings)] = Comparer(settings, findings, self._lock)
            yield self._comparers[id(findings)]
