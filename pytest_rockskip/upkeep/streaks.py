"""Many like failures in a row suggest a ruined process, so they are tried again in a fresh one."""

from __future__ import annotations

from collections.abc import Collection

from pytest_rockskip.runs.process import Process
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.upkeep.rounds import kind_of_result

# Each time that a streak just fails again it takes several times as many failures, so a suite with
# thousands of real ones pays for a handful of processes.
_PATIENCE, _PATIENCE_GROWTH = 10, 4


def patience_after(processes: Collection[Process]) -> int:
    """How long a streak has to be in the next process. Until one is seen to go away, it counts as real."""
    if not (streaks := [process.retried for process in processes if process.retried]):
        return _PATIENCE
    passed = {one.test for process in processes for one in process.results if one.outcome is Outcome.PASSED}
    return int(_PATIENCE * _PATIENCE_GROWTH ** sum(map(passed.isdisjoint, streaks)))


class Streak:
    """The latest like failures of one process. Without a patience, none is ever long enough."""

    def __init__(self, patience: int | None) -> None:
        self._patience = patience
        self._failures: list[Result] = []

    def add(self, result: Result) -> tuple[str, ...]:
        """Returns the tests to try in a fresh process. Not the first, which may be the culprit."""
        if self._patience is None or result.outcome in (Outcome.SKIPPED, Outcome.XFAILED):
            return ()
        if self._failures and kind_of_result(self._failures[0]) != kind_of_result(result):
            self._failures = []
        self._failures += [result] if result.failed else []
        return tuple(one.test for one in self._failures[1:]) if len(self._failures) >= self._patience else ()
