"""The real exceptions behind each failing report."""

from __future__ import annotations

import os
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import pytest

from pytest_rockskip.hooks.private import subtest_being_reported, unreported_errors
from pytest_rockskip.runs.printed_errors import errors_in
from pytest_rockskip.skips.raised import MAX_ERROR_LENGTH, Raised
from pytest_rockskip.skips.unwrapping import raised_by
from pytest_rockskip.upkeep.device_errors import is_fatal

_NAME = "rockskip-failures"
# Attributes of a report. They are of built-in types, so they also leave an xdist worker or a forked test.
_ERRORS = "rockskip_errors"
_RUINED_PROCESS = "rockskip_ruined_process"
_LATEST = pytest.StashKey[list[Raised]]()


def install(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(_Describer(), _NAME)


def raised_in(item: pytest.Item, report: pytest.TestReport) -> list[Raised]:
    """The exceptions behind a failed report. Call it in a wrapper of `pytest_runtest_makereport`."""
    # A strict xfail marker fails a test without any exception.
    return item.stash.get(_LATEST, []) or raised_by(pytest.fail.Exception(str(report.longrepr)))


def stored_errors_of(report: pytest.TestReport) -> list[Raised] | None:
    """The errors of a failed, xfailed or rerun report. None if it only repeats its subtests' reports."""
    described = list(map(Raised.from_json, getattr(report, _ERRORS, ())))
    crash = getattr(report.longrepr, "reprcrash", None)
    # A snapshot's verdict may be put into a report after it was described, in place of an expected failure.
    is_replaced = report.failed and crash is not None and crash.message.startswith("SnapshotError")
    if described and (not is_replaced or described[0].text.startswith("SnapshotError")):
        return described
    texts = None if report.longrepr is None else errors_in(*_printed(report))
    return None if texts is None else [Raised(text).stored() for text in texts]


def _printed(report: pytest.TestReport) -> tuple[str, str]:
    traceback, crash = str(report.longrepr), getattr(report.longrepr, "reprcrash", None)
    return crash.message if crash else traceback, traceback


class RuinWatch:
    """Knows from the reports of this process which test, if any, first met a fatal device error in it."""

    def __init__(self) -> None:
        self._culprit: str | None = None

    def add(self, test: str, report: pytest.TestReport) -> None:
        # Also where a rule accepts the error: the tests that follow suffer all the same.
        if self._culprit is None and getattr(report, _RUINED_PROCESS, None) == os.getpid():
            self._culprit = test

    def ruined_by(self, errors: list[str]) -> str | None:
        """The culprit, given a failed test's errors. Empty if a fatal one stayed in a child process."""
        return self._culprit or ("" if any(map(is_fatal, errors)) else None)


class _Describer:
    # Innermost, so that the wrappers which judge a report find it described.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        of_phase = call.excinfo
        outcome = yield
        if _LATEST in item.stash:
            del item.stash[_LATEST]
        # Read only now: pytest's unittest plugin has put the test case's next error into `call`.
        if outcome.excinfo or call.excinfo is None or not (report := outcome.get_result()).failed:
            return
        # It reports one error a phase, in place of a fixture's, and drops those of further cleanups.
        dropped = [of_phase] if of_phase not in (None, call.excinfo) else []
        dropped += unreported_errors(item) if call.when == "teardown" else []
        dropped = [one for one in dropped if one and not one.errisinstance(pytest.skip.Exception)]
        for one in dropped:
            report.sections.append(("a further failure of this test", str(one.getrepr(style="short"))))
        subtest = _subtest_name()
        raised = [
            replace(real, subtest=subtest)
            for one in (call.excinfo, *dropped)
            if one
            for real in raised_by(one.value)
        ]
        item.stash[_LATEST] = raised
        setattr(report, _ERRORS, [one.stored().to_json() for one in raised])
        if any(is_fatal(text) for one in raised if not one.in_child for text in _texts_of(one)):
            setattr(report, _RUINED_PROCESS, os.getpid())


def _texts_of(raised: Raised) -> list[str]:
    return [text[:MAX_ERROR_LENGTH] for word, text in (*raised.readings, *raised.caught) if not word]


def _subtest_name() -> str | None:
    """The message and parameters of the subtest being reported, as a rule's `subtests` see them."""
    if (subtest := subtest_being_reported()) is None:
        return None
    message, parameters = subtest
    words = [
        *([] if message is None else [message]),
        *(f"{name}={value}" for name, value in parameters.items()),
    ]
    # A rule for `op='*'` must not accept `op='+'`.
    return " ".join(", ".join(words).replace("*", r"\x2a").split()) or "<subtest>"
