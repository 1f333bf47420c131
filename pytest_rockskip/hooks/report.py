"""`--rockskip-report`: collects what a run leaves, and has it written as a page or a job summary."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_rockskip import secrecy
from pytest_rockskip.graphs.diff.colour import uncoloured
from pytest_rockskip.hooks import account, workers
from pytest_rockskip.hooks.account import Turn
from pytest_rockskip.hooks.skipping.actions import rulings_of
from pytest_rockskip.hooks.skipping.coverage import coverage_of
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of
from pytest_rockskip.hooks.snapshots.delivery import results_of
from pytest_rockskip.hooks.snapshots.settings import settings_of, update_words
from pytest_rockskip.messages import Notice, RockskipError
from pytest_rockskip.report import check_report_path, write_report
from pytest_rockskip.report.review import Review
from pytest_rockskip.report.rule_listings import RULES_ARE_OFF, Surprise, audit_listings, skip_listings
from pytest_rockskip.report.run_review import (
    UNFINISHED,
    Ending,
    FailedPhase,
    FinishedRun,
    received_command,
    review_of_run,
)

_SECRETS = "secrets"
_ENDINGS: dict[int, Ending] = {
    pytest.ExitCode.OK: "passed",
    pytest.ExitCode.TESTS_FAILED: "failed",
    pytest.ExitCode.NO_TESTS_COLLECTED: "no tests",
}
# What a test did that its `xfail` rule does not allow.
_SURPRISES = {"passed": "passed under xfail", "failed differently": "failed differently"}


def install(config: pytest.Config) -> None:
    if config.option.help or config.option.markers:
        return
    secrecy.remember_environment()
    config.pluginmanager.register(_SecretFinder(config))
    if workers.is_worker(config):
        return
    # Made absolute now, as a test may change the working directory. No shell expands a `~` after `=`.
    path = config.invocation_params.dir / os.path.expanduser(config.option.rockskip_report)
    try:
        check_report_path(path)
        # Or after a crash, an earlier run's report would look current.
        write_report(path, UNFINISHED)
    except RockskipError as error:
        raise pytest.UsageError(f"--rockskip-report: {error}") from None
    reporter = _Reporter(path)
    config.pluginmanager.register(reporter)
    workers.listen(config, _SECRETS, lambda _, secrets: secrecy.remember(secrets))
    account.at_end(config, Turn.REPORT, reporter.write)


class _SecretFinder:
    """Tells the process that writes the report of secrets that only a worker, or only one test, has set.

    A worker passes on just those in ids and failures, which it sends to the controller anyway.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._search("\n".join(item.nodeid for item in session.items))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if not outcome.excinfo:
            self.pytest_collectreport(outcome.get_result())

    def pytest_collectreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.failed:
            failure = _failed_phase(report)
            self._search(f"{failure.test}\n{failure.message}\n{failure.text}")

    def _search(self, text: str) -> None:
        if link := workers.link_of(self._config):
            if secrets := secrecy.secrets_in(text):
                link.tell(_SECRETS, secrets)
        else:
            secrecy.remember_environment()


class _Reporter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._failures: list[FailedPhase] = []
        self._reported: tuple[pytest.Session, int] | None = None

    # Last, to see a report as the terminal does.
    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.failed and not hasattr(report, "wasxfail"):
            self._failures.append(_failed_phase(report))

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


def _failed_phase(report: pytest.TestReport | pytest.CollectReport) -> FailedPhase:
    text = str(report.longrepr)
    message = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
    if report.when == "collect" and not message:
        message = text.rpartition("\n")[2].removeprefix("E").strip()
    text += "".join(f"\n\n{title}\n{body}" for title, body in report.sections if title.startswith("rockskip"))
    # With colour on, pytest highlights the lines of an assertion's diff, and a secret could lie across codes.
    test = _ungrouped(report.nodeid) or "."
    return FailedPhase(test, report.when or "", uncoloured(message or text), uncoloured(text))


def _ungrouped(nodeid: str) -> str:
    """Without the `@group` that xdist's `--dist=loadgroup` appends."""
    test, at, group = nodeid.rpartition("@")
    return test if at and "]" not in group and "::" not in group else nodeid


def _review(session: pytest.Session, failures: Sequence[FailedPhase]) -> Review:
    config = session.config
    is_stopped = session.shouldfail or session.shouldstop
    run = FinishedRun(
        "stopped early" if is_stopped else _ENDINGS.get(session.exitstatus, "stopped early"),
        session.testscollected,
        session.testsfailed,
        failures,
        results_of(config),
        account.notices(config),
        [
            Surprise(_ungrouped(ruling.test), ruling.place, _SURPRISES[ruling.effect])
            for ruling in rulings_of(config)
            if ruling.effect in _SURPRISES
        ],
    )
    skips = [RULES_ARE_OFF] if mode_of(config) == "off" else skip_listings(coverage_of(config), run.surprises)
    review = replace(review_of_run(run, partial(update_words, config)), skips=skips)
    if review.groups and (settings := settings_of(config)).received:
        here = config.invocation_params.dir
        accept = received_command(run.results, settings.received, settings.folder, here)
        review = replace(review, accept_all=accept)
    if mode_of(config) == "audit":
        from pytest_rockskip.hooks.supervised.auditor import audits_of, lifting_command

        review = replace(review, audit=audit_listings(audits_of(config), lifting_command(config)))
    return review
