"""An audit under xdist: a worker's death costs the test or the file that it died in, and no more."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import time
from collections import Counter, defaultdict
from typing import Any

import pytest

from pytest_rockskip.upkeep.audit.events import Feed
from pytest_rockskip.upkeep.audit.handover import Request
from pytest_rockskip.upkeep.audit.scheduler import PlatformScheduler
from pytest_rockskip.upkeep.audit.verdicts import Run
from pytest_rockskip.upkeep.record.result import Outcome

WORKER_INPUT = "rockskip_audit"

# The worker's timer starts a moment before its message arrives.
_LATENCY_ALLOWANCE = 0.95


class Controller:
    def __init__(self, request: Request, time_limit: float, feeds: list[Feed]) -> None:
        self._request, self._time_limit, self._feeds = request, time_limit, feeds
        self._feed_of: dict[Any, Feed] = {}
        self._starting: set[Any] = set()
        self._alive: set[Any] = set()
        self._fatal_runs: dict[Any, Run] = {}
        # By the identity of the `--tx` specification, which a worker hands down to its replacement.
        self._deadly_files: dict[int, dict[str, Run]] = defaultdict(dict)
        self._unexplained_deaths: Counter[int] = Counter()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_configure_node(self, node: Any) -> None:
        feed = self._feed_of[node] = Feed()
        self._feeds.append(feed)
        self._starting.add(node)
        self._alive.add(node)
        # Unlike reports and `workeroutput`, a channel also tells of what never came to an end.
        channel = node.gateway.newchannel()
        channel.setcallback(lambda data: feed.receive(pickle.loads(data)))
        orders = self._request, self._time_limit, self._deadly_files[id(node.gateway.spec)]
        node.workerinput[WORKER_INPUT] = channel, pickle.dumps(orders)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> PlatformScheduler:
        def platform_of(node: Any) -> object:
            survey = self._feed_of[node].survey
            return survey and survey.platform

        def report_total(total: int) -> None:
            self._session.testscollected = total

        return PlatformScheduler(config, platform_of, lambda: bool(self._starting), report_total)

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._starting.discard(node)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._starting.discard(node)
        self._alive.discard(node)
        if error is None or error == "keyboard-interrupt":
            return
        _end_process_group(node)
        feed, spec = self._feed_of[node], id(node.gateway.spec)
        if feed.running is None:
            # Its replacement would die in the same way, for ever.
            self._unexplained_deaths[spec] += 1
            if self._unexplained_deaths[spec] > 1:
                raise pytest.UsageError(
                    f"the audit's workers keep dying outside any test or test file ({error}); "
                    "look at conftest.py and the plugins"
                )
            return
        self._unexplained_deaths[spec] = 0
        timed_out = time.monotonic() - feed.running_since >= self._time_limit * _LATENCY_ALLOWANCE
        run = Run(Outcome.TIMED_OUT if timed_out else Outcome.CRASHED, "", feed.running.skip_rules)
        if feed.running.is_import:
            self._deadly_files[spec][feed.running.name] = run
        else:
            self._fatal_runs[node] = run
            feed.runs.append((feed.running.name, run))

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self) -> None:
        # The terminal's signal does not reach a worker in a group of its own.
        for node in self._alive:
            _end_process_group(node)

    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        run = self._fatal_runs.get(getattr(report, "node", None))
        if run is not None and run.expected_by:
            report.outcome = "skipped"
            report.wasxfail = f"{run.outcome.value} - {min(run.expected_by)}"


def _end_process_group(node: Any) -> None:
    """A local worker and its children, which would otherwise keep the GPU."""
    if sys.platform != "win32":
        with contextlib.suppress(AttributeError, OSError):
            os.killpg(node.gateway._io.popen.pid, signal.SIGKILL)
