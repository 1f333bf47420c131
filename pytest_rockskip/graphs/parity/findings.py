"""What parity is asked to do for a test, and what it found. This module imports no torch."""

from __future__ import annotations

import numbers
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_rockskip.messages import RockskipError

if TYPE_CHECKING:
    from pytest_rockskip.graphs.parity.cause.script import Script
    from pytest_rockskip.graphs.parity.mismatch import Mismatches

WHOLE, BY_GRAPH, BACKWARD, BY_INDUCTOR = "whole", "by graph", "backward", "by Inductor"
# What is counted with a cause.
CALL_LEFT_OUT, PART_LEFT_OUT, BACKWARD_LEFT_OUT, INDUCTOR_LEFT_OUT = (
    "call",
    "part",
    "gradients",
    "side compile",
)

# By one of the words above and, for what was left out, the cause.
Counts = Counter[tuple[str, str]]


@dataclass(frozen=True)
class ParitySettings:
    own_backend: bool = False  # compare what the test's own backend computes
    inductor: bool = False  # also compile each graph with Inductor, on the side
    rtol: float | None = None
    atol: float | None = None
    by_graph_only: bool = False

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
            if value is not None and not (is_number and float(value) >= 0):
                raise RockskipError(f"{name} must be a number that is not negative, or None; got {value!r}")

    @property
    def is_on(self) -> bool:
        return self.own_backend or self.inductor

    @property
    def modes(self) -> list[str]:
        """The words of the option whose failures these settings find."""
        return ["on"] * self.own_backend + ["inductor"] * self.inductor


@dataclass
class Fault:
    """A call whose results differ. What follows `was_examined` is filled only if it was."""

    found: Mismatches
    call: str  # which call, in words
    graph: Any = None  # Dynamo's graph module
    is_aside: bool = False  # whether only Inductor on the side computed it
    was_examined: bool = False
    submodule: str | None = None
    cause: str | None = None  # the first layer that is wrong
    custom_op: str | None = None  # what is wrong with one
    script: Script | None = None
    why_no_script: str | None = None
    seconds_searched: float = 0  # before the script is run


@dataclass
class ParityFindings:
    # Asked at the first fault, since finding a cause is slow.
    may_look_for_cause: Callable[[], bool] = lambda: False
    faults: list[Fault] = field(default_factory=list)
    counts: Counts = field(default_factory=Counter)
    thread: int = field(default_factory=threading.get_ident)  # the test's

    def add(self, fault: Fault) -> None:
        """Only a test's first fault is examined."""
        fault.was_examined = not self.faults and self.may_look_for_cause()
        self.faults.append(fault)


def summary_of(counts: Counts) -> list[str]:
    """How much a run has checked, and why not the rest."""

    def total(kind: str) -> int:
        return sum(count for (each, _), count in counts.items() if each == kind)

    def counted(count: int, noun: str) -> str:
        return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"

    calls = counted(total(WHOLE) + total(BY_GRAPH), "compiled call")
    backwards = f" and {counted(total(BACKWARD), 'backward pass')}" if total(BACKWARD) else ""
    ways = f" ({total(BY_GRAPH)} of them graph by graph)" if total(BY_GRAPH) else ""
    lines = [f"compared with eager mode: {calls}{ways}{backwards}"]
    if total(BY_INDUCTOR):
        lines.append(f"compared under Inductor too: {counted(total(BY_INDUCTOR), 'graph run')}")
    for kind, words, noun in (
        (CALL_LEFT_OUT, "not compared", "call"),
        (PART_LEFT_OUT, "compared in part", "call"),
        (BACKWARD_LEFT_OUT, "not compared", "backward pass"),
        (INDUCTOR_LEFT_OUT, "not compared under Inductor", "graph run"),
    ):
        causes = sorted((-count, why) for (each, why), count in counts.items() if each == kind)
        lines += [f"{words}: {counted(-count, noun)} ({why})" for count, why in causes]
    return lines
