"""Keeps compared calls until the test runs their backward, and then compares its gradients."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pytest_rockskip.graphs.parity.compare import Tolerance
from pytest_rockskip.graphs.parity.cut_results import ONE_NODE, cut_results
from pytest_rockskip.graphs.parity.faults import CallSite, Suspect, note_fault
from pytest_rockskip.graphs.parity.findings import (
    BACKWARD,
    BACKWARD_LEFT_OUT,
    PART_LEFT_OUT,
    Fault,
    ParityFindings,
)
from pytest_rockskip.graphs.parity.gradient_tap import Flow, Port, is_leaf_port, mark, tap
from pytest_rockskip.graphs.parity.graph_facts import GraphFacts
from pytest_rockskip.graphs.parity.mismatch import Mismatches
from pytest_rockskip.graphs.parity.watched_run import (
    OTHER_THREADS,
    STATE_CHANGED,
    NotComparedError,
    WatchedRun,
    cause_of,
)
from pytest_rockskip.graphs.torch_api.aside import aside
from pytest_rockskip.graphs.torch_api.events import BackwardRun
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping, why_not_replayable

_BACKWARDS_PER_CALL = 4  # A Jacobian takes one for each row.


@dataclass
class Forward:
    """`run` is the whole call, or else `graph` itself."""

    run: WatchedRun
    graph: WatchedRun
    facts: GraphFacts
    site: CallSite
    nodes: range  # the numbers of the autograd nodes that it made
    inputs: dict[Port, Tensor]


class _Waiting:
    """Only the call's own autograd nodes hold this, so it goes when they do."""

    def __init__(self, forward: Forward) -> None:
        self.forward: Forward | None = forward
        self.backwards = 0


class Backwards:
    def __init__(self, tolerance: Tolerance, findings: ParityFindings) -> None:
        self._tolerance, self._findings = tolerance, findings
        self._waiting: weakref.WeakSet[_Waiting] = weakref.WeakSet()
        self._running: dict[BackwardRun, tuple[list[tuple[_Waiting, Flow]], ExitStack, str | None]] = {}

    def expect(self, forward: Forward, results: list[object]) -> None:
        """`results` are autograd nodes of the call."""
        waiting = _Waiting(forward)
        self._waiting.add(waiting)
        mark(results, forward.nodes)
        for node in results:
            node.metadata[__name__] = waiting  # type: ignore[attr-defined]

    def close(self) -> None:
        for waiting in list(self._waiting):
            waiting.forward = None

    def began(self, run: BackwardRun) -> None:
        if not self._waiting:
            return
        flows = [
            (each, Flow(each.forward.nodes, each.forward.run.ports)) for each in self._waiting if each.forward
        ]
        hooks, obstacle = ExitStack(), why_not_replayable()
        self._running[run] = flows, hooks, obstacle
        with bookkeeping():
            tap(run.roots, [flow for _, flow in flows], None if obstacle else hooks)

    def ended(self, run: BackwardRun, has_raised: bool, wait_for_turn: Callable[[], bool]) -> None:
        if run not in self._running:
            return
        flows, hooks, obstacle = self._running.pop(run)
        hooks.close()
        for waiting, flow in sorted(flows, key=lambda each: each[1].numbers.start):
            if not (flow.entrances and (forward := waiting.forward)):
                continue
            waiting.backwards += 1
            # The nodes of a backward that is itself differentiated lead into the middle of the call's.
            if run.creates_graph or not run.retains_graph or waiting.backwards >= _BACKWARDS_PER_CALL:
                waiting.forward = None
                self._waiting.discard(waiting)
            try:
                if obstacle or has_raised:
                    raise NotComparedError(obstacle or "it raised")
                if not wait_for_turn():
                    raise NotComparedError(OTHER_THREADS)
                with aside():
                    self._compare(forward, flow, run.inputs)
            except Exception as error:
                self._findings.counts[BACKWARD_LEFT_OUT, cause_of(error)] += 1

    def _compare(self, forward: Forward, flow: Flow, inputs: Sequence[Any]) -> None:
        if (cut := cut_results(forward.run, flow, inputs)).differences:
            fault = Fault(cut, str(forward.site), forward.facts.module, cause=ONE_NODE)
            fault.why_no_script = "the fault lies in how the results are used"
            self._findings.add(fault)
        with bookkeeping():
            cotangents, gradients = flow.cotangents(), flow.gradients()
        if not cotangents and flow.entrances <= forward.run.ports.keys() and not flow.is_spoilt:
            return  # The test asked only for gradients above the call.
        if flow.is_spoilt or gradients is None:
            raise NotComparedError("a gradient was overwritten or batched")
        if forward.run.settings.saves_through_hooks:
            raise NotComparedError("hooks or a checkpoint keep its saved tensors")
        if any(number in forward.nodes for number, _ in forward.inputs):
            raise NotComparedError("an input comes from another thread")
        are_known = (is_leaf_port(each) or each in forward.inputs for each in gradients)
        if not (flow.entrances <= forward.run.ports.keys() and all(are_known)):
            raise NotComparedError("a gradient passes through a tensor that is neither an input nor a result")
        if not forward.run.replay.state.tensors.can_restore(forward.graph.replay.args):
            raise NotComparedError(STATE_CHANGED)
        sent = [(forward.inputs[port], each) for port, each in gradients.items() if port in forward.inputs]
        silent = [port for _, _, port in flow.silent_exits if inputs and port in forward.inputs]

        def named(run: WatchedRun) -> dict[str, Tensor]:
            return {run.ports[port]: each for port, each in cotangents.items() if port in run.ports}

        def compare(run: WatchedRun) -> Mismatches:
            return run.compare_backward(
                named(run), sent, [forward.inputs[each] for each in silent], self._tolerance
            )

        found = compare(forward.run)
        self._findings.counts[BACKWARD, ""] += 1
        self._findings.counts.update(
            (PART_LEFT_OUT, f"gradients: {why}") for why in set(found.not_compared.values())
        )
        if found.differences:
            graph = forward.graph
            suspect = Suspect(
                forward.facts, graph, lambda: found if graph is forward.run else compare(graph), named(graph)
            )
            note_fault(self._findings, found, forward.site, suspect)
