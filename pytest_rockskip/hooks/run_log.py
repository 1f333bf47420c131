"""`--rockskip-log`: each test's start and end, written as they happen so that they survive a crash.

Every process that runs tests writes a file of its own, with its own platform.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

import pytest

from pytest_rockskip.hooks import run_results, workers
from pytest_rockskip.hooks.account import Notice, notify
from pytest_rockskip.hooks.parity_modes import parity_of_run
from pytest_rockskip.hooks.run_platform import platform_of
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.runs.cancellation import CancellationMark
from pytest_rockskip.runs.log import CANCELLED, FINISHED, LogLine, encoded, first_line, line_of
from pytest_rockskip.runs.result import Result, Run
from pytest_rockskip.runs.writing import commit_of, new_id, new_log_name, time_now
from pytest_rockskip.secrecy import masked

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


class _LogFile:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self._config, self._folder = config, folder
        self._file: BinaryIO | None = None
        self._mark: CancellationMark | None = None
        self._has_finished = False

    def pytest_sessionstart(self) -> None:
        config = self._config
        if config.pluginmanager.has_plugin("dsession"):
            return
        run = Run(
            masked(str(platform_of(config))),
            time_now(),
            commit_of(config.rootpath),
            getattr(config, "workerinput", {}).get("testrunuid") or new_id(),
            bool(requested_overrides(config.getoption("rockskip_platform"))),
            parity=parity_of_run(config),
        )
        try:
            self._file = (self._folder / new_log_name("rockskip")).open("ab", buffering=0)
        except OSError as error:
            raise pytest.UsageError(_cannot_write(self._folder, error)) from None
        self._mark = CancellationMark(self._file.fileno())
        self._write(first_line(run))
        if link := workers.link_of(config):
            link.on_close.append(self._lose_controller)
        run_results.install(config, self)

    def started(self, name: str) -> None:
        if self._mark:
            self._mark.renew()
        self._write({"start": name})

    def collected(self, name: str, tests: list[str]) -> None:
        for start in range(0, len(tests), _TESTS_A_LINE):
            self._write({"end": name, "tests": tests[start : start + _TESTS_A_LINE]})
        if not tests:
            self._write({"end": name})

    def ended(self, result: Result) -> None:
        self._write(line_of(result))

    def pytest_sessionfinish(self) -> None:
        # A test that is open at this point was interrupted, and did not kill the process.
        self._has_finished = True
        self._write(FINISHED)

    def pytest_unconfigure(self) -> None:
        if self._mark:
            self._mark.close()
        if self._file is not None:
            self._file.close()
            self._file = None

    def _lose_controller(self) -> None:
        """On execnet's thread. If a job's signal reaches only the controller, execnet ends the worker."""
        if not self._has_finished:
            self._write(CANCELLED)

    def _write(self, line: LogLine) -> None:
        if (file := self._file) is None:
            return
        data = encoded(line)
        try:
            while data:
                data = data[file.write(data) :]
        except OSError as error:
            # The tests go on. A log that stopped here would blame the open test for a crash.
            self._file = None
            file.close()
            Path(file.name).unlink(missing_ok=True)
            notify(self._config, Notice("", _cannot_write(self._folder, error)))
