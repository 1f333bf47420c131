"""Bringing the checks' results to the process that prints the reports.

Only that process writes. So xdist workers never race, workers on other machines need no shared disk, and
a crash costs only the running test. Every xdist controller loads this module, so it imports little.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pytest

from pytest_rockskip.hooks import account, workers
from pytest_rockskip.hooks.late_failures import add_to_failure, as_raised, drop_empty_trace_lines, make_failed
from pytest_rockskip.messages import RockskipError

if TYPE_CHECKING:
    from pytest_rockskip.graphs.snapshot import Origin
    from pytest_rockskip.graphs.store.results import CheckResult

    # One check's results, by origin and, under `--dist=each`, by worker.
    Results = dict[tuple[Origin | None, str], CheckResult]

TOPIC = "graph snapshots"

_NOTHING_COMPILED = (
    "--rockskip-capture: nothing compiled in any test that passed. "
    "Is torch.compile called, and is Dynamo enabled?"
)
_FROM_FORK = "rockskip_graphs"  # An attribute of a report.
_INBOX = pytest.StashKey["Inbox"]()
_OUTBOX = pytest.StashKey["_Outbox"]()


def prepare_to_send(config: pytest.Config) -> None:
    """For a caller that sends while a report is made: pytest has chosen that report's hooks by then."""
    if not config.pluginmanager.has_plugin(__name__):
        config.pluginmanager.register(_Sender(), __name__)


def send(item: pytest.Item, result: CheckResult) -> None:
    """Queue a result, to leave with the test's next report."""
    _outbox_of(item).results.append(result)


def send_if_test_passes(item: pytest.Item, result: CheckResult) -> None:
    _outbox_of(item).held.append(result)


def postpone(item: pytest.Item, failure: BaseException) -> None:
    """Let the test go on, and fail it when it ends."""
    _outbox_of(item).failures.append(failure)


def results_of(config: pytest.Config) -> tuple[CheckResult, ...]:
    """On the controller, once the closing turn that writes is over: every check's result, in order."""
    found = inbox_of(config).checks.values()
    every = (result for results in found for result in results.values())
    return tuple(sorted(every, key=lambda result: (result.nodeid, result.name or "", str(result.origin))))


def inbox_of(config: pytest.Config) -> Inbox:
    """The controller's. Under xdist it has to be opened before the tests start."""
    if _INBOX not in config.stash:
        config.stash[_INBOX] = Inbox(config)
        config.pluginmanager.register(config.stash[_INBOX])
    return config.stash[_INBOX]


@dataclass(frozen=True)
class _Parcel:
    """What goes with one report."""

    nodeid: str
    when: str | None
    results: list[CheckResult]
    withdrawn: list[CheckResult]


class Inbox:
    def __init__(self, config: pytest.Config) -> None:
        self.checks: dict[object, Results] = {}
        self.withdrawn: list[CheckResult] = []  # They do not count, but syrupy has counted them.
        # Gets each result with all of its check's so far. Its `RockskipError` fails the test.
        self.on_result: Callable[[CheckResult, Results], None] | None = None
        self.every_worker_runs_all = getattr(config.option, "dist", None) == "each"
        self.expects_compiles = False  # under --rockskip-capture
        self._has_passes = False
        self._config = config
        self._parcels: list[tuple[str, _Parcel]] = []
        workers.listen(config, TOPIC, self.put)
        account.at_end(config, account.Turn.JUDGE, self._summary)

    def put(self, worker: str, parcel: _Parcel) -> None:
        self._parcels.append((worker, parcel))

    # A wrapper, to come before all who count or print the report.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, Any, None]:
        self._has_passes |= report.when == "call" and report.passed
        if packed := vars(report).pop(_FROM_FORK, None):
            self.put(getattr(report, "worker_id", ""), pickle.loads(bytes.fromhex(packed)))
        if self._parcels and (problems := self._open_parcels_of(report)):
            if report.passed:
                report.outcome, report.longrepr = "failed", "\n".join(problems)
            else:
                for problem in problems:
                    account.notify(self._config, account.Notice(TOPIC, f"error: {problem}", fails=True))
        yield

    def _open_parcels_of(self, report: pytest.TestReport) -> list[str]:
        problems = []
        sender = getattr(report, "worker_id", "")
        # Another thread may append meanwhile.
        for entry in self._parcels[:]:
            worker, parcel = entry
            # A plugin that retries tests may never log a teardown.
            is_due = parcel.when == report.when or report.when == "teardown"
            if (worker, parcel.nodeid) == (sender, report.nodeid) and is_due:
                self._parcels.remove(entry)
                self.withdrawn += parcel.withdrawn
                for result in parcel.results:
                    try:
                        self._enter(result, worker if self.every_worker_runs_all else "")
                    except RockskipError as error:
                        problems.append(str(error))
        return problems

    def _enter(self, result: CheckResult, worker: str) -> None:
        results = self.checks.setdefault(result.check or (result.nodeid, result.name), {})
        key = result.origin, worker
        if result.check:
            self.checks.get((result.nodeid, result.name), {}).pop((None, worker), None)
        # A retry replaces the earlier attempt, but matching what that recorded is no news.
        if result.status == "passed" and key in results and results[key].status in ("updated", "upgraded"):
            return
        results[key] = result
        if self.on_result and result.check:
            self.on_result(result, results)

    def _summary(self, _: pytest.Session) -> list[account.Notice]:
        results, notices = results_of(self._config), []
        if self.expects_compiles and self._has_passes and all(one.whole_test == () for one in results):
            notices.append(account.Notice(TOPIC, _NOTHING_COMPILED))
        if results or self.withdrawn:
            from pytest_rockskip.hooks.snapshots.end_of_run import close_run

            notices += close_run(self._config, TOPIC, results, self.withdrawn)
        return notices


@dataclass
class _Outbox:
    results: list[CheckResult] = field(default_factory=list)
    held: list[CheckResult] = field(default_factory=list)
    failures: list[BaseException] = field(default_factory=list)


def _outbox_of(item: pytest.Item) -> _Outbox:
    prepare_to_send(item.config)
    return item.stash.setdefault(_OUTBOX, _Outbox())


class _Sender:
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        raised = None
        if _OUTBOX in item.stash and item.stash[_OUTBOX].failures and not call.excinfo:
            # So that rules, the log and other plugins see it as the test's own failure.
            raised = call.excinfo = as_raised(item.stash[_OUTBOX].failures[0])
        outcome = yield
        if _OUTBOX not in item.stash or outcome.excinfo:
            return
        report, outbox = outcome.get_result(), item.stash[_OUTBOX]
        del item.stash[_OUTBOX]
        is_reported = raised is not None and call.excinfo is raised and report.failed
        _fail_with(item, report, outbox.failures[is_reported:])
        if report.failed:
            drop_empty_trace_lines(report)

        parcel = _Parcel(report.nodeid, report.when, [], [])
        # The test may have called `pytest.xfail`, or taken the marker, after its check.
        is_xfail = hasattr(report, "wasxfail")
        for result in outbox.results:
            was_caught = result.check is None and not report.failed
            is_withdrawn = was_caught or (is_xfail and result.status != "passed")
            (parcel.withdrawn if is_withdrawn else parcel.results).append(result)
        if is_xfail or not report.passed:
            parcel.withdrawn.extend(outbox.held)
        elif report.when == "teardown":
            parcel.results.extend(outbox.held)
        elif outbox.held:
            item.stash[_OUTBOX] = _Outbox(held=outbox.held)

        if not (parcel.results or parcel.withdrawn):
            return
        if item.config.getoption("forked", False) or item.get_closest_marker("forked"):
            # Nothing but its reports leaves pytest-forked's child.
            setattr(report, _FROM_FORK, pickle.dumps(parcel).hex())
        elif link := workers.link_of(item.config):
            link.tell(TOPIC, parcel)
        else:
            inbox_of(item.config).put("", parcel)


def _fail_with(item: pytest.Item, report: pytest.TestReport, failures: list[BaseException]) -> None:
    if failures and not report.failed:
        make_failed(item, report, failures.pop(0))
    for failure in failures:
        add_to_failure(report, "graph snapshot", failure)
