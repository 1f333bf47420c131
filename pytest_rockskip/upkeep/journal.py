"""What a supervised pytest is ordered to run, and what its processes tell of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.skips.table import Table
from pytest_rockskip.upkeep.causes import error_pattern

# Names a private folder, in which the command leaves the first file and pytest appends to the second.
FOLDER_VARIABLE = "_ROCKSKIP_SUPERVISED"
ORDERS_FILE, JOURNAL_FILE = "orders", "journal"

DEFAULT_TIME_LIMIT = 300
# What only `skip` can keep from happening again.
DEADLY = frozenset({Outcome.CRASHED, Outcome.TIMED_OUT, Outcome.RUINED})

_pattern_of = lru_cache(maxsize=16384)(error_pattern)


@dataclass(frozen=True)
class Attempt:
    """One run of one test, or one import of a file that went wrong."""

    test: str
    outcome: Outcome
    errors: tuple[str, ...] = ()
    expected_by: frozenset[str] = frozenset()  # In an audit, the rules that foretold it, if all of it was.
    is_proven: bool = True  # Not a ruin that only the words of its error suggest.

    @property
    def failed(self) -> bool:
        return self.outcome not in (Outcome.PASSED, Outcome.SKIPPED)

    @property
    def kind(self) -> tuple[Outcome, frozenset[str | None]]:
        """Equal for attempts that went alike."""
        return self.outcome, frozenset(map(_pattern_of, self.errors))


@dataclass(frozen=True)
class Batch:
    """Tests to run in this order, starting in fresh processes."""

    tests: tuple[str, ...] | None = None  # None for all, as pytest orders them.
    retries_streaks: bool = True
    is_whole: bool = True  # Then a shared fixture ends after the same test as in a plain run.


@dataclass(frozen=True)
class Orders:
    """A seat is a worker's position among those of `-n` or `--tx`. Its replacement takes the same one."""

    time_limit: float | None = None
    # The first file that is imported may have to load torch, however quick the tests are.
    least_import_time: float = 60
    batches: Mapping[int, Batch] | None = None  # By seat. None has all seats share the whole suite.
    deadly_files: Mapping[int, Mapping[str, Attempt]] = field(default_factory=dict)
    command_pid: int | None = None  # None where the user started pytest.


@dataclass(frozen=True)
class Suite:
    """What a process has collected."""

    platform: Platform
    is_overridden: bool
    tables: tuple[Table, ...]
    tests: tuple[str, ...] = ()
    deselected: tuple[str, ...] = ()
    root: Path = Path()
    log_folder: str | None = None  # As `--rockskip-log` gives it.


class Seated(NamedTuple):
    seat: int


class Imported(NamedTuple):
    """How collecting one file or class went: well, if there is no failure."""

    failures: tuple[Attempt, ...]


class FixtureFailed(NamedTuple):
    """In an audit, a shared fixture's failure in teardown, for each test that used the fixture."""

    users: tuple[Attempt, ...]


class Retiring(NamedTuple):
    """The process is about to end itself, and wants these of its tests tried again."""

    retried: tuple[str, ...] = ()


# A platform stands for a suite that another process has told of already.
Event = Seated | Suite | Platform | Imported | Attempt | FixtureFailed | Retiring


@dataclass(eq=False)
class History:
    """All that one process did, in order."""

    seat: int
    platform: Platform | None = None
    failed_imports: list[Attempt] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    failed_fixtures: list[FixtureFailed] = field(default_factory=list)
    retiring: Retiring | None = None


class Journal:
    """All that the processes of one pytest have told."""

    def __init__(self) -> None:
        self.suites: dict[Platform, Suite] = {}
        self.histories: dict[str, History] = {}
        self.deadly_files: dict[int, dict[str, Attempt]] = {}

    def on(self, platform: Platform) -> list[History]:
        return [history for history in self.histories.values() if history.platform == platform]

    def add(self, worker: str, event: Event) -> None:
        if isinstance(event, Seated):
            self.histories[worker] = History(event.seat)
            return
        history = self.histories[worker]
        if isinstance(event, Attempt):
            history.attempts.append(event)
        elif isinstance(event, Suite):
            history.platform = event.platform
            self.suites.setdefault(event.platform, event)
        elif isinstance(event, Platform):
            history.platform = event
        elif isinstance(event, Imported):
            history.failed_imports += event.failures
            deadly = {failure.test: failure for failure in event.failures if failure.outcome in DEADLY}
            self.deadly_files.setdefault(history.seat, {}).update(deadly)
        elif isinstance(event, FixtureFailed):
            history.failed_fixtures.append(event)
        else:
            history.retiring = event
