"""Notes a fault, and while its inputs are still at hand, finds the layer to blame and writes its script."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from pytest_rockskip.graphs.parity.cause.custom_ops import faulty_custom_op
from pytest_rockskip.graphs.parity.cause.graph_source import NoScriptError, shown_place
from pytest_rockskip.graphs.parity.cause.script import GraphRunToShow, script_for
from pytest_rockskip.graphs.parity.findings import Fault, ParityFindings
from pytest_rockskip.graphs.parity.graph_facts import GraphFacts
from pytest_rockskip.graphs.parity.mismatch import Mismatches
from pytest_rockskip.graphs.parity.replay import Function, Replay
from pytest_rockskip.graphs.parity.watched_run import WatchedRun, cause_of, unnoticed
from pytest_rockskip.graphs.torch_api.backends import config_as_source
from pytest_rockskip.graphs.torch_api.events import CompiledCall
from pytest_rockskip.graphs.torch_api.surroundings import ThreadSettings, bookkeeping

DYNAMOS_TRACE = (
    "Dynamo's trace. Each graph runs as written, but the graphs are not what the call does eagerly"
)
_MAY_BE_STALE = ". It may have reused an earlier call's graph after a change that no guard checks"
NO_GRAPH_SHOWS_IT = "no graph shows the fault"
_LAYERS = {"aot_eager": "AOTAutograd", "inductor": "Inductor, or AOTAutograd before it"}


@dataclass(frozen=True)
class CallSite:
    """All that a message needs of a call. It keeps no argument alive."""

    function: str
    number: int
    place: Any
    backend: str
    compiler: Any

    @classmethod
    def of(cls, call: CompiledCall, number: int) -> CallSite:
        name = getattr(call.function, "__name__", None) or type(call.function).__name__
        return cls(str(name), number, call.place, call.backend, call.compiler)

    def __str__(self) -> str:
        place = f"{shown_place(self.place.file, self.place.line)}, " if self.place else ""
        return f"{place}call {self.number} of {self.function}"


@dataclass(frozen=True)
class Suspect:
    """The graph that ran, and how to compare it by itself."""

    facts: GraphFacts
    run: WatchedRun
    compare: Callable[[], Mismatches]
    cotangents: Mapping[str, Tensor] = field(default_factory=dict)
    is_aside: bool = False


def with_users_names(found: Mismatches, facts: GraphFacts, function: Function) -> Mismatches:
    """Dynamo's names for the tensors that a graph holds, such as an optimizer's state, say little."""
    held = {f"closed-over {name}": id(tensor) for name, tensor in facts.own_tensors()}
    if not held.keys() & found.differences.keys():
        return found
    names = {}
    with suppress(Exception), bookkeeping():
        names = {id(each): label.name for label, each in reversed(Replay(function, (), {}).named_state())}
    return replace(
        found,
        differences={names.get(held.get(name, 0), name): each for name, each in found.differences.items()},
    )


def note_fault(findings: ParityFindings, found: Mismatches, site: CallSite, suspect: Suspect) -> None:
    fault = Fault(found, str(site), suspect.facts.module, suspect.is_aside)
    findings.add(fault)
    if not fault.was_examined:
        return
    try:
        _find_cause(fault, site, suspect)
    except NoScriptError as error:
        fault.why_no_script = str(error)
    except Exception as error:
        fault.why_no_script = f"the graph could not be examined by itself ({cause_of(error)})"


def _find_cause(fault: Fault, site: CallSite, suspect: Suspect) -> None:
    facts, run, in_graph = suspect.facts, suspect.run, suspect.compare()
    if not in_graph.differences:
        fault.cause = DYNAMOS_TRACE + _MAY_BE_STALE * (site.number > 1)
        raise NoScriptError(NO_GRAPH_SHOWS_IT)
    backend = "inductor" if facts.by_inductor or suspect.is_aside else site.backend
    fault.cause = _LAYERS.get(backend, f"the backend {backend}")
    replay, now = run.replay, ThreadSettings.now(run.replay.state.tensors.device_types)
    with replay.state.rewound():
        with suppress(Exception), replay.state.borrowed(), unnoticed(), run.settings.applied():
            fault.custom_op = faulty_custom_op(facts.module, replay.args)
        if backend not in _LAYERS and not backend.startswith(("aot_eager", "cudagraphs")):
            raise NoScriptError("the backend is not one of torch's")
        with replay.state.borrowed(), bookkeeping():
            inputs = dict(zip(replay.arg_names, replay.args, strict=True))
            config = config_as_source(site.backend, site.compiler)
            shown = GraphRunToShow(
                facts.module, inputs, run.settings, suspect.cotangents, now, backend, config
            )
            fault.script = script_for(shown, *next(iter(in_graph.differences.items())))
