"""What `check` and `capture` hand back to a test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import overload


@dataclass(frozen=True)
class Graph:
    """One stage of one compiled graph, normalised."""

    stage: str
    text: str = field(repr=False)
    ops: Counter[str] = field(hash=False)


@dataclass(frozen=True)
class Event:
    """A graph break or a recompile: torch's reason, and the place in the user's code."""

    reason: str
    file: str
    line: int


class Graphs(Sequence[Graph]):
    """The graphs in compile order. `capture` fills it in when its block ends."""

    def __init__(self) -> None:
        self._contents: tuple[tuple[Graph, ...], tuple[Event, ...], tuple[Event, ...]] | None = None

    def _fill(self, graphs: Sequence[Graph], breaks: Sequence[Event], recompiles: Sequence[Event]) -> None:
        self._contents = tuple(graphs), tuple(breaks), tuple(recompiles)

    def _filled(self) -> tuple[tuple[Graph, ...], tuple[Event, ...], tuple[Event, ...]]:
        # Empty answers would let `assert not graphs.recompiles` pass inside the block, whatever happened.
        if self._contents is None:
            raise RuntimeError("graphs can be read only after the `with graph_snapshot.capture()` block")
        return self._contents

    @property
    def breaks(self) -> tuple[Event, ...]:
        return self._filled()[1]

    @property
    def recompiles(self) -> tuple[Event, ...]:
        return self._filled()[2]

    @overload
    def __getitem__(self, index: int) -> Graph: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Graph]: ...

    def __getitem__(self, index: int | slice) -> Graph | Sequence[Graph]:
        return self._filled()[0][index]

    def __len__(self) -> int:
        return len(self._filled()[0])

    def __repr__(self) -> str:
        if self._contents is None:
            return "<Graphs: still capturing>"
        stages = ", ".join(graph.stage for graph in self)
        return f"<Graphs: {stages}; {len(self.breaks)} breaks, {len(self.recompiles)} recompiles>"
