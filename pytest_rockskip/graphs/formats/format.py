"""What every snapshot format provides."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_rockskip.graphs.formats.framing import Reader
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.results import Graph
from pytest_rockskip.graphs.snapshot import Snapshot

# By torch's config module, such as "torch._inductor.config", and then by name.
TorchSettings = dict[str, dict[str, object]]


class Render(Protocol):
    def __call__(
        self, program: Program, stages: Sequence[str], detail: str, root: Path | None = None
    ) -> tuple[Snapshot, list[Graph]]:
        """Notes name their files from `root`, the project's folder."""


@dataclass(frozen=True)
class Format:
    version: int
    stages: tuple[str, ...]
    details: tuple[str, ...]
    # What shapes a capture of these stages with this backend. A `capture` block has None for a backend.
    settings: Callable[[Sequence[str], object], TorchSettings]
    render: Render
    head: Callable[[Snapshot], list[str]]  # what is compared beside the sections, never folded
    write: Callable[[Snapshot], list[str]]  # the lines between the origin and the end
    read: Callable[[Reader], Snapshot]
    cannot_see: str = ""  # of what the newest format sees

    def holds(self, stages: Iterable[str], detail: str) -> bool:
        return detail in self.details and set(stages) <= set(self.stages)
