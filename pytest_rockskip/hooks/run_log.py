"""`--rockskip-log`: each test's start and end, written as they happen so that they survive a crash.

Every process that runs tests writes a file of its own, with its own platform. The format is
JSON Lines; docs/recording.md describes it, and record/log.py reads it.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, BinaryIO

import pytest

from pytest_rockskip.hooks import failures
from pytest_rockskip.hooks.account import Notice, notify
from pytest_rockskip.hooks.collection import node_id_of, path_in_root
from pytest_rockskip.hooks.failures import AttemptReports, RuinWatch
from pytest_rockskip.hooks.run_platform import platform_of
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.runs.log import FORMAT_KEY, FORMAT_VERSION, SUFFIX
from pytest_rockskip.runs.result import Outcome, last_exception
from pytest_rockskip.skips.unwrapping import describe_exception

LogEvent = dict[str, object]

# Keeps a line far below the reader's limit, however many tests a class has.
_TESTS_A_LINE = 5000


def install(config: pytest.Config) -> None:
    folder = config.invocation_params.dir / os.path.expanduser(config.getoption("rockskip_log"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise pytest.UsageError(_cannot_write(folder, error)) from None
    config.pluginmanager.register(_LogFile(config, folder), "rockskip-log")


def _cannot_write(folder: Path, error: OSError) -> str:
    return f"--rockskip-log: cannot write to the folder {folder}: {error.strerror}"


class RunEvents:
    """The plugin that turns a process's collection and tests into the log's events. It needs `failures`."""

    def __init__(self, write: Callable[[LogEvent], None]) -> None:
        self._write = write
        self._test = ""
        self._attempt = AttemptReports()
        self._ruin = RuinWatch()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if isinstance(collector, pytest.Session):
            yield
            return
        name = _name_of(collector)
        self._write({"start": name})
        result = yield
        if result.excinfo is None and not (report := result.get_result()).failed:
            # Tests that a crash keeps from running must be known, or a pattern might cover them.
            tests = [node.name for node in report.result if isinstance(node, pytest.Item)]
            for start in range(0, len(tests), _TESTS_A_LINE):
                self._write({"end": name, "tests": tests[start : start + _TESTS_A_LINE]})
            if not tests:
                self._write({"end": name})
        elif result.excinfo is None or isinstance(result.excinfo[1], SystemExit):
            error = (
                describe_exception(result.excinfo[1])
                if result.excinfo
                else last_exception(report.longreprtext)
            )
            self._write({"end": name, "outcome": Outcome.NOT_COLLECTED.value, "errors": [error]})

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._test = node_id_of(item)
        yield

    # Once for each attempt, where a plugin reruns a test.
    def pytest_runtest_logstart(self) -> None:
        self._attempt = AttemptReports()
        self._write({"start": self._test})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._attempt.add(report)
        self._ruin.add(self._test, report)

    def pytest_runtest_logfinish(self) -> None:
        event: LogEvent = {"end": self._test, "outcome": self._attempt.outcome.value}
        if errors := self._attempt.errors:
            event["errors"] = errors
            if (culprit := self._ruin.ruined_by(errors)) is not None:
                event["ruined_by"] = culprit
        self._write(event)


class _LogFile:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._file: BinaryIO | None = None
        self._encode = json.JSONEncoder().encode  # A test may replace `json.dumps`.

    def pytest_sessionstart(self) -> None:
        config = self._config
        if config.pluginmanager.has_plugin("dsession"):
            return
        header: LogEvent = {FORMAT_KEY: FORMAT_VERSION, "platform": str(platform_of(config))}
        if requested_overrides(config.getoption("rockskip_platform")):
            header["overridden"] = True
        # Unique across shards and machines, so that artifacts can be merged into one folder.
        name = f"rockskip-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(6).hex()}{SUFFIX}"
        try:
            self._file = (self._folder / name).open("xb", buffering=0)
        except OSError as error:
            raise pytest.UsageError(_cannot_write(self._folder, error)) from None
        self._write(header)
        failures.install(config)
        config.pluginmanager.register(RunEvents(self._write))

    def pytest_sessionfinish(self) -> None:
        # A test that is open at this point was interrupted, and did not kill the process.
        self._write({"finished": True})

    def pytest_unconfigure(self) -> None:
        if self._file is not None:
            self._file.close()

    def _write(self, event: LogEvent) -> None:
        if self._file is None:
            return
        line = self._encode(event).encode() + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            # The tests go on. A log that stopped here would blame the open test for a crash.
            file, self._file = self._file, None
            file.close()
            Path(file.name).unlink(missing_ok=True)
            notify(self._config, Notice("", _cannot_write(self._folder, error)))


def _name_of(collector: pytest.Collector) -> str:
    """The id of a file or a class as patterns see it, or a folder's path with its slash."""
    path = path_in_root(collector.config, collector.path)
    if isinstance(collector, pytest.Package) or collector.path.is_dir():
        return path.removesuffix("__init__.py").rstrip("/") + "/"
    return "".join([path, *collector.nodeid.partition("::")[1:]])
