"""`--rockskip-parity` and its marker: each compiled call of a test is compared with eager mode.

A suite that compiles nothing should pay next to nothing, so most imports wait for a need.
"""

from __future__ import annotations

import contextlib
import functools
import unittest
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

import pytest

from pytest_rockskip.graphs.parity.findings import Counts, ParityFindings, ParitySettings, summary_of
from pytest_rockskip.graphs.parity.scopes import ParityWatch
from pytest_rockskip.hooks import account, workers
from pytest_rockskip.hooks.late_failures import add_to_failure, as_raised, drop_empty_trace_lines, make_failed
from pytest_rockskip.hooks.parity_modes import note_parity_modes, parity_of_run
from pytest_rockskip.hooks.private import Failed, unreported_errors
from pytest_rockskip.messages import RockskipError, unknown

_NAME = "rockskip_parity"  # Of the option, the ini key, the marker, and the attribute of a report.
_TOPIC = "parity"
_MODES = {"on": ParitySettings(True), "inductor": ParitySettings(True, True), "off": ParitySettings()}
_SECONDS_FOR_A_CAUSE = 60
_BY_MARKER = "mark the test with rockskip_parity(rtol=..., atol=...)"


class ParityError(AssertionError, Failed):
    """Compiled and eager disagree. An assertion to the test, and to pytest a `fail`."""

    # As pytest's own outcomes do: a module path would crowd the message out of the short summary.
    __module__ = "builtins"

    def __init__(self, message: str, *, pytrace: bool) -> None:
        Failed.__init__(self, message, pytrace=pytrace)


def install(config: pytest.Config) -> _SuiteParity:
    if not config.pluginmanager.has_plugin(__name__):
        config.pluginmanager.register(_SuiteParity(config), __name__)
    plugin: Any = config.pluginmanager.get_plugin(__name__)
    return plugin  # type: ignore[no-any-return]


def settings_for(
    item: pytest.Item, parity: object = None, rtol: Any = None, atol: Any = None
) -> ParitySettings:
    """The option, then the marker, then the arguments of a check. A tolerance turns parity on."""
    settings = _of_run(item.config)
    if marker := item.get_closest_marker(_NAME):
        try:
            if len(marker.args) > 1 or set(marker.kwargs) - {"rtol", "atol"}:
                raise RockskipError('it takes "on", "inductor" or "off", or rtol= and atol=')
            settings = _overridden(settings, next(iter(marker.args), True), **marker.kwargs)
        except RockskipError as error:
            place = item.location[0], (item.location[1] or 0) + 1
            raise RockskipError(f"the {_NAME} marker: {error}", *place) from None
    return _overridden(settings, parity, rtol, atol)


def _of_run(config: pytest.Config) -> ParitySettings:
    mode = parity_of_run(config) or "off"
    if mode not in _MODES:
        raise pytest.UsageError(unknown(_NAME, mode, tuple(_MODES)))
    return _MODES[mode]


def _overridden(settings: ParitySettings, mode: object, rtol: Any = None, atol: Any = None) -> ParitySettings:
    if mode is True or (mode is None and (rtol, atol) != (None, None)):
        settings = replace(settings, own_backend=True)
    elif mode is not None:
        if (word := "off" if mode is False else str(mode)) not in _MODES:
            raise RockskipError(unknown("parity", word, tuple(_MODES)))
        settings = replace(_MODES[word], rtol=settings.rtol, atol=settings.atol)
    given = {name: value for name, value in (("rtol", rtol), ("atol", atol)) if value is not None}
    return replace(settings, **given) if given else settings


@contextlib.contextmanager
def taking_over(item: pytest.Item, settings: ParitySettings, *, is_counted: bool) -> Iterator[ParityFindings]:
    """For `check` and `capture`, which have settings of their own. The option rests meanwhile."""
    __tracebackhide__ = True
    note_parity_modes(item, settings.modes)
    findings, plugin = _new_findings(item), item.config.pluginmanager.get_plugin(__name__)
    try:
        with (
            plugin.watch.comparing(ParitySettings(), ParityFindings()) if plugin else contextlib.nullcontext()
        ):
            yield findings
    except BaseException:
        if plugin and plugin.findings:  # The test may catch this error.
            plugin.findings.faults += findings.faults
        raise
    finally:
        if is_counted and findings.counts:
            install(item.config).unsent.update(findings.counts)


def failure_text(
    item: pytest.Item, findings: ParityFindings, how_to_widen: str, name: str | None = None
) -> str:
    """With the cause, the script and the dump, if this is among the first failures of the run."""
    from pytest_rockskip.graphs.parity.failure import describe, explain
    from pytest_rockskip.hooks.snapshots import dumps

    fault, lines, files = findings.faults[0], describe(findings.faults, how_to_widen), dict[str, bytes]()
    if fault.was_examined:
        # The search is not the test's time.
        if cancel_timer := getattr(item.config.hook, "pytest_timeout_cancel_timer", None):
            cancel_timer(item=item)
        explanation, files = explain(fault, _SECONDS_FOR_A_CAUSE)
        lines += explanation
    text = "\n".join(lines)
    graph = fault.graph if fault.was_examined or item.config.option.rockskip_dump else None
    return text + dumps.settle(item, name, text, files=files, graph=graph, has_a_place=fault.was_examined)


def _new_findings(item: pytest.Item) -> ParityFindings:
    return ParityFindings(functools.partial(_may_look_for_cause, item))


def _may_look_for_cause(item: pytest.Item) -> bool:
    """Not under `triage` and `audit`, which time each test."""
    from pytest_rockskip.hooks.snapshots import dumps

    config = item.config
    is_supervised = config.pluginmanager.has_plugin("pytest_rockskip.hooks.supervised.command_plugin")
    if is_supervised or config.option.rockskip_mode == "audit":
        return False
    return dumps.is_among_first(item, "parity")


class _SuiteParity:
    def __init__(self, config: pytest.Config) -> None:
        self.watch = ParityWatch()
        self.findings: ParityFindings | None = None  # of the running test
        self.unsent: Counts = Counter()
        self._config, self._counts = config, Counter[tuple[str, str]]()
        self._is_on, self._has_run_a_test, self._is_watching = _of_run(config).is_on, False, False
        self._test = contextlib.ExitStack()
        if not workers.is_worker(config):
            account.at_end(config, account.Turn.JUDGE, self._summary)
        if self._is_on:  # Already now, as a module may compile when it is imported.
            self._start_watching()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """A marked test may run a graph that an earlier test has compiled."""
        for item in getattr(session, "items", ()):  # Under pytest 7, xdist's controller has none.
            with contextlib.suppress(RockskipError):  # The test's setup reports it.
                if not self._is_watching and settings_for(item).is_on:
                    self._start_watching()

    def _start_watching(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            self.watch.watch.__enter__()
            self._config.add_cleanup(lambda: self.watch.watch.__exit__(None, None, None))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._end_test()
        try:
            settings = settings_for(item)
        except RockskipError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if settings.is_on:
            note_parity_modes(item, settings.modes)
            self._start_watching()
            self.findings = _new_findings(item)
            self._test.enter_context(self.watch.comparing(settings, self.findings))

    # Before all others, so that to markers, rules and other plugins a difference is the test's own failure.
    # Nothing is raised inside the test, which could catch it.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        findings, failure, is_only_error = self.findings, None, False
        if findings and findings.faults and (call.when != "setup" or call.excinfo):
            failure = self._failure(item, findings)
            own_errors = [call.excinfo] if call.excinfo else unreported_errors(item)
            is_only_error = all(
                each.errisinstance((pytest.skip.Exception, unittest.SkipTest)) for each in own_errors
            )
            if is_only_error:
                call.excinfo = as_raised(failure)
        if findings and findings.counts:
            self.unsent.update(findings.counts)
            findings.counts.clear()
        if call.when == "teardown":
            self._end_test()
        outcome = yield
        if (failure or self.unsent) and not outcome.excinfo:
            report = outcome.get_result()
            if failure and not is_only_error:
                add_to_failure(report, _TOPIC, failure)
            elif failure and not (call.excinfo and call.excinfo.value is failure):
                make_failed(item, report, failure)  # A `TestCase` has skipped.
            if failure:
                drop_empty_trace_lines(report)
            setattr(report, _NAME, [[*key, count] for key, count in self.unsent.items()])
            self.unsent.clear()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_run_a_test = True
        for kind, cause, count in getattr(report, _NAME, ()):
            self._counts[kind, cause] += count

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._end_test()

    def _failure(self, item: pytest.Item, findings: ParityFindings) -> ParityError:
        try:
            return ParityError(failure_text(item, findings, _BY_MARKER), pytrace=False)
        finally:
            findings.faults.clear()

    def _end_test(self) -> None:
        if not self.findings:
            return
        self._test.close()
        self.findings = None
        try:
            self.watch.watch.raise_problem()
        except RockskipError as error:
            account.notify(self._config, account.Notice(_TOPIC, f"error: {error}", fails=True))

    def _summary(self, _: pytest.Session) -> list[account.Notice]:
        is_due = self._counts or (self._is_on and self._has_run_a_test)
        return [account.Notice(_TOPIC, line) for line in summary_of(self._counts)] if is_due else []
