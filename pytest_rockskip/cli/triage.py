"""`rockskip triage`: run a suite until its real failures are known, and hand them to `record` in a log."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from pytest_rockskip.cli import audit, common, record
from pytest_rockskip.files import write_atomically
from pytest_rockskip.messages import RockskipError, counted, printable, shell_command
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.log import FORMAT_KEY, FORMAT_VERSION, SUFFIX
from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.skips.table import DEFAULT_NAME
from pytest_rockskip.upkeep.inquiry import Inquiry, Plan
from pytest_rockskip.upkeep.journal import DEADLY, Attempt, Suite
from pytest_rockskip.upkeep.supervisor import Supervisor, ending_on_signals

_DEFAULT_LOG_FOLDER = Path(".rockskip-triage")
# The log is written whole each time, since a later round can clear a test. It may take this much of the time.
_SHARE_FOR_LOGGING = 0.03
_LEAST_SECONDS_BETWEEN_WRITES = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    record.add_rule_options(parser)
    audit.add_run_options(parser)


@ending_on_signals()
def run(args: argparse.Namespace) -> int:
    record.check_rule_options(args)
    # The first table is where new rules go, so it need not exist yet.
    named = common.named_table_paths(args)
    existing = named[1:] if named and not os.path.lexists(named[0]) else named
    triage = _Triage(audit.supervisor_from(args, "triage", "apply", existing))
    is_done = False
    try:
        triage.run()
        for line in triage.summary_lines():
            print(line)
        assert triage.log is not None
        status = record.record_results([triage.log], _with_tables_of_the_run(args, triage))
        is_done = status == 0
        return status
    finally:
        if triage.log and not is_done:
            command = shell_command(_record_command(triage.log, _with_tables_of_the_run(args, triage)))
            print(printable(f"The results so far are kept. To write their rules: {command}"), file=sys.stderr)
        elif triage.log and triage.log.parent == _DEFAULT_LOG_FOLDER:
            with contextlib.suppress(OSError):  # The folder may hold other runs' logs.
                triage.log.unlink()
                triage.log.parent.rmdir()


def _with_tables_of_the_run(args: argparse.Namespace, triage: _Triage) -> argparse.Namespace:
    """pytest may have found them in its own settings. A rule in any other table would change nothing."""
    suite = triage.suites[0]
    paths = common.named_table_paths(args)
    loaded = [table.path for table in suite.tables if table.path and not table.bundled]
    # A worker on another machine has paths of its own.
    paths += [Path(os.path.relpath(path)) for path in loaded if path.exists()]
    if not paths and suite.root.is_dir():
        paths = [Path(os.path.relpath(suite.root / DEFAULT_NAME))]
    bundled = any(table.bundled for table in suite.tables)
    return argparse.Namespace(**vars(args) | {"table": list(dict.fromkeys(paths)), "bundled": bundled})


def _record_command(log: Path, args: argparse.Namespace) -> list[str]:
    words = ["rockskip", "record", log.as_posix(), "--write"]
    words += [] if args.table == [Path(DEFAULT_NAME)] else [f"--table={one.as_posix()}" for one in args.table]
    words += [f"--{name}" for name in ("bundled", "compact") if getattr(args, name)]
    words += [f"--by={args.by}"] if args.by != record.DEFAULT_KEYS else []
    return words + [f"--{name}={text}" for name in ("reason", "issue") if (text := getattr(args, name))]


class _Triage:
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
        folder = Path(os.path.expanduser(self.suites[0].log_folder or _DEFAULT_LOG_FOLDER))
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
