"""A snapshot as a value. `formats` turns it into text and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_rockskip.graphs.statements import Place, Statement, text_of

NEWEST_FORMAT = 2
STAGES = ("dynamo", "joint", "forward", "backward", "post_grad", "inductor", "fx")
DETAILS = ("full", "summary", "structure", "budget")  # from the most to the least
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
    """What the forward graphs keep for backward."""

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


@dataclass(frozen=True)
class Note:
    """Where and why Dynamo broke a graph, compiled again or left a frame to eager mode."""

    kind: str  # "break", "recompile" or "fallback"
    file: str  # within the project, or from the package's name on
    function: str
    cause: str
    place: Place | None = field(default=None, compare=False)  # only if it is fresh from a capture


@dataclass(frozen=True)
class Snapshot:
    """Two snapshots are equal when the programs are, wherever they were recorded."""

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
    format: int = NEWEST_FORMAT
    # From format 2 on:
    fallbacks: int = 0  # frames left to eager mode
    modules: Modules | None = None  # only with detail "budget"; elsewhere a fact tells
    facts: tuple[Fact, ...] = ()
    notes: tuple[Note, ...] = field(default=(), compare=False)
    whole_test: bool = field(default=False, compare=False)  # captured by --rockskip-capture
