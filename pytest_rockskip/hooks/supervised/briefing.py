"""What the controller and a worker of a supervised run tell each other."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_rockskip.runs.log import LogLine
from pytest_rockskip.runs.result import Result
from pytest_rockskip.upkeep.rounds import DEFAULT_TIME_LIMIT, Batch

TOPIC = "supervision"


@dataclass(frozen=True)
class Briefing:
    batch: Batch
    time_limit: float = DEFAULT_TIME_LIMIT
    import_time_limit: float = DEFAULT_TIME_LIMIT
    deadly_files: Mapping[str, Result] = field(default_factory=dict)  # They ended an earlier worker.
    patience: int | None = None  # How many like failures in a row make the process suspect.
    dist: str = "load"  # xdist's mode, which a worker's own options do not show.
    stack_file: str | None = None  # For faulthandler's dumps, in place of standard error.


class Started(NamedTuple):
    name: str
    time_limit: float
    is_import: bool = False


class Handout(NamedTuple):
    """A worker's tests in xdist's order, each with the group that it has to run with, if any."""

    tests: tuple[tuple[str, str | None], ...]


class Leaving(NamedTuple):
    """The worker has ended its fixtures, and is to be killed if it does not die by itself."""


Message = LogLine | Started | Handout | Leaving
