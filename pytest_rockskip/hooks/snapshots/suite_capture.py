"""`--rockskip-capture`: each test as if inside `graph_snapshot.capture`, without editing it.

Under a budget, a suite that compiles nothing should pay next to nothing, so most imports wait for a need.
"""

from __future__ import annotations

import contextlib
import os
from collections import defaultdict
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.store import snapshot_folder
from pytest_rockskip.hooks.snapshots import dumps
from pytest_rockskip.hooks.snapshots.shared_fixtures import FixtureSetUp, SharedFixtures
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
        self._shared = SharedFixtures()
        self._details_by_fixture: dict[str, set[str]] | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._let_go()
        if (detail := self._detail_of(item)) != "off":
            self._test = _CapturedTest(item, detail, may_have_file=self._file_has_snapshots(item))

    # A test's own fixtures are part of it: one may warm up what the test then must not compile again.
    # A shared fixture is captured by itself, or its compiles would count only for the first test.
    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> Generator[None, Any, None]:
        if fixturedef.argname == "graph_snapshot":  # Through `getfixturevalue`.
            self._let_go()
        elif fixturedef.scope != "function":
            if detail := self._detail_of_shared(fixturedef.argname, request.session):
                capture = Capture(detail=detail, unasked=True, shared=True)
                check = self._test.watch_functions() if self._test else None
                with self._shared.capturing(fixturedef, request, capture, check.eager_runs if check else set):
                    yield
                return
            self._shared.forget(fixturedef)
        elif self._test:
            self._test.start()
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        if self._test:
            self._test.start()
        yield
        if self._test:
            self._test.stop()
            self._test.prepare_to_compare(self._shared)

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

    def _detail_of(self, item: pytest.Item) -> str:
        detail = _marked_detail(item) or self._detail
        is_ours = isinstance(item, pytest.Function) and "graph_snapshot" not in item.fixturenames
        return detail if is_ours else "off"

    def _detail_of_shared(self, fixture: str, session: pytest.Session) -> str | None:
        """The fullest budget of the tests that use it. The test that comes first may have none."""
        if self._details_by_fixture is None:
            self._details_by_fixture = defaultdict(set)
            for item in session.items:
                with contextlib.suppress(pytest.fail.Exception):  # a bad marker, which fails its own test
                    if (detail := self._detail_of(item)) in _BUDGETS:
                        for name in getattr(item, "fixturenames", ()):
                            self._details_by_fixture[name].add(detail)
        details = {*self._details_by_fixture[fixture], self._test.detail if self._test else self._detail}
        return next((detail for detail in reversed(_BUDGETS) if detail in details), None)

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
    """The capture of one attempt at a test."""

    def __init__(self, item: pytest.Item, detail: str, *, may_have_file: bool) -> None:
        self.is_running = self.subtest_failed = False
        self._item, self._may_have_file = item, may_have_file
        self._has_started = False
        self.detail = detail
        self._fixtures: dict[str, FixtureSetUp] = {}
        self._check = _check_for(item, detail) if may_have_file or detail not in _BUDGETS else None
        observers = dumps.observers_for(item)
        settings = self._check.torch_settings() if self._check and detail not in _BUDGETS else None
        self._capture = Capture(settings=settings, detail=detail, unasked=True, observers=observers)

    def watch_functions(self) -> CheckOfTest | None:
        """For each shared fixture, and then for the test. Returns the check that watches."""
        if self._check and not self._has_started:
            self._check.watch_functions()
        return self._check

    def start(self) -> None:
        if not self._has_started:
            self.watch_functions()
            self._has_started = self.is_running = True
            self._capture.__enter__()

    def stop(self) -> None:
        if self.is_running:
            self.is_running = False
            self._capture.__exit__(None, None, None)

    def prepare_to_compare(self, shared: SharedFixtures) -> None:
        if self._may_have_file or self._capture.has_met_dynamo:
            self._fixtures = shared.used_by(self._item) if self.detail in _BUDGETS else {}
            from pytest_rockskip.hooks.snapshots import delivery

            delivery.prepare_to_send(self._item.config)

    def compare(self) -> None:
        __tracebackhide__ = True
        if self._capture.displaced:
            return
        try:
            program = self._capture.program
            programs = ((name, each.capture.program) for name, each in self._fixtures.items())
            fixtures = {name: one for name, one in programs if one and one.events}
            has_compiled = bool(fixtures or (program and program.events))
            if not (has_compiled or (self._may_have_file and self._check and self._check.has_file())):
                return
            from pytest_rockskip.graphs.program import Program
            from pytest_rockskip.hooks.snapshots.settings import machine_origin

            check, program = self._check or _check_for(self._item, self.detail), program or Program((), ())
            # Where no graph tells the device, the file is this machine's.
            origin = next((each.origin for each in (program, *fixtures.values()) if each.compiles), None)
            program = replace(program, fixtures=fixtures, origin=origin or machine_origin(self._item.config))
        except RockskipError as error:
            raise pytest.fail.Exception(str(error), pytrace=error.__cause__ is not None) from error.__cause__
        check.render(program, earlier_runs=[run for each in self._fixtures.values() for run in each.runs])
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
