"""Hands each outcome of a covered test to the policy, and rewrites the report as it answers."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

import pytest

from pytest_rockskip.hooks import failures
from pytest_rockskip.hooks.parity_modes import parity_modes_of
from pytest_rockskip.hooks.private import skip_at_test
from pytest_rockskip.hooks.run_platform import platform_of
from pytest_rockskip.hooks.skipping.loaded_rules import mode_of, skips_of
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.policy import Effect, Judgement, judge_failure, judge_pass, rules_in_force
from pytest_rockskip.skips.rule import Rule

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
class _CoveredRun:
    """One attempt at a covered test."""

    rules: tuple[Rule, ...]  # Those in force, with the winner first.
    in_call: bool = False  # Any report that is made meanwhile is a subtest's.
    failed_subtests: list[Judgement] = field(default_factory=list)


_RUN = pytest.StashKey[_CoveredRun]()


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
    """In the process that reports, a ruling for each test that a rule applied to and each skipped file."""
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
    return _RUN in item.stash and item.stash[_RUN].rules[0].action != "skip"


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
        if in_force := rules_in_force(rules, run_xfail=getattr(item.config.option, "runxfail", False)):
            item.stash[_RUN] = _CoveredRun(in_force)
            if in_force[0].action == "skip":
                raise skip_at_test(in_force[0].reported_reason)  # Before any fixture is set up.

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
        if run.rules[0].action == "skip":
            if report.skipped:
                set_ruling(report, run.rules[0], "skipped")
        elif report.failed:
            failure = failures.raised_in(item, report)
            judgement = judge_failure(run.rules, failure, in_teardown=report.when == "teardown")
            _apply(judgement, report)
            if judgement and run.in_call:
                run.failed_subtests.append(judgement)
        elif report.passed and report.when == "call" and not run.in_call:
            _apply(judge_pass(run.rules, run.failed_subtests, parity_modes_of(item)), report)


def _apply(judgement: Judgement | None, report: pytest.TestReport) -> None:
    if judgement is None:
        return
    set_ruling(report, judgement.rule, judgement.effect)
    if judgement.effect == "failed differently":
        report.sections.append(("rockskip: this is not the expected error", judgement.text))
    elif judgement.effect == "passed":
        vars(report).pop("wasxfail", None)
        report.outcome, report.longrepr = "failed", judgement.text
    else:
        report.outcome, report.wasxfail = "skipped" if judgement.has_failed else "passed", judgement.text
