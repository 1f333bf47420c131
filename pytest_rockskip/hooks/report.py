"""`--rockskip-report`: the run's account, its failing tests and its checks, as a page or a job summary."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_rockskip.graphs.store.check_result import CheckResult
from pytest_rockskip.graphs.store.folder import shown
from pytest_rockskip.hooks import account
from pytest_rockskip.hooks.account import Notice, Turn
from pytest_rockskip.hooks.report_listings import (
    Failure,
    audit_listings,
    failure_listings,
    notice_listings,
    skip_listings,
)
from pytest_rockskip.hooks.skipping.actions import rulings_of
from pytest_rockskip.hooks.skipping.coverage import coverage_of
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of
from pytest_rockskip.hooks.snapshots.delivery import results_of
from pytest_rockskip.hooks.snapshots.settings import settings_of, update_command
from pytest_rockskip.hooks.workers import is_worker
from pytest_rockskip.messages import RockskipError, counted
from pytest_rockskip.report import check_report_path, write_report
from pytest_rockskip.report.groups import Command, Entry, Group, count_changes, group_entries
from pytest_rockskip.report.review import Banner, Review, accept_command

_UNFINISHED = Review(
    "pytest",
    Banner(
        "This run did not finish", "bad", ("it is still running, could not start or crashed: see its output",)
    ),
)
_SHOWN = ("failed", "warned", "updated", "improved")
_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


def install(config: pytest.Config) -> None:
    if is_worker(config) or config.option.help or config.option.markers:
        return
    # Made absolute now, as a test may change the working directory. No shell expands a `~` after `=`.
    path = config.invocation_params.dir / os.path.expanduser(config.option.rockskip_report)
    try:
        check_report_path(path)
        # Or after a crash, an earlier run's report would look current.
        write_report(path, _UNFINISHED)
    except RockskipError as error:
        raise pytest.UsageError(f"--rockskip-report: {error}") from None
    reporter = _Reporter(path)
    config.pluginmanager.register(reporter)
    account.at_end(config, Turn.REPORT, reporter.write)


class _Reporter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._failures: list[Failure] = []
        self._reported: tuple[pytest.Session, int] | None = None

    # Last, to see a report as the terminal does.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.failed and not hasattr(report, "wasxfail"):
            text = str(report.longrepr)
            message = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
            test, when = report.nodeid or ".", report.when or ""
            if report.when == "collect" and not message:
                message = text.rpartition("\n")[2].removeprefix("E").strip()
            text += "".join(
                f"\n\n{title}\n{body}" for title, body in report.sections if title.startswith("rockskip")
            )
            self._failures.append(Failure(test, when, message or text, text))

    pytest_collectreport = pytest_runtest_logreport

    def write(self, session: pytest.Session) -> Iterator[Notice]:
        try:
            write_report(self._path, _review(session, self._failures))
        except RockskipError as error:
            yield Notice("", f"error: --rockskip-report: {error}", fails=True)
        else:
            self._reported = session, session.exitstatus
            yield Notice("", f"rockskip report: {self._path}")

    def pytest_unconfigure(self) -> None:
        # Another plugin may fail the run after the account has closed.
        if self._reported and self._reported[0].exitstatus != self._reported[1]:
            with contextlib.suppress(RockskipError):
                write_report(self._path, _review(self._reported[0], self._failures))


def _review(session: pytest.Session, failures: Sequence[Failure]) -> Review:
    config = session.config
    results, notices, rulings = results_of(config), account.notices(config), rulings_of(config)
    groups = group_entries(_entry(result) for result in results if result.status in _SHOWN and result.new)
    first, rest = failure_listings(failures, results, rulings)
    failing = notice_listings([notice for notice in notices if notice.fails])
    others = notice_listings([notice for notice in notices if not notice.fails])
    reasons = [listing.reason for listing in (*first, *failing, *rest) if listing.reason]
    audit = []
    if mode_of(config) == "audit":
        from pytest_rockskip.hooks.supervised.auditor import audits_of, lifting_command

        audit = audit_listings(audits_of(config), lifting_command(config))
    return Review(
        f"pytest: {counted(session.testscollected, 'test')}, {counted(session.testsfailed, 'failure')}",
        _banner(session, reasons, groups),
        _with_commands(config, groups),
        [*first, *failing, *rest, *others],
        skip_listings(coverage_of(config), rulings, are_off=mode_of(config) == "off"),
        audit,
        _accept_all(config, groups),
    )


def _banner(session: pytest.Session, reasons: list[str], groups: Sequence[Group]) -> Banner:
    status, changes = session.exitstatus, [count_changes(groups)] if groups else []
    if session.shouldfail or session.shouldstop or status not in _TO_THE_END:
        return Banner("This run stopped early, so this report may be incomplete", "bad", (*reasons, *changes))
    if status == pytest.ExitCode.OK:
        return Banner("This run passed", "good", tuple(changes))
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        reasons = ["no tests ran"]
    unexplained = [] if reasons else ["another plugin failed it: see pytest's output"]
    return Banner("This run failed", "bad", (*reasons, *unexplained, *changes))


def _entry(result: CheckResult) -> Entry:
    is_recorded = result.status == "updated"
    return Entry(
        result.nodeid if result.name is None else f"{result.nodeid} ({result.name})",
        result.status,
        result.old,
        result.new,
        result.file,
        result.breaks,
        result.recompiles,
        fault="" if result.old or is_recorded else result.cause or "",
        damage=result.message,
        target="" if is_recorded else result.target,
    )


def _with_commands(config: pytest.Config, groups: Sequence[Group]) -> list[Group]:
    targets = [dict.fromkeys(entry.target for entry in group.entries if entry.target) for group in groups]
    changes_by_test = Counter(test for tests in targets for test in tests)
    completed = []
    for group, tests in zip(groups, targets, strict=True):
        purpose = _purpose(group.entries[0])
        if len(tests) > 1:
            purpose += f" in {len(tests):,} tests"
        if any(changes_by_test[test] > 1 for test in tests):
            purpose += f", with {'their' if len(tests) > 1 else 'its'} other changes"
        commands = (Command(purpose, update_command(config, tests)),) if tests else ()
        completed.append(replace(group, commands=commands))
    return completed


def _purpose(entry: Entry) -> str:
    if entry.fault == "damaged":
        return "Restore it from version control, or record it again"
    if entry.fault == "missing":
        return "To record it"
    return "To tighten the budget" if entry.status == "improved" else "To accept it"


def _accept_all(config: pytest.Config, groups: Sequence[Group]) -> Command | None:
    if not any(entry.status in ("failed", "warned") for group in groups for entry in group.entries):
        return None
    if received := settings_of(config).received:
        purpose = "From a CI job, download its received folder and accept all"
        return Command(purpose, accept_command(shown(received, config.invocation_params.dir)))
    purpose = "To accept all from a CI job, run it with --rockskip-received=received and download that folder"
    return Command(purpose, accept_command("received"))
