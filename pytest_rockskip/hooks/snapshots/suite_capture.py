"""`--rockskip-capture`: each test as if inside `graph_snapshot.capture`, without editing it.

Under a budget, a suite that compiles nothing should pay next to nothing, so most imports wait for a need.
"""

from __future__ import annotations

import os
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.store import snapshot_folder
from pytest_rockskip.hooks.snapshots import dumps
from pytest_rockskip.messages import RockskipError, unknown

if TYPE_CHECKING:
    from pytest_rockskip.hooks.snapshots.comparing import CheckOfTest

_NAME = "rockskip_capture"  # Of the option, the ini key and the marker.
_BUDGETS = ("budget", "cost")
_CHOICES = (*_BUDGETS, "structure", "summary", "full", "off")


def install(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(__name__):
        detail = config.getoption(_NAME) or config.getini(_NAME) or "off"
        if detail not in _CHOICES:
            raise pytest.UsageError(unknown(_NAME, detail, _CHOICES))
        config.pluginmanager.register(_SuiteCapture(config, detail), __name__)
        if detail != "off" and not hasattr(config, "workerinput"):
            from pytest_rockskip.hooks.snapshots.delivery import inbox_of

            inbox_of(config).expects_compiles = True


class _SuiteCapture:
    def __init__(self, config: pytest.Config, detail: str) -> None:
        self._detail = detail
        self._snapshots = snapshot_folder(config.rootpath, config.getini("rockskip_snapshot_dir"))
        self._has_snapshots: dict[Path, bool] = {}
        self._test: _CapturedTest | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._let_go()
        detail = _marked_detail(item) or self._detail
        if detail == "off" or not isinstance(item, pytest.Function) or "graph_snapshot" in item.fixturenames:
            return
        self._test = _CapturedTest(item, detail, may_have_file=self._file_has_snapshots(item))

    # A test's own fixtures are part of it: one may warm up what the test then must not compile again.
    # A shared fixture is not, or its compiles would count for whichever test came first.
    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef.argname == "graph_snapshot":  # Through `getfixturevalue`.
            self._let_go()
        elif self._test and fixturedef.scope == "function":
            self._test.start()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        if self._test:
            self._test.start()
        yield
        if self._test:
            self._test.stop()
            self._test.prepare_to_compare()

    # After pytest's unittest plugin has put the test case's error into `call`, and before the report is
    # made. So to markers, rules and other plugins, a difference is the test's own failure.
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        test, error = self._test, call.excinfo
        if test is None or (call.when == "setup" and not error):
            return
        if call.when == "call" and test.is_running:  # The report is a subtest's.
            test.subtest_failed |= bool(error and not error.errisinstance(pytest.skip.Exception))
            return
        self._let_go()
        if call.when == "call" and not (error or test.subtest_failed):
            try:
                test.compare()
            except (Exception, pytest.fail.Exception):  # Raised from this hook, it would end the run.
                call.excinfo = pytest.ExceptionInfo.from_current()

    def pytest_sessionfinish(self) -> None:
        self._let_go()

    def _let_go(self) -> None:
        if self._test:
            self._test.stop()
        self._test = None

    def _file_has_snapshots(self, item: pytest.Item) -> bool:
        if item.path not in self._has_snapshots:
            folder = None
            if os.path.isdir(self._snapshots):
                from pytest_rockskip.hooks.snapshots.settings import folder_for

                folder = folder_for(item.path, item.config.rootpath)
            self._has_snapshots[item.path] = bool(folder and os.path.isdir(self._snapshots / folder))
        return self._has_snapshots[item.path]


class _CapturedTest:
    """One attempt at it."""

    def __init__(self, item: pytest.Item, detail: str, *, may_have_file: bool) -> None:
        self.is_running = self.subtest_failed = False
        self._item, self._may_have_file = item, may_have_file
        self._has_started = False
        self._detail = detail
        self._check = None if detail in _BUDGETS else _check_for(item, detail)
        observers = dumps.observers_for(item)
        settings = self._check.torch_settings() if self._check else None
        self._capture = Capture(settings=settings, detail=detail, unasked=True, observers=observers)

    def start(self) -> None:
        if not self._has_started:
            self._has_started = self.is_running = True
            self._capture.__enter__()

    def stop(self) -> None:
        if self.is_running:
            self.is_running = False
            self._capture.__exit__(None, None, None)

    def prepare_to_compare(self) -> None:
        if self._may_have_file or self._capture.has_met_dynamo:
            from pytest_rockskip.hooks.snapshots import delivery

            delivery.prepare_to_send(self._item.config)

    def compare(self) -> None:
        __tracebackhide__ = True
        if self._capture.displaced:
            return
        try:
            program = self._capture.program
            if not (program and program.events) and not self._may_have_file:
                return
            from pytest_rockskip.graphs.program import Program
            from pytest_rockskip.hooks.snapshots.settings import machine_origin

            program = program or Program((), ())
            check = self._check or _check_for(self._item, self._detail)
            if not (program.events or check.has_file()):
                return
            if not program.compiles:  # No graph tells the device, so the file is this machine's.
                program = replace(program, origin=machine_origin(self._item.config))
        except RockskipError as error:
            raise pytest.fail.Exception(str(error), pytrace=error.__cause__ is not None) from error.__cause__
        check.render(program)
        check.compare()


def _check_for(item: pytest.Item, detail: str) -> CheckOfTest:
    from pytest_rockskip.graphs.requirements import DEFAULT_STAGES, check_versions

    try:
        check_versions("--rockskip-capture", ("pytest", "syrupy"))
    except RockskipError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    from pytest_rockskip.hooks.snapshots.comparing import CheckOfTest

    return CheckOfTest(item, None, DEFAULT_STAGES, detail, whole_test=True)


def _marked_detail(item: pytest.Item) -> str | None:
    marker = item.get_closest_marker(_NAME)
    if marker is None:
        return None
    given = [*marker.args, *marker.kwargs.values()]
    if len(given) != 1 or set(marker.kwargs) - {"detail"}:
        cause = f'it takes one detail, such as {_NAME}("budget")'
    elif given[0] not in _CHOICES:
        cause = unknown("detail", str(given[0]), _CHOICES)
    else:
        return str(given[0])
    error = RockskipError(f"the {_NAME} marker: {cause}", item.location[0], (item.location[1] or 0) + 1)
    raise pytest.fail.Exception(str(error), pytrace=False)
