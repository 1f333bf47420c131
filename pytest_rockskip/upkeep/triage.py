"""Running a suite until its real failures are known, and keeping them in a log that `record` reads."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pytest_rockskip.files import write_atomically
from pytest_rockskip.messages import RockskipError, counted
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.upkeep.inquiry import Inquiry, Plan
from pytest_rockskip.upkeep.journal import DEADLY, Attempt, Suite
from pytest_rockskip.upkeep.record.log import FORMAT_KEY, FORMAT_VERSION, SUFFIX
from pytest_rockskip.upkeep.record.result import Outcome
from pytest_rockskip.upkeep.supervisor import Supervisor

DEFAULT_LOG_FOLDER = Path(".rockskip-triage")
# The log is written whole each time, since a later round can clear a test. It may take this much of the time.
_SHARE_FOR_LOGGING = 0.03
_LEAST_SECONDS_BETWEEN_WRITES = 1


class Triage:
    def __init__(self, supervisor: Supervisor) -> None:
        self.log: Path | None = None  # Once there is one.
        self._supervisor = supervisor
        self._inquiries: dict[Platform, Inquiry] = {}
        self._next_write = 0.0
        supervisor.on_progress = self._write_log_at_times

    @property
    def suites(self) -> list[Suite]:
        return list(self._supervisor.first.suites.values())

    def run(self) -> None:
        """However it ends, the log then holds what is known."""
        try:
            self._supervisor.run_suite()
            if not self._has_results():
                raise RockskipError("pytest found no test to run; name them after `--`")
            self._inquiries = {suite.platform: self._inquiry(suite) for suite in self.suites}
            self._supervisor.follow([_rounds(inquiry) for inquiry in self._inquiries.values()])
        finally:
            self._write_log()

    def summary_lines(self) -> Iterator[str]:
        for suite in sorted(self.suites, key=lambda suite: str(suite.platform)):
            results = self._results(suite)
            counts = Counter(map(_state, results.values()))
            totals = ", ".join(f"{count:,} {state}" for state, count in counts.most_common())
            yield f"On {suite.platform}: {totals or 'no test ran'}."
            histories = self._inquiry(suite).histories
            failed = {attempt.test for history in histories for attempt in history.attempts if attempt.failed}
            if victims := sum(not any(one.failed for one in results.get(test, ())) for test in failed):
                yield f"  {counted(victims, 'test')} failed only in a ruined process, and so got no rule."

    def _has_results(self) -> bool:
        histories = self._supervisor.first.histories.values()
        return any(one.platform and (one.attempts or one.failed_imports) for one in histories)

    def _inquiry(self, suite: Suite) -> Inquiry:
        histories = self._supervisor.first.on(suite.platform)
        return self._inquiries.get(suite.platform) or Inquiry(suite.tests, histories)

    def _results(self, suite: Suite) -> dict[str, list[Attempt]]:
        inquiry = self._inquiry(suite)
        imports = {one.test: [one] for history in inquiry.histories for one in history.failed_imports}
        return imports | inquiry.results()

    def _write_log_at_times(self) -> None:
        """So that not even a reset of the machine loses hours of results."""
        if (start := time.monotonic()) >= self._next_write and self._has_results():
            self._write_log()
            cost = time.monotonic() - start
            self._next_write = start + max(cost / _SHARE_FOR_LOGGING, _LEAST_SECONDS_BETWEEN_WRITES)

    def _write_log(self) -> None:
        if not self._has_results():
            return
        folder = Path(os.path.expanduser(self.suites[0].log_folder or DEFAULT_LOG_FOLDER))
        name = f"triage-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}{SUFFIX}"
        path = self.log or folder / name
        events = (event for suite in self.suites for event in self._events(suite))
        write_atomically(path, "".join(f"{json.dumps(event)}\n" for event in events).encode())
        self.log = path

    def _events(self, suite: Suite) -> Iterator[dict[str, object]]:
        header = {FORMAT_KEY: FORMAT_VERSION, "platform": str(suite.platform), "triaged": True}
        yield header | ({"overridden": True} if suite.is_overridden else {})
        results = self._results(suite)
        # Also those without a result, so that no pattern comes to cover them unseen.
        for test in dict.fromkeys([*results, *suite.tests, *suite.deselected]):
            for attempt in dict.fromkeys(results.get(test) or [Attempt(test, Outcome.SKIPPED)]):
                errors = {"errors": attempt.errors} if attempt.errors else {}
                yield {"end": test, "outcome": attempt.outcome.value, **errors}
        yield {"finished": True}


def _rounds(inquiry: Inquiry) -> Plan[None]:
    yield from inquiry.settle()
    yield from inquiry.rehearse()


def _state(attempts: list[Attempt]) -> str:
    outcomes = {attempt.outcome for attempt in attempts}
    failures = sorted((one.outcome for one in attempts if one.failed), key=lambda one: one not in DEADLY)
    if not failures:
        return "passed" if Outcome.PASSED in outcomes else "skipped or xfailed"
    return "flaky" if Outcome.PASSED in outcomes and failures[0] not in DEADLY else failures[0].value
