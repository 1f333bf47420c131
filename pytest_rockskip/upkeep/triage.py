"""Runs a suite until its real failures are known, and keeps them in a log for `record`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pytest_rockskip.files import write_atomically
from pytest_rockskip.messages import RockskipError, counted, shortened
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.process import Suite
from pytest_rockskip.runs.result import DEADLY, Outcome, Result
from pytest_rockskip.upkeep.blame import broken_machine
from pytest_rockskip.upkeep.inquiry import Inquiry
from pytest_rockskip.upkeep.kept_log import KeptLog
from pytest_rockskip.upkeep.rounds import Plan
from pytest_rockskip.upkeep.supervisor import Supervisor

DEFAULT_LOG_FOLDER = Path(".rockskip-triage")
# Keeping the log up to date may take this much of the time.
_SHARE_FOR_LOGGING = 0.03
_LEAST_SECONDS_BETWEEN_WRITES = 1


class Triage:
    def __init__(self, supervisor: Supervisor, repeat: int) -> None:
        self.log: Path | None = None  # Once there is one.
        self._supervisor, self._repeat = supervisor, repeat
        self._inquiries: dict[Platform, Inquiry] = {}
        self._kept: KeptLog | None = None
        self._next_write = 0.0
        supervisor.on_progress = self._write_log_at_times

    @property
    def suites(self) -> list[Suite]:
        return sorted(self._supervisor.first.suites.values(), key=lambda suite: str(suite.platform))

    @property
    def has_stacks(self) -> bool:
        """Whether the log holds the stack of a crash or a hang."""
        return any(one.stack for suite in self.suites for own in self._results(suite).values() for one in own)

    def run(self) -> None:
        """However it ends, the log then holds what is known."""
        try:
            self._supervisor.run_suite()
            if not self._has_results():
                raise RockskipError("pytest found no test to run; name them after `--`")
            self._inquiries = {suite.platform: self._inquiry(suite) for suite in self.suites}
            self._supervisor.follow([rounds_of(one, self._repeat) for one in self._inquiries.values()])
        finally:
            self._write_log()

    def summary_lines(self) -> Iterator[str]:
        for suite in self.suites:
            results = self._results(suite)
            counts = Counter(map(_state, results.values()))
            totals = ", ".join(f"{count:,} {state}" for state, count in counts.most_common())
            yield f"On {suite.platform}: {totals or 'no test ran'}."
            processes = self._inquiry(suite).processes
            failed = {result.test for process in processes for result in process.results if result.failed}
            if victims := sum(not any(one.failed for one in results.get(test, ())) for test in failed):
                yield f"  {counted(victims, 'test')} failed only in a ruined process, and so got no rule."

    def last_word(self, *, is_recorded: bool) -> str:
        """`is_recorded`: the tables now have a rule for each failure."""
        new = [test for suite in self.suites for test in self._inquiry(suite).new_in_last_round()]
        if not new and is_recorded:
            return "The last round was green: no test failed in a way that earlier rounds had not shown."
        if not new:
            return "The last round was not green, as failures still lack a rule. It showed no new ones."
        return (
            f"The last round was not green: {counted(len(new), 'test')} failed in a new way "
            f"({', '.join(shortened(new))}). The next run may be red; if so, run triage again."
        )

    def _has_results(self) -> bool:
        processes = self._supervisor.first.by_name.values()
        return any(one.platform and (one.results or one.failed_imports) for one in processes)

    def _inquiry(self, suite: Suite) -> Inquiry:
        processes = self._supervisor.first.on(suite.platform)
        return self._inquiries.get(suite.platform) or Inquiry(suite.tests, processes)

    def _results(self, suite: Suite) -> dict[str, list[Result]]:
        inquiry = self._inquiry(suite)
        imports = {one.test: [one] for process in inquiry.processes for one in process.failed_imports}
        return imports | inquiry.results()

    def _write_log_at_times(self) -> None:
        """Write the log now and then, so that not even a reset of the machine loses hours of results."""
        if (start := time.monotonic()) >= self._next_write and self._has_results():
            self._write_log()
            cost = time.monotonic() - start
            self._next_write = start + max(cost / _SHARE_FOR_LOGGING, _LEAST_SECONDS_BETWEEN_WRITES)

    def _write_log(self) -> None:
        if not self._has_results():
            return
        if not self._kept:
            if not (folder := self.suites[0].log_folder):
                write_atomically(DEFAULT_LOG_FOLDER / ".gitignore", b"*\n")
            self._kept = KeptLog(folder or DEFAULT_LOG_FOLDER, "triage")
        self._kept.write(
            (suite, (one for own in self._results(suite).values() for one in own)) for suite in self.suites
        )
        self.log = self._kept.path


def rounds_of(inquiry: Inquiry, repeat: int) -> Plan[None]:
    """All the rounds that follow the first run of the suite."""
    yield from inquiry.settle()
    results = inquiry.results().values()
    failures = [own[-1].errors for own in results if own[-1].failed]
    # No rule will be written, so further evidence is of no use.
    if not any(one.outcome is Outcome.PASSED for own in results for one in own) and broken_machine(failures):
        return
    yield from inquiry.rehearse()
    yield from inquiry.repeat(repeat)


def _state(results: list[Result]) -> str:
    outcomes = {result.outcome for result in results}
    failures = sorted((one.outcome for one in results if one.failed), key=lambda one: one not in DEADLY)
    if not failures:
        return "passed" if Outcome.PASSED in outcomes else "skipped or xfailed"
    return "flaky" if Outcome.PASSED in outcomes and failures[0] not in DEADLY else failures[0].value
