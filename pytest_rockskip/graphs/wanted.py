"""What a capture is to find out, which is all that its observers are given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_rockskip.graphs.naming import Naming
from pytest_rockskip.graphs.snapshot import BUDGETS


@dataclass(frozen=True)
class Wanted:
    detail: str
    stages: Sequence[str]
    unasked: bool  # around a test that knows nothing of it
    thread: int  # the one that began the capture
    naming: Naming  # the labels that graphs and facts share; it hears of each event first

    @property
    def graphs(self) -> bool:
        """Whether graphs are read at all."""
        return self.detail not in BUDGETS

    @property
    def later_stages(self) -> bool:
        """Whether the stages after Dynamo's are read. With `structure`, a check still returns them."""
        return self.graphs and not (self.unasked and self.detail == "structure")
