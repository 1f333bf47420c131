"""Turns the reports of one process into results, for its log or for whoever supervises it."""

from __future__ import annotations

import time
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pytest

from pytest_rockskip.hooks import failures
from pytest_rockskip.hooks.collection import logged_id, logged_names, path_in_root
from pytest_rockskip.hooks.skipping.actions import ruling_in
from pytest_rockskip.runs.printed_errors import last_exception, outcome_of
from pytest_rockskip.runs.result import Excuse, Outcome, Result, rule_excuse
from pytest_rockskip.skips.raised import Raised, storable
from pytest_rockskip.skips.unwrapping import describe_exception

_clock = time.perf_counter  # A test may replace it.


class ResultListener(Protocol):
    """A name is that of a test, a class, a file or a folder. All text is masked."""

    def started(self, name: str) -> None: ...

    def collected(self, name: str, tests: list[str]) -> None: ...

    def ended(self, result: Result) -> None: ...


def install(config: pytest.Config, listener: ResultListener) -> None:
    failures.install(config)
    config.pluginmanager.register(_ResultMaker(config, listener))


@dataclass
class _Reports:
    """What the reports of one attempt at a test add up to."""

    start: float = field(default_factory=_clock)
    failure: Outcome | None = None
    has_passed: bool = False
    has_xfailed: bool = False
    skipped_subtests: int = 0
    errors: dict[Raised, None] = field(default_factory=dict)
    expected_errors: dict[Raised, None] = field(default_factory=dict)
    excuse: Excuse | None = None

    def add(self, report: pytest.TestReport) -> None:
        is_subtest = hasattr(report, "context")
        if report.passed:
            self.has_passed |= report.when == "call" and not is_subtest
        elif not report.skipped:  # Also pytest-rerunfailures' "rerun".
            if (errors := failures.stored_errors_of(report)) is not None:
                in_teardown = report.when == "teardown" and not self.errors
                self.errors |= dict.fromkeys(errors)
                self.failure = outcome_of([one.text for one in self.errors], only_in_teardown=in_teardown)
        elif hasattr(report, "wasxfail") and not _plain(report.wasxfail).startswith("[NOTRUN]"):
            self.has_xfailed = True
            self.expected_errors |= dict.fromkeys(failures.stored_errors_of(report) or ())
        else:
            self.skipped_subtests += is_subtest

    @property
    def outcome(self) -> Outcome:
        unexpecting = Outcome.PASSED if self.has_passed else Outcome.SKIPPED
        return self.failure or (Outcome.XFAILED if self.has_xfailed else unexpecting)


class _ResultMaker:
    def __init__(self, config: pytest.Config, listener: ResultListener) -> None:
        self._config, self._listener = config, listener
        self._test = ""
        self._item: pytest.Item | None = None
        self._reports = _Reports()
        self._ruin = failures.RuinWatch()
        self._skipped: set[str] = set()
        self._excuses: dict[tuple[str, str, bool], Excuse] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if isinstance(collector, pytest.Session):
            yield
            return
        name = self._name_of(collector)
        self._listener.started(name)
        outcome = yield
        if outcome.excinfo:
            if isinstance(outcome.excinfo[1], SystemExit):
                self._not_collected(name, describe_exception(outcome.excinfo[1]))
        elif (report := outcome.get_result()).failed:
            self._not_collected(name, last_exception(report.longreprtext))
        elif report.skipped:
            self._file_skipped(name, report)
        else:
            # Tests that a crash keeps from running must be known, or a pattern might cover them.
            tests = [node.name for node in report.result if isinstance(node, pytest.Item)]
            self._listener.collected(name, logged_names(self._config, tests))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        # The files of a skipped folder whose conftest.py does not load are only reported.
        if report.skipped and ruling_in(report) and report.nodeid not in self._skipped:
            self._file_skipped(logged_names(self._config, [report.nodeid])[0], report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._item, self._test = item, logged_id(item)
        yield

    # Once for each attempt, where a plugin reruns a test.
    def pytest_runtest_logstart(self) -> None:
        self._reports = _Reports()
        self._listener.started(self._test)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.add(report)
        self._ruin.add(self._test, report)
        # What happened to the whole test says more than a subtest's skip.
        says_more = self._reports.excuse is None or not hasattr(report, "context")
        if says_more and (report.skipped or hasattr(report, "wasxfail")):
            self._reports.excuse = self._excuse_in(report)

    def pytest_runtest_logfinish(self) -> None:
        reports = self._reports
        texts = [error.text for error in reports.errors]
        result = Result(
            self._test,
            reports.outcome,
            tuple(reports.errors | reports.expected_errors),
            duration=_clock() - reports.start,
            excuse=None if reports.failure else reports.excuse,
            skipped_subtests=reports.skipped_subtests,
            ruined_by=self._ruin.ruined_by(texts) if texts else None,
        )
        self._listener.ended(result)

    def _not_collected(self, name: str, error: str) -> None:
        self._listener.ended(Result(name, Outcome.NOT_COLLECTED, (Raised(error).stored(),)))

    def _file_skipped(self, name: str, report: pytest.CollectReport) -> None:
        self._skipped.add(report.nodeid)
        self._listener.ended(Result(name, Outcome.SKIPPED, excuse=self._excuse_in(report)))

    def _excuse_in(self, report: pytest.TestReport | pytest.CollectReport) -> Excuse:
        ruling = ruling_in(report)
        path, line, reason = report.longrepr if isinstance(report.longrepr, tuple) else ("", 0, "")
        reason = _plain(getattr(report, "wasxfail", reason))
        place = ruling.place if ruling else self._place_in_source(path, line, report)
        # Masking is slow beside a skip, and one rule or marker may skip thousands of tests.
        if (key := (place, reason, ruling is not None)) not in self._excuses:
            reported = ruling and rule_excuse(reason)
            reason = reported.reason if reported else reason
            self._excuses[key] = Excuse(ruling is not None, storable(place), storable(reason))
        return self._excuses[key]

    def _place_in_source(self, path: str, line: int, report: pytest.TestReport | pytest.CollectReport) -> str:
        """Where pytest says that the skip is, or the test's own line if that is in a library or unknown."""
        file = path and path_in_root(self._config, Path(path))
        is_foreign = not file or file.startswith("../") or "-packages/" in file
        if is_foreign and self._item and isinstance(report, pytest.TestReport):
            own, index, _ = self._item.reportinfo()
            file, line = path_in_root(self._config, Path(own)), (index or 0) + 1
        return file and f"{file}:{line}"

    def _name_of(self, collector: pytest.Collector) -> str:
        """The id of a file or a class as patterns see it, or a folder's path with its slash."""
        path = path_in_root(self._config, collector.path)
        if isinstance(collector, pytest.Package) or collector.path.is_dir():
            path = path.removesuffix("__init__.py").rstrip("/") + "/"
        return "::".join(logged_names(self._config, [path, *collector.nodeid.split("::")[1:]]))


def _plain(reason: str) -> str:
    """Without the labels that pytest puts before a skip's reason, and pytest 7 before an xfail's."""
    return reason.removeprefix("Skipped: ").removeprefix("reason: ")
