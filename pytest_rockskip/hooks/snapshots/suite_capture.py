"""`--rockskip-capture`: each test as if inside `graph_snapshot.capture`, without editing it.

A test that compiles nothing should cost next to nothing, so the comparison is imported only on need.
"""

from __future__ import annotations

import os
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.capture.session import Capture
from pytest_rockskip.graphs.requirements import DEFAULT_STAGES, check_choice, check_versions
from pytest_rockskip.hooks.snapshots.delivery import as_raised
from pytest_rockskip.hooks.snapshots.settings import folder_for, machine_origin, settings_of

if TYPE_CHECKING:
    from pytest_rockskip.hooks.snapshots.comparing import SnapshotCheck

MARKER = "rockskip_capture"
CHOICES = ("budget", "structure", "summary", "full", "off")


def install(config: pytest.Config) -> None:
    if config.pluginmanager.has_plugin(__name__):
        return
    detail = config.option.rockskip_capture or config.getini("rockskip_capture") or "off"
    try:
        check_choice("rockskip_capture", detail, CHOICES)
        if detail != "off":
            check_versions("--rockskip-capture", ("pytest", "syrupy"))
        config.pluginmanager.register(_SuiteCapture(config, detail), __name__)
    except RockskipError as error:
        raise pytest.UsageError(str(error)) from None


@dataclass
class _Running:
    """One attempt at a captured test."""

    item: pytest.Item
    detail: str
    capture: Capture | None = None
    check: SnapshotCheck | None = None  # Made only if the test file has snapshots, or the test compiles.
    is_open: bool = False
    subtest_failed: bool = False


class _SuiteCapture:
    def __init__(self, config: pytest.Config, detail: str) -> None:
        self._detail, self._settings = detail, settings_of(config)
        self._running: _Running | None = None
        self._has_snapshots: dict[Path, bool] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._close()
        self._running = None
        detail = _marked_detail(item) or self._detail
        if (
            detail != "off"
            and isinstance(item, pytest.Function)
            and "graph_snapshot" not in item.fixturenames
        ):
            self._running = _Running(item, detail)

    # A test's own fixtures are part of it: one may warm up what the test then must not compile again.
    # A shared fixture is not, or its compiles would count for whichever test came first.
    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef.argname == "graph_snapshot":  # through `getfixturevalue`
            self._close()
            self._running = None
        elif fixturedef.scope == "function":
            self._open()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        self._open()
        yield
        self._close()

    # After pytest's unittest plugin has put the test case's error into `call`, and before the report is
    # made. So to markers, rules and other plugins, a difference is the test's own failure.
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        running = self._running
        if running is None or (call.when == "setup" and not call.excinfo):
            return
        if call.when == "call" and running.is_open:
            is_skip = call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception)
            running.subtest_failed |= bool(call.excinfo and not is_skip)
            return
        self._close()
        self._running = None
        if call.when == "call" and not (call.excinfo or running.subtest_failed):
            try:
                _compare(running)
            except (AssertionError, pytest.fail.Exception) as failure:
                call.excinfo = as_raised(failure)

    def pytest_sessionfinish(self) -> None:
        self._close()

    def _open(self) -> None:
        running = self._running
        if running is None or running.capture:
            return
        is_light = running.detail == "budget"
        if not is_light or self._file_has_snapshots(running.item.path):
            running.check = _check_for(running)
        settings = running.check.torch_settings() if running.check and not is_light else {}
        running.capture = Capture(settings=settings, stages=DEFAULT_STAGES, light=is_light, unasked=True)
        running.capture.__enter__()
        running.is_open = True

    def _close(self) -> None:
        if (running := self._running) and running.capture and running.is_open:
            running.is_open = False
            running.capture.__exit__(None, None, None)

    def _file_has_snapshots(self, test_file: Path) -> bool:
        if test_file not in self._has_snapshots:
            folder = folder_for(test_file, self._settings.root)
            self._has_snapshots[test_file] = bool(folder and os.path.isdir(self._settings.folder / folder))
        return self._has_snapshots[test_file]


def _marked_detail(item: pytest.Item) -> str | None:
    marker = item.get_closest_marker(MARKER)
    if marker is None:
        return None
    given = [*marker.args, *marker.kwargs.values()]
    try:
        if len(given) != 1 or set(marker.kwargs) - {"detail"}:
            raise RockskipError(f'it takes one detail, such as {MARKER}("budget")')
        check_choice("detail", given[0], CHOICES)
        if given[0] != "off":
            check_versions("it", ("pytest", "syrupy"))
    except RockskipError as error:
        place = RockskipError(f"the {MARKER} marker: {error}", item.location[0], (item.location[1] or 0) + 1)
        raise pytest.fail.Exception(str(place), pytrace=False) from None
    return str(given[0])


def _check_for(running: _Running) -> SnapshotCheck:
    from pytest_rockskip.hooks.snapshots.comparing import SnapshotCheck

    return SnapshotCheck(running.item, None, DEFAULT_STAGES, running.detail, whole_test=True)


def _compare(running: _Running) -> None:
    __tracebackhide__ = True
    if running.capture is None or running.capture.displaced:
        return
    try:
        program = running.capture.program
        if not (program and program.events) and not (running.check and running.check.has_file()):
            return
        from pytest_rockskip.graphs.program import Program

        program = program or Program((), ())
        if not program.compiles:  # No graph tells the device, so the file is this machine's.
            program = replace(program, origin=machine_origin(running.item.config))
    except RockskipError as error:
        raise pytest.fail.Exception(str(error), pytrace=error.__cause__ is not None) from error.__cause__
    check = running.check or _check_for(running)
    check.compare(check.render(program)[0])
