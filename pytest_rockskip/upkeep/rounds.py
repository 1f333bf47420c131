"""What a supervised pytest is ordered to run. Each round of `triage` and `audit` is one such pytest."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeVar

from pytest_rockskip.runs.process import Process
from pytest_rockskip.runs.result import Result
from pytest_rockskip.upkeep.tightest import kind_of

# Names a private folder. The command leaves the orders there, and pytest logs the round there.
FOLDER_VARIABLE = "_ROCKSKIP_SUPERVISED"
ORDERS_FILE, LOG_FILE = "orders", "round.jsonl"

DEFAULT_TIME_LIMIT = 300
DEFAULT_REPEAT = 10

_T = TypeVar("_T")
_kind_of_error = lru_cache(maxsize=16384)(kind_of)


@dataclass(frozen=True)
class Batch:
    """Tests to run in this order, starting in fresh processes."""

    tests: tuple[str, ...] | None = None  # None for all, as pytest orders them.
    retries_streaks: bool = True
    is_whole: bool = True  # Then a shared fixture ends after the same test as in a plain run.


@dataclass(frozen=True)
class Orders:
    time_limit: float | None = None
    # The first file that is imported may have to load torch, however quick the tests are.
    least_import_time: float = 60
    batches: Mapping[int, Batch] | None = None  # By seat. None has all seats share the whole suite.
    deadly_files: Mapping[int, Mapping[str, Result]] = field(default_factory=dict)
    command_pid: int | None = None  # None where the user started pytest.

    def import_time_limit(self, time_limit: float) -> float:
        """Also the limit of all that happens outside tests, such as loading conftest.py."""
        return max(time_limit, self.least_import_time)


@dataclass(frozen=True)
class Round:
    """A batch for some seats of one platform. Whoever runs it fills in the processes as they come."""

    title: str
    batch: Batch
    seats: tuple[int, ...]
    processes: list[Process] = field(default_factory=list)
    kind: str = ""  # Goes into the log with each result.


Plan = Generator[Round, None, _T]


def kind_of_result(result: Result) -> Hashable:
    """Equal for results that went alike."""
    return result.outcome, frozenset(map(_kind_of_error, result.errors))
