"""The graphs, breaks and recompiles of one capture, in the order in which they happened."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pytest_rockskip.graphs.capture.events import Break
from pytest_rockskip.graphs.program import Compiled, relabel
from pytest_rockskip.graphs.results import Event


class History:
    def __init__(self) -> None:
        self.compiles: list[Compiled] = []
        self.recompiles: list[Event] = []
        self.breaks: list[Event] = []
        self.order: list[str] = []
        self._last_break: tuple[Break, int] | None = None

    def add_graph(self, compiled: Compiled) -> None:
        self.compiles.append(compiled)
        self.order.append("graph")

    def relabel(self, roots: Mapping[str, str]) -> None:
        self.compiles = [
            replace(item, stages=tuple((stage, relabel(graph, roots)) for stage, graph in item.stages))
            for item in self.compiles
        ]

    def add_recompile(self, event: Event) -> None:
        self.recompiles.append(event)
        self.order.append("recompile")

    def add_break(self, found: Break) -> None:
        if self._last_break and found.repeats(self._last_break[0]):
            del self.order[self._last_break[1]], self.breaks[-1]
        self._last_break = found, len(self.order)
        self.breaks.append(found.event)
        self.order.append("break")
