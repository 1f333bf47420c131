"""`--rockskip-log`: each test's start and end, written as they happen so that they survive a crash.

Every process that runs tests writes a file of its own, with its own platform. The format is
JSON Lines; docs/upkeep.md describes it, and record/log.py reads it.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any, BinaryIO

import pytest

from pytest_rockskip.hooks.node_ids import node_id_of, path_in_root
from pytest_rockskip.hooks.platform import platform_of
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.skips.expected_error import describe_exception
from pytest_rockskip.upkeep.record.failures import error_text, last_exception, outcome_of
from pytest_rockskip.upkeep.record.log import FORMAT_KEY, FORMAT_VERSION, SUFFIX
from pytest_rockskip.upkeep.record.result import Outcome


def install(config: pytest.Config) -> None:
    folder = config.invocation_params.dir / os.path.expanduser(config.getoption("rockskip_log"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _cannot_write(folder, error) from None
    config.pluginmanager.register(RunLog(folder), "rockskip-log")


def _cannot_write(folder: Path, error: OSError) -> pytest.UsageError:
    return pytest.UsageError(f"--rockskip-log: cannot write to the folder {folder}: {error.strerror}")


class RunLog:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: BinaryIO | None = None
        self._problem: OSError | None = None
        self._test = ""
        self._outcome = Outcome.SKIPPED
        self._errors: list[str] = []
        self._encode = json.JSONEncoder().encode  # A test may replace `json.dumps`.

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        if config.pluginmanager.has_plugin("dsession"):
            return
        header: dict[str, object] = {FORMAT_KEY: FORMAT_VERSION, "platform": str(platform_of(config))}
        if requested_overrides(config.getoption("rockskip_platform")):
            header["overridden"] = True
        # Unique across shards and machines, so that artifacts can be merged into one folder.
        name = f"rockskip-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(6).hex()}{SUFFIX}"
        try:
            self._file = (self._folder / name).open("xb", buffering=0)
        except OSError as error:
            raise _cannot_write(self._folder, error) from None
        self._write(header)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        if isinstance(collector, pytest.Session):
            yield
            return
        name = _name_of(collector)
        self._write({"start": name})
        result = yield
        if result.excinfo is None:
            report = result.get_result()
            error = last_exception(report.longreprtext) if report.failed else None
        elif isinstance(result.excinfo[1], SystemExit):
            error = describe_exception(result.excinfo[1])
        else:
            return
        failure = {} if error is None else {"outcome": Outcome.NOT_COLLECTED.value, "errors": [error]}
        self._write({"end": name, **failure})

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._test = node_id_of(item)
        yield

    # Once for each attempt, where a plugin reruns a test.
    def pytest_runtest_logstart(self) -> None:
        self._outcome, self._errors = Outcome.SKIPPED, []
        self._write({"start": self._test})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._file is None:
            return
        if report.outcome not in ("passed", "skipped"):  # Also pytest-rerunfailures' "rerun".
            traceback = str(report.longrepr)
            crash = getattr(report.longrepr, "reprcrash", None)
            error = error_text(crash.message if crash else traceback, traceback)
            if error is not None:
                in_teardown = report.when == "teardown" and not self._errors
                self._errors.append(error)
                self._outcome = outcome_of(self._errors, only_in_teardown=in_teardown)
        elif report.when == "call" and not self._errors:
            self._outcome = Outcome.PASSED if report.passed else Outcome.SKIPPED

    def pytest_runtest_logfinish(self) -> None:
        errors = {"errors": list(dict.fromkeys(self._errors))} if self._errors else {}
        self._write({"end": self._test, "outcome": self._outcome.value, **errors})

    def pytest_sessionfinish(self) -> None:
        # A test that is open at this point was interrupted, and did not kill the process.
        self._write({"finished": True})

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._problem is not None:
            terminalreporter.write_line(str(_cannot_write(self._folder, self._problem)), red=True)

    def pytest_unconfigure(self) -> None:
        if self._file is not None:
            self._file.close()

    def _write(self, event: dict[str, object]) -> None:
        if self._file is None:
            return
        line = self._encode(event).encode() + b"\n"
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            # The tests go on. A log that stopped here would blame the open test for a crash.
            self._problem, file, self._file = error, self._file, None
            file.close()
            Path(file.name).unlink(missing_ok=True)


def _name_of(collector: pytest.Collector) -> str:
    """The id of a file or a class as patterns see it, or a folder's path with its slash."""
    path = path_in_root(collector.config, collector.path)
    if isinstance(collector, pytest.Package) or collector.path.is_dir():
        return path.removesuffix("__init__.py").rstrip("/") + "/"
    return "".join([path, *collector.nodeid.partition("::")[1:]])
