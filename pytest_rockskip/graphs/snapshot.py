"""A snapshot as a value. `snapshot_file` turns it into text and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

STAGES = ("dynamo", "joint", "forward", "backward", "inductor")
DETAILS = ("full", "summary", "structure")
DEVICE_KINDS = ("cpu", "cuda", "rocm", "xpu", "mps")


@dataclass(frozen=True)
class Origin:
    """The real platform that recorded a snapshot. `--rockskip-platform` has no say in it."""

    os: str
    torch: str  # release numbers only: "2.13.0"
    kind: str  # of the graphs' main device: one of DEVICE_KINDS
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
    """The text of one stage of one graph. `lines.parse_line` reads its lines."""

    graph: int  # from 1, in compile order
    stage: str
    text: str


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
