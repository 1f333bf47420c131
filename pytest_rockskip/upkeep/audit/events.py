"""What the process that runs the tests tells the one that reports, as it happens."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_rockskip.upkeep.audit.verdicts import Run, Survey


class Started(NamedTuple):
    """A test, or the import of a file, with the places of the rules that foresee its killing the process."""

    name: str
    skip_rules: frozenset[str]
    is_import: bool = False


class Ended(NamedTuple):
    run: Run | None  # None for an import that went well.


Event = Survey | Started | Ended


@dataclass
class Feed:
    """All that one process has told."""

    survey: Survey | None = None
    runs: list[tuple[str, Run]] = field(default_factory=list)
    running: Started | None = None
    running_since: float = 0.0

    def receive(self, event: Event) -> None:
        if isinstance(event, Survey):
            self.survey = event
        elif isinstance(event, Started):
            self.running, self.running_since = event, time.monotonic()
        else:
            if self.running is not None and event.run is not None:
                self.runs.append((self.running.name, event.run))
            self.running = None
