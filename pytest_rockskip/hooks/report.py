"""`--rockskip-report`: writing the report when a run ends."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.store.check_result import CheckResult
from pytest_rockskip.hooks.skipping.coverage import coverage_of
from pytest_rockskip.hooks.snapshots.delivery import results_of
from pytest_rockskip.report.groups import Entry, group_entries
from pytest_rockskip.report.listings import audit_listings, skip_listings
from pytest_rockskip.report.output import check_report_path, write_report
from pytest_rockskip.report.review import Review
from pytest_rockskip.wording import counted

_CHANGES = ("failed", "warned", "updated")


def install(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        return
    # Made absolute now, as a test may change the working directory. No shell expands a `~` after `=`.
    path = config.invocation_params.dir / os.path.expanduser(config.option.rockskip_report)
    try:
        check_report_path(path)
    except RockskipError as error:
        raise pytest.UsageError(f"--rockskip-report: {error}") from None
    config.pluginmanager.register(_Reporter(path))


class _Reporter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._error: RockskipError | None = None

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            write_report(self._path, _review(session))
        except RockskipError as error:
            self._error = error
            if session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._error:
            terminalreporter.write_line(f"error: --rockskip-report: {self._error}", red=True)
        else:
            terminalreporter.write_line(f"rockskip report: {self._path}")


def _review(session: pytest.Session) -> Review:
    config = session.config
    audit = []
    if config.option.rockskip_mode == "audit":
        from pytest_rockskip.upkeep.audit.session import verdicts_of

        audit = audit_listings(verdicts_of(config))
    ended = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
    stopped = session.shouldfail or session.shouldstop or session.exitstatus not in ended
    return Review(
        # Without the failures, "no snapshot changed" could be read as "all is well".
        source=f"pytest: {counted(session.testscollected, 'test')}, "
        f"{counted(session.testsfailed, 'failure')}",
        groups=group_entries(
            _entry(result) for result in results_of(config) if result.status in _CHANGES and result.new
        ),
        skips=skip_listings(coverage_of(config)),
        audit=audit,
        problems=["The run stopped early, so this report may be incomplete."] if stopped else [],
    )


def _entry(change: CheckResult) -> Entry:
    name = change.nodeid if change.name is None else f"{change.nodeid} ({change.name})"
    return Entry(name, change.status, change.old, change.new, change.file, change.breaks, change.recompiles)
