"""What one check found on one platform. It travels from an xdist worker to the files and the report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pytest_rockskip.graphs.program import CompileEvent
from pytest_rockskip.graphs.results import Event
from pytest_rockskip.graphs.snapshot import Origin, Snapshot
from pytest_rockskip.graphs.store.file_names import Check, Variant

Status = Literal[
    "passed",
    "failed",
    "warned",  # It differs from another torch series' file, which the run excuses.
    "updated",
    "upgraded",  # It matches its file, which is rewritten or received in the newest format.
    "improved",  # It stays below its budget.
    "unrecorded",  # A captured test has no budget yet, and nothing that a budget would count.
]
Cause = Literal["missing", "damaged", "differs", "parity", "error"]


@dataclass(frozen=True)
class CheckResult:
    nodeid: str
    name: str | None
    check: Check | None  # This and the origin are None if it never came to a comparison.
    origin: Origin | None
    status: Status
    cause: Cause | None = None
    file: str = ""  # From the root directory: the file written, else the one read, else the missing one.
    old: Snapshot | None = None  # None if it passed, if there was no file, or if that could not be read.
    new: Snapshot | None = None  # None if it passed, or never came to a comparison.
    breaks: tuple[Event, ...] = ()
    recompiles: tuple[Event, ...] = ()
    message: str = ""  # The damage, the parity mismatch or the error.
    target: str = ""  # The test as an argument of pytest.
    command: str = ""  # Accepts `new`.
    format: int | None = None  # Of the file that it read.
    whole_test: tuple[CompileEvent, ...] | None = None  # Under `--rockskip-capture`, all that happened.

    @property
    def platform(self) -> Variant:
        assert self.origin
        return Variant.of(self.origin)
