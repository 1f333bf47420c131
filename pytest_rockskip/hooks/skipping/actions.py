"""What a rule does to a test while it runs."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.hooks.platform import platform_of
from pytest_rockskip.hooks.private import skip_at_test
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of, skips_of
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.expected_error import accepting_rule
from pytest_rockskip.skips.index import winning_rule
from pytest_rockskip.skips.rule import Rule

# The attribute of a report that holds the file of the rule that skipped the test.
SKIPPED_BY = "rockskip_skipped_by"

_NAME = "rockskip-actions"


@dataclass
class _Run:
    """One attempt at a covered test."""

    winner: Rule
    expecting: list[Rule]
    in_call: bool = False  # Any report that is made meanwhile is a subtest's.
    subtest_accepted_by: Rule | None = None
    subtest_failed: bool = False


_RUN = pytest.StashKey[_Run]()


def install(config: pytest.Config) -> None:
    if mode_of(config) == "apply" and not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(_Actions(), _NAME)


def expects_failure(item: pytest.Item) -> bool:
    """Whether an `xfail` or `flaky` rule is in force for the running test."""
    return _RUN in item.stash and bool(item.stash[_RUN].expecting)


def platform_or_fail(config: pytest.Config) -> Platform:
    try:
        return platform_of(config)
    except RockskipError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


class _Actions:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        try:
            rules = skips_of(item.config).rules_for(item)
        except RockskipError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        winner = winning_rule(rules)
        if winner is None or winner.action == "run":
            return
        if winner.action == "skip":
            item.stash[_RUN] = _Run(winner, [])
            raise skip_at_test(winner.reported_reason)  # Before any fixture is set up.
        if not getattr(item.config.option, "runxfail", False):
            item.stash[_RUN] = _Run(winner, [winner, *(rule for rule in rules if rule is not winner)])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        run = item.stash.get(_RUN, None)
        if run:
            run.in_call = True
        yield
        if run:
            run.in_call = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        outcome = yield
        run = item.stash.get(_RUN, None)
        if run is None or outcome.excinfo:
            return
        report = outcome.get_result()
        if run.winner.action == "skip":
            if report.skipped:
                setattr(report, SKIPPED_BY, run.winner.file)
        elif report.failed:
            # Read only now: pytest's unittest plugin has put the test case's error into `call`.
            # A strict xfail marker fails a test without any exception.
            failure = call.excinfo.value if call.excinfo else pytest.fail.Exception(str(report.longrepr))
            _judge_failure(run, report, failure)
        elif report.passed and report.when == "call" and not run.in_call:
            _judge_pass(run, report)


def _judge_failure(run: _Run, report: pytest.TestReport, failure: BaseException) -> None:
    # A teardown may be that of a fixture shared with other tests, so its error has to be named.
    rules = [rule for rule in run.expecting if rule.error or report.when != "teardown"]
    rule = accepting_rule(rules, failure)
    if rule:
        _mark_expected(report, rule)
    elif rules:
        lines = (f"expected {rule.error!r}: {rule.reported_reason}" for rule in rules)
        report.sections.append(("rockskip: this is not the expected error", "\n".join(lines)))
    if run.in_call:
        run.subtest_accepted_by = run.subtest_accepted_by or rule
        run.subtest_failed = run.subtest_failed or rule is None


def _judge_pass(run: _Run, report: pytest.TestReport) -> None:
    if run.subtest_failed:
        return
    if run.subtest_accepted_by:
        _mark_expected(report, run.subtest_accepted_by)
    elif run.winner.action == "flaky":
        report.wasxfail = run.winner.reported_reason
    else:
        vars(report).pop("wasxfail", None)
        report.outcome = "failed"
        report.longrepr = f"[XPASS(strict)] {run.winner.reported_reason}"


def _mark_expected(report: pytest.TestReport, rule: Rule) -> None:
    report.outcome = "skipped"
    report.wasxfail = rule.reported_reason
