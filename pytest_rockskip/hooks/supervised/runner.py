"""The process that runs the tests. It logs each test before it runs, so that a crash can be traced to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from typing import Any

import pytest

from pytest_rockskip.hooks import private, run_results
from pytest_rockskip.hooks.collection import classes_of, is_test_file, logged_id, logged_names, path_in_root
from pytest_rockskip.hooks.failures import RuinWatch, stored_errors_of
from pytest_rockskip.hooks.skipping.loaded_rules import skips_of
from pytest_rockskip.hooks.supervised.briefing import Briefing, Handout, Message, Started
from pytest_rockskip.hooks.workers import link_of
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.runs.log import line_of
from pytest_rockskip.runs.process import Suite, fixture_line, import_line, retiring_line, suite_line
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.unwrapping import describe_exception, raised_by
from pytest_rockskip.upkeep.device_errors import DeviceCheck, is_fatal
from pytest_rockskip.upkeep.streaks import Streak

LOG_FOLDER = pytest.StashKey[str | None]()  # What `--rockskip-log` said, before the command took it over.


class Runner:
    """Tells how each test and import went, and whether it has ruined the process."""

    def __init__(
        self,
        config: pytest.Config,
        briefing: Briefing,
        tell: Callable[[Message], None],
        retire: Callable[[pytest.Session], None] | None,
    ) -> None:
        """`retire` ends the process. Without it, there is no other to take over."""
        self.briefing = briefing
        # An audit replaces these. Without a suite, the round counts as cut short.
        self.describe: Callable[[Suite], Suite | None] = lambda suite: suite
        self.amend: Callable[[Result], Result] = lambda result: result
        # Whether a shared fixture's failure is told for each of its users, and fails no test by itself.
        self.sets_shared_failures_aside = not briefing.batch.is_whole
        self._config, self._tell, self._retire = config, tell, retire
        tests = briefing.batch.tests
        self._files = None if tests is None else {test.partition("::")[0] for test in tests}
        self._collected: list[str] = []
        self._results: list[Result] = []
        self._device = DeviceCheck()
        self._fatal_errors: tuple[Raised, ...] = ()
        self._ruined_by: str | None = None
        self._streak = Streak(briefing.patience)
        self._users: dict[str, dict[pytest.Item, None]] = defaultdict(dict)
        config.pluginmanager.register(_Innermost(self), "rockskip-runner-innermost")
        run_results.install(config, self)

    def note(self, note: Mapping[str, object]) -> None:
        """Send plain JSON to the command, which gets it even if the test then crashes."""
        self._tell({"note": note})

    def started(self, name: str) -> None:
        """Does nothing: the hooks below tell of a start, with its time limit."""

    def collected(self, name: str, tests: list[str]) -> None:
        if self._files is None:
            self._collected += (f"{name}::{test}" for test in tests)

    def ended(self, result: Result) -> None:
        # A later round skips most files itself.
        is_skipped_file = result.outcome is Outcome.SKIPPED and "::" not in result.test
        if self._files is None or not is_skipped_file:
            self._results.append(self.amend(result))

    def excuse_for(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """The report on a file that is not to be imported."""
        file = self._file_of(collector)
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

    def _file_of(self, collector: pytest.Collector) -> str:
        return logged_names(self._config, [path_in_root(self._config, collector.path)])[0]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        is_in_file = is_test_file(collector) or isinstance(collector, pytest.Class)
        file = self._file_of(collector)
        if is_in_file:
            self._demand_a_healthy_device()
            self._tell(Started(file, self.briefing.import_time_limit, is_import=True))
        yield
        failures, self._results = self._results, []
        error = None
        if is_in_file and file in self.briefing.deadly_files:
            failures = [self.briefing.deadly_files[file]]
        elif is_in_file and self._retire:
            error = self._device.error()
            if error is None and not self._device.is_possible:
                error = next(
                    filter(is_fatal, (one.text for result in failures for one in result.errors)), None
                )
        self._tell(import_line(failures if error is None else [_ruin_by(file, error)]))
        if error is not None and self._retire:
            self._tell(retiring_line())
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
            by_id = defaultdict(list)
            for item in items:
                by_id[logged_id(item)].append(item)
            items[:] = [item for test in dict.fromkeys(tests) for item in by_id[test]]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config, option, skips = self._config, self._config.option, skips_of(self._config)
        is_kept = getattr(option, "xmlpath", None) or option.rockskip_report
        if self._files is not None or (getattr(option, "no_summary", False) and not is_kept):
            option.tbstyle = "no"  # Nobody would read a traceback, and it takes longer than a quick test.
        tests = tuple(map(logged_id, session.items))
        suite = Suite(
            skips.platform,
            bool(requested_overrides(option.rockskip_platform)),
            tests,
            tuple(sorted(set(self._collected).difference(tests))),
            root=config.rootpath,
            tables=tuple(table.path for table in skips.tables if table.path and not table.bundled),
            has_bundled=any(table.bundled for table in skips.tables),
            log_folder=config.stash.get(LOG_FOLDER, None),
            report=option.rockskip_report,
        )
        if described := self.describe(suite):
            self._tell(suite_line(described))
            groups = (_group_of(item, self.briefing.dist) for item in session.items)
            self._tell(Handout(tuple(zip(tests, groups, strict=True))))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, None]:
        if self._ruined_by is not None:
            yield
            return
        test = logged_id(item)
        self._results, self._fatal_errors = [], ()
        self._tell(Started(test, self.briefing.time_limit))
        outcome = yield
        if outcome.excinfo:
            return
        results = self._results or [Result(test, Outcome.SKIPPED)]
        if ruin := self._ruin(test):
            results, self._ruined_by = [ruin], test
        for result in results:
            self._tell(line_of(result))
        retried = () if ruin else self._streak.add(results[-1])
        if (ruin or retried) and nextitem is not None and self._retire:
            self._tell(retiring_line(retried))
            self._retire(item.session)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        if self._ruined_by is not None:
            raise private.skip_at_test(f"{self._ruined_by} ruined the process; with -n1, the rest would run")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        watch = RuinWatch()
        watch.add(report.nodeid, report)
        if watch.ruined_by([]) and not self._fatal_errors:
            self._fatal_errors = tuple(stored_errors_of(report) or [Raised("")])

    def _ruin(self, test: str) -> Result | None:
        if (error := self._device.error()) is not None:
            return _ruin_by(test, error)
        if self._fatal_errors and not self._device.is_possible:
            return Result(test, Outcome.RUINED, self._fatal_errors, is_proven=False)
        return None

    # A fixture that tests share ends with whichever test is last, and pytest reports its failure there.
    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> None:
        self._users.pop(request.fixturename or "", None)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, None]:
        for name in private.shared_fixtures_of(item) if self.sets_shared_failures_aside else ():
            self._users[name][item] = None
        yield

    def set_shared_failure_aside(self, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        if not (self.sets_shared_failures_aside and report.failed and call.excinfo):
            return
        parts = private.by_shared_fixture(call.excinfo.value)
        for name, failure in parts:
            if name is not None:
                errors = tuple(one.stored() for one in raised_by(failure))
                users = map(logged_id, self._users[name])
                self._tell(fixture_line(Result(test, Outcome.FAILED_IN_TEARDOWN, errors) for test in users))
        if any(name is None for name, _ in parts):
            return
        if report.when == "teardown":
            report.outcome, report.longrepr = "passed", None
        else:  # One with parameters ends in the set-up of the test that needs its next value.
            report.outcome = "skipped"
            report.longrepr = (report.location[0], 1, "Skipped: an earlier test's fixture failed to end")


def _ruin_by(name: str, error: str) -> Result:
    return Result(name, Outcome.RUINED, (Raised(error).stored(),))


def _group_of(item: pytest.Item, dist: str) -> str | None:
    """The tests of one group run in one worker, as xdist's own schedulers have it."""
    if dist == "loadgroup":
        marks = item.iter_markers("xdist_group")
        names = {str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks}
        return "_".join(sorted(names)) if names else None
    if dist in ("loadfile", "loadscope"):
        return "::".join([str(item.path), *(classes_of(item) if dist == "loadscope" else ())])
    return None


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
