"""The process that runs the tests. It tells what it is about to do, as it may not live to tell the rest."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pytest

from pytest_rockskip.hooks import private
from pytest_rockskip.hooks.collection import is_test_file, node_id_of, path_in_root
from pytest_rockskip.hooks.failures import RuinWatch, errors_of
from pytest_rockskip.hooks.run_log import RunEvents
from pytest_rockskip.hooks.skipping.loaded_rules import skips_of
from pytest_rockskip.hooks.workers import Link, link_of
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.skips.unwrapping import describe_exception
from pytest_rockskip.upkeep.device_errors import DeviceCheck, is_fatal
from pytest_rockskip.upkeep.journal import (
    DEFAULT_TIME_LIMIT,
    Attempt,
    Batch,
    Event,
    Imported,
    Retiring,
    Suite,
)

TOPIC = "supervision"

_GRACE_SECONDS = 0.1
_LONGEST_WAIT = 30  # Seconds for which the controller may be busy, as with starting another worker.


@dataclass(frozen=True)
class Briefing:
    batch: Batch
    time_limit: float = DEFAULT_TIME_LIMIT
    import_time_limit: float = DEFAULT_TIME_LIMIT
    deadly_files: Mapping[str, Attempt] = field(default_factory=dict)  # They ended an earlier worker.
    patience: int | None = None  # How many like failures in a row make the process suspect.


class Started(NamedTuple):
    name: str
    time_limit: float
    is_import: bool = False


class Runner:
    """Another plugin says how each test or import went, through `note`. This one finds what they ruined."""

    def __init__(
        self,
        config: pytest.Config,
        briefing: Briefing,
        tell: Callable[[Event | Started], None],
        retire: Callable[[pytest.Session], None] | None,
    ) -> None:
        """`retire` ends the process. Without it, there is no other to take over."""
        self.briefing, self.tell = briefing, tell
        self.describe: Callable[[Suite], Suite | None] = lambda suite: suite
        # Given a shared fixture's failure and the tests that used it. None leaves it as pytest reports it.
        self.on_shared_failure: Callable[[BaseException, list[pytest.Item]], None] | None = (
            None if briefing.batch.is_whole else lambda failure, users: None
        )
        self._config, self._retire = config, retire
        tests = briefing.batch.tests
        self._files = None if tests is None else {test.partition("::")[0] for test in tests}
        self._noted: list[Attempt] = []
        self._device = DeviceCheck()
        self._fatal_errors: tuple[str, ...] = ()
        self._ruined_by: str | None = None
        self._streak: list[Attempt] = []
        self._users: dict[str, dict[pytest.Item, None]] = defaultdict(dict)
        config.pluginmanager.register(_Innermost(self), "rockskip-runner-innermost")

    def note(self, attempt: Attempt) -> None:
        self._noted.append(attempt)

    def follow_log_events(self, log_folder: str | None) -> None:
        """Judge tests and files exactly as `--rockskip-log` does."""
        known: list[str] = []

        def take(event: dict[str, Any]) -> None:
            if "outcome" in event:
                self.note(Attempt(event["end"], Outcome(event["outcome"]), tuple(event.get("errors", ()))))
            known.extend(f"{event['end']}::{name}" for name in event.get("tests", ()))

        def describe(suite: Suite) -> Suite:
            deselected = set(known).difference(suite.tests) if self._files is None else ()
            return replace(suite, deselected=tuple(sorted(deselected)), log_folder=log_folder)

        self.describe = describe
        self._config.pluginmanager.register(RunEvents(take))

    def excuse_for(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """The report on a file that is not to be imported."""
        file = path_in_root(self._config, collector.path)
        if deadly := self.briefing.deadly_files.get(file):
            return pytest.CollectReport(
                collector.nodeid, "failed", f"Importing it {deadly.outcome.value}.", []
            )
        # pytest would refuse a `file::test` that it does not find.
        if self._files is None or file in self._files or any("::" in str(one) for one in self._config.args):
            return None
        # Skipped rather than empty, or its snapshots would look unused.
        reason = (str(collector.path), 1, "Skipped: not needed in this round")
        return pytest.CollectReport(collector.nodeid, "skipped", reason, [])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        is_in_file = is_test_file(collector) or isinstance(collector, pytest.Class)
        file = path_in_root(self._config, collector.path)
        if is_in_file:
            self._demand_a_healthy_device()
            self.tell(Started(file, self.briefing.import_time_limit, is_import=True))
        yield
        noted, self._noted = self._noted, []
        error = None
        if is_in_file and file in self.briefing.deadly_files:
            noted = [self.briefing.deadly_files[file]]
        elif is_in_file and self._retire:
            error = self._device.error()
            if error is None and not self._device.is_possible:
                error = next(
                    (error for attempt in noted for error in attempt.errors if is_fatal(error)), None
                )
        self.tell(Imported(tuple(noted if error is None else [Attempt(file, Outcome.RUINED, (error,))])))
        if error is not None and self._retire:
            self.tell(Retiring())
            self._retire(collector.session)

    def _demand_a_healthy_device(self) -> None:
        if (error := self._device.error()) is not None:
            cause = f"the GPU fails outside any test or test file ({error.splitlines()[0]}); "
            cause += "look at conftest.py, and at the GPU itself"
            if link := link_of(self._config):
                link.stop_run(cause)
            raise pytest.UsageError(cause)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        if (tests := self.briefing.batch.tests) is not None:
            by_id = {node_id_of(item): item for item in items}
            items[:] = [by_id[test] for test in tests if test in by_id]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, skips = self._config, skips_of(self._config)
        is_overridden = bool(requested_overrides(config.option.rockskip_platform))
        option = config.option
        is_kept = getattr(option, "xmlpath", None) or option.rockskip_report
        if self._files is not None or (getattr(option, "no_summary", False) and not is_kept):
            option.tbstyle = "no"  # Nobody would read a traceback, and it takes longer than a quick test.
        tests = tuple(map(node_id_of, session.items))
        if suite := self.describe(
            Suite(skips.platform, is_overridden, skips.tables, tests, root=config.rootpath)
        ):
            self.tell(suite)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, None]:
        if self._ruined_by is not None:
            yield
            return
        test = node_id_of(item)
        self._noted, self._fatal_errors = [], ()
        self.tell(Started(test, self.briefing.time_limit))
        result = yield
        if result.excinfo:
            return
        attempts = self._noted or [Attempt(test, Outcome.SKIPPED)]
        if ruin := self._ruin(test):
            attempts, self._ruined_by = [ruin], test
        for attempt in attempts:
            self.tell(attempt)
        retried = () if ruin else self._suspect_streak(attempts[-1])
        if (ruin or retried) and nextitem is not None and self._retire:
            self.tell(Retiring(retried))
            self._retire(item.session)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self._ruined_by is not None:
            raise private.skip_at_test(f"{self._ruined_by} ruined the process; with -n1, the rest would run")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        watch = RuinWatch()
        watch.add(report.nodeid, report)
        if watch.ruined_by([]) and not self._fatal_errors:
            self._fatal_errors = tuple(errors_of(report) or [""])

    def _ruin(self, test: str) -> Attempt | None:
        if (error := self._device.error()) is not None:
            return Attempt(test, Outcome.RUINED, (error,))
        if self._fatal_errors and not self._device.is_possible:
            return Attempt(test, Outcome.RUINED, self._fatal_errors, is_proven=False)
        return None

    def _suspect_streak(self, attempt: Attempt) -> tuple[str, ...]:
        """The tests to try in a fresh process. Not the first, which may be the culprit."""
        if self.briefing.patience is None or attempt.outcome is Outcome.SKIPPED:
            return ()
        if not attempt.failed or (self._streak and self._streak[0].kind != attempt.kind):
            self._streak = []
        self._streak += [attempt] if attempt.failed else []
        return (
            tuple(one.test for one in self._streak[1:]) if len(self._streak) >= self.briefing.patience else ()
        )

    # A fixture that tests share ends with whichever test is last, and pytest reports its failure there.
    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> None:
        self._users.pop(request.fixturename or "", None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, None]:
        for name in private.shared_fixtures_of(item) if self.on_shared_failure else ():
            self._users[name][item] = None
        yield

    def set_shared_failure_aside(self, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        if not (self.on_shared_failure and report.failed and call.excinfo):
            return
        parts = private.by_shared_fixture(call.excinfo.value)
        for name, failure in parts:
            if name is not None:
                self.on_shared_failure(failure, list(self._users[name]))
        if any(name is None for name, _ in parts):
            return
        if report.when == "teardown":
            report.outcome, report.longrepr = "passed", None
        else:  # One with parameters ends in the set-up of the test that needs its next value.
            report.outcome = "skipped"
            report.longrepr = (report.location[0], 1, "Skipped: an earlier test's fixture failed to end")


class _Innermost:
    """The runner's hooks that act before any other plugin has judged a report."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        return self._runner.excuse_for(collector) if is_test_file(collector) else None

    @pytest.hookimpl(hookwrapper=True, trylast=True, specname="pytest_make_collect_report")
    def pytest_survive_exit(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """A file that is not meant for this machine may well call `sys.exit`, which would end pytest."""
        result = yield
        if result.excinfo and isinstance(result.excinfo[1], SystemExit) and is_test_file(collector):
            error = describe_exception(result.excinfo[1])
            result.force_result(pytest.CollectReport(collector.nodeid, "failed", error, []))

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        result = yield
        if not result.excinfo:
            self._runner.set_shared_failure_aside(call, result.get_result())


class Timer:
    """Ends a worker that hangs, that is ruined, or whose controller has gone."""

    def __init__(self, link: Link, *, is_shared: bool) -> None:
        """`is_shared`: pytest's `faulthandler_timeout` takes the process's one timer around each test."""
        self._link, self._is_shared = link, is_shared
        self._stderr = os.dup(2)  # Taken while pytest is not capturing it.
        self._deadline: float | None = None
        self._time_limit = 0.0
        self._has_finished = False
        self._clock, self._exit = time.monotonic, os._exit  # A test may replace them.
        link.on_close.append(self._lose_controller)
        if sys.platform != "win32":
            # A group of its own lets the controller end whatever a dead test had started.
            with contextlib.suppress(PermissionError):
                os.setpgid(0, 0)
            # A child that inherits the timer without its thread would wait for that thread for ever.
            os.register_at_fork(
                before=faulthandler.cancel_dump_traceback_later,
                after_in_parent=lambda: self._set_deadline(self._deadline),
                after_in_child=self._let_go_of_controller,
            )

    def tell(self, event: Event | Started) -> None:
        # Setting the timer starts a thread, which takes longer than a quick test. So these share one,
        # unless a wait between two of them could use up the limit.
        if isinstance(event, Started):
            self._time_limit, deadline = event.time_limit, self._clock() + event.time_limit
            if self._deadline is None or self._deadline < deadline:
                self._set_deadline(deadline + _GRACE_SECONDS)
        elif isinstance(event, Imported) or (isinstance(event, Attempt) and self._time_limit < _LONGEST_WAIT):
            self._set_deadline(None)
        self._link.tell(TOPIC, event)

    def retire(self, session: pytest.Session) -> None:
        """xdist replaces only a worker that dies. Fixtures may hold what a death would not free."""
        self._set_deadline(self._clock() + self._time_limit)
        try:
            private.end_fixtures(session)
        finally:
            self._exit(1)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        if self._is_shared:
            self._set_deadline(self._deadline)
        yield

    # pytest cancels the timer after any failure.
    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self) -> None:
        self._set_deadline(self._deadline)

    # Waiting for the device, which comes next, may hang too.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, Any, None]:
        yield
        if self._is_shared:
            self._set_deadline(self._deadline)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, None]:
        outcome = yield
        outcome.force_result(_encodable(outcome.get_result()))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        self._has_finished = True
        self._set_deadline(None)

    def _set_deadline(self, deadline: float | None) -> None:
        self._deadline = deadline
        if deadline is None:
            faulthandler.cancel_dump_traceback_later()
        else:
            # Its thread needs no GIL, so it ends the hangs that a signal handler or a Python thread cannot.
            left = max(deadline - self._clock(), 0.001)
            faulthandler.dump_traceback_later(left, exit=True, file=self._stderr)

    def _lose_controller(self) -> None:
        """It was killed outright, or it is on another machine."""
        if not self._has_finished:
            if sys.platform != "win32" and os.getpgrp() == os.getpid():
                os.killpg(os.getpid(), signal.SIGKILL)
            self._exit(1)

    def _let_go_of_controller(self) -> None:
        """The controller learns of a death when the pipe closes, so a forked child must not hold it."""
        self._deadline = None
        if (pipe := private.pipe_to_controller(self._link.channel)) is not None:
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), pipe)


def _encodable(data: Any) -> Any:
    """xdist ends the whole run over a lone surrogate, as in an error about a file name that is not UTF-8."""
    if type(data) is str:
        return data if data.isascii() else data.encode(errors="backslashreplace").decode()
    if type(data) is dict:
        return {key: _encodable(value) for key, value in data.items()}
    return type(data)(map(_encodable, data)) if type(data) in (list, tuple) else data
