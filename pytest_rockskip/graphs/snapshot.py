"""A snapshot as a value, and the graphs that a test gets to see of it.

`formats` turns it into text and back, and `parts` lists what it can hold.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import overload

from pytest_rockskip.graphs.statements import Place, Statement, natural_order, text_of

NEWEST_FORMAT = 3
STAGES = ("dynamo", "joint", "forward", "backward", "post_grad", "inductor", "fx")
DETAILS = ("full", "summary", "structure", "cost", "budget")  # from the most to the least
BUDGETS = ("cost", "budget")  # the details that let an improvement pass
DEVICE_KINDS = ("cpu", "cuda", "rocm", "xpu", "mps")


@dataclass(frozen=True)
class Origin:
    """The real platform that recorded a snapshot. `--rockskip-platform` has no say in it."""

    os: str
    torch: str  # release numbers only: "2.13.0"
    kind: str  # of the graphs' main device: one of DEVICE_KINDS, or another accelerator's name
    gpu: str | None = None  # "gfx942", "sm_90"

    @property
    def series(self) -> tuple[int, int]:
        major, minor = self.torch.split(".")[:2]
        return int(major), int(minor)

    def __str__(self) -> str:
        gpu = f",gpu={self.gpu}" if self.gpu else ""
        return f"os={self.os},backend={self.kind}{gpu},torch={self.torch}"


@dataclass(frozen=True)
class Saved:
    """The memory that the forward graphs newly keep for backward. Version 1 counts inputs and views too."""

    tensors: int
    bytes: str  # a number, or under dynamic shapes an expression such as "8*s0 + 40"


@dataclass(frozen=True)
class Section:
    """One stage of one graph, unfolded. "post_grad" and "inductor" have one for each direction."""

    graph: int  # from 1, in compile order
    stage: str
    statements: tuple[Statement, ...]

    @property
    def text(self) -> str:
        return text_of(self.statements)


@dataclass(frozen=True)
class Modules:
    """How much of the models was compiled. A module counts once, however often it ran."""

    compiled: int = 0
    total: int = 0  # all modules of the models that the compiled ones belong to, run or not
    models: int = 0


@dataclass(frozen=True)
class Fact:
    """Something about the call around the graphs, in a user's words: "number", "self.norm.eps", "1e-06"."""

    kind: str
    subject: str  # once in each kind
    value: str
    place: Place | None = field(default=None, compare=False, kw_only=True)  # only if fresh from a capture
    # What an earlier version of its kind may have said instead. Only a fact fresh from a capture knows.
    formerly: tuple[str, ...] = field(default=(), compare=False, repr=False)


def in_order(facts: Iterable[Fact]) -> tuple[Fact, ...]:
    return tuple(sorted(set(facts), key=lambda f: (f.kind, natural_order(f.subject), f.subject, f.value)))


@dataclass(frozen=True)
class Note:
    """Where and why Dynamo broke a graph, compiled again or left code to eager mode; or part of a cost."""

    kind: str  # that of its `CompileEvent`, or a measure of the detail "cost"
    file: str  # within the project, or from the package's name on
    function: str
    cause: str
    # Only if it is fresh from a capture:
    place: Place | None = field(default=None, compare=False)
    source: str = field(default="", compare=False)  # the user's line there
    hints: tuple[str, ...] = field(default=(), compare=False)  # torch's, for a break


@dataclass(frozen=True)
class Expense:
    """One kernel or tensor of those that a measure of the detail "cost" adds up."""

    kind: str  # the measure
    function: str  # the compiled one
    what: str  # "bmm", "float32[4, 8]"
    amount: int
    places: tuple[Place, ...]  # the user's lines that it may come from


@dataclass(frozen=True)
class Snapshot:
    """`==` ignores where it was recorded. `formats.same` also ignores what only one of two holds."""

    detail: str
    graphs: int
    breaks: int
    recompiles: int
    # With detail "summary" and "full":
    stages: tuple[str, ...] = ()
    order: tuple[str, ...] = ()  # "graph", "break" and "recompile", as they happened
    saved: Saved | None = None  # None unless the stages include forward or backward
    ops: Mapping[str, Mapping[str, int]] = field(default_factory=dict, hash=False)  # by stage, then op
    # With detail "full":
    sections: tuple[Section, ...] = ()
    # None for graphs read from a depyf folder.
    origin: Origin | None = field(default=None, compare=False)
    format: int = NEWEST_FORMAT  # of the file that it was read from
    # The version of each part in which it is behind today's, by name. 0 is for one that it does not hold.
    older_parts: Mapping[str, int] = field(default_factory=dict, hash=False)
    fallbacks: int = 0  # frames left to eager mode
    modules: Modules | None = None  # only in a budget; elsewhere a fact tells
    facts: tuple[Fact, ...] = ()
    notes: tuple[Note, ...] = field(default=(), compare=False)
    expenses: tuple[Expense, ...] = field(default=(), compare=False)  # only if it is fresh from a capture
    whole_test: bool = field(default=False, compare=False)  # captured by --rockskip-capture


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
