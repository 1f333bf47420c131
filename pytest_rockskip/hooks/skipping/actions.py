"""What a rule does to a test while it runs."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, Literal

import pytest

from pytest_rockskip.hooks import failures
from pytest_rockskip.hooks.private import skip_at_test
from pytest_rockskip.hooks.run_platform import platform_of
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of, skips_of
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.expected_error import Raised, accepting_rule
from pytest_rockskip.skips.index import winning_rule
from pytest_rockskip.skips.rule import Rule

Effect = Literal["skipped", "xfailed", "flaky", "passed", "failed differently"]

# The attribute of a report that holds a rule's file and line and its effect, which may leave a worker.
_RULING = "rockskip_ruling"

_NAME = "rockskip-actions"


@dataclass(frozen=True)
class Ruling:
    """What a rule made of a test, or of a whole file. Under "passed" and "failed differently" it is red."""

    test: str
    file: str  # The rule's.
    line: int
    effect: Effect
    is_whole_file: bool = False

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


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
        failures.install(config)
        config.pluginmanager.register(_Actions(), _NAME)


def set_ruling(report: pytest.TestReport | pytest.CollectReport, rule: Rule, effect: Effect) -> None:
    setattr(report, _RULING, (rule.file, rule.line, effect))


def ruling_in(report: pytest.TestReport | pytest.CollectReport) -> Ruling | None:
    if not hasattr(report, _RULING):
        return None
    file, line, effect = getattr(report, _RULING)
    return Ruling(report.nodeid, file, line, effect, isinstance(report, pytest.CollectReport))


def rulings_of(config: pytest.Config) -> list[Ruling]:
    """Where reports are printed: one for each test that a rule applied to, and each file that was skipped."""
    tally = config.pluginmanager.get_plugin(Tally.NAME)
    return list(tally.rulings.values()) if isinstance(tally, Tally) else []


class Tally:
    NAME = "rockskip-tally"

    def __init__(self, config: pytest.Config) -> None:
        self.rulings: dict[tuple[str, str], Ruling] = {}
        self._on_every_worker = getattr(config.option, "dist", None) == "each"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        key = report.nodeid, getattr(report, "worker_id", "") if self._on_every_worker else ""
        if report.when == "setup":  # Only the last attempt counts.
            self.rulings.pop(key, None)
        # A test has several reports, of which a red one stands.
        is_red = key in self.rulings and self.rulings[key].effect in ("passed", "failed differently")
        if not is_red and (ruling := ruling_in(report)):
            self.rulings[key] = ruling

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if ruling := ruling_in(report):
            self.rulings[report.nodeid, ""] = ruling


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
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        run = item.stash.get(_RUN, None)
        if run is None or outcome.excinfo:
            return
        report = outcome.get_result()
        if run.winner.action == "skip":
            if report.skipped:
                set_ruling(report, run.winner, "skipped")
        elif report.failed:
            _judge_failure(run, report, failures.raised_in(item, report))
        elif report.passed and report.when == "call" and not run.in_call:
            _judge_pass(run, report)


def _judge_failure(run: _Run, report: pytest.TestReport, failure: list[Raised]) -> None:
    # A teardown may be that of a fixture shared with other tests, so its error has to be named.
    rules = [rule for rule in run.expecting if rule.error or report.when != "teardown"]
    rule = accepting_rule(rules, failure)
    if rule:
        _mark_expected(report, rule)
    elif rules:
        set_ruling(report, rules[0], "failed differently")
        lines = (f"expected {_expectation(rule)}: {rule.reported_reason}" for rule in rules)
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
        set_ruling(report, run.winner, "flaky")
    else:
        vars(report).pop("wasxfail", None)
        set_ruling(report, run.winner, "passed")
        report.outcome = "failed"
        report.longrepr = f"[XPASS(strict)] {run.winner.reported_reason}"


def _mark_expected(report: pytest.TestReport, rule: Rule) -> None:
    report.outcome = "skipped"
    report.wasxfail = rule.reported_reason
    set_ruling(report, rule, "flaky" if rule.action == "flaky" else "xfailed")


def _expectation(rule: Rule) -> str:
    error = "any error" if rule.error is None else repr(rule.error)
    return f"{error} without NaN or infinity" if rule.finite else error
