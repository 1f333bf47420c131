"""The xdist controller of a supervised run: a worker's death costs the test or the file that it died in."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

from pytest_rockskip.hooks import private, workers
from pytest_rockskip.hooks.supervised.command_plugin import REMOTE_VARIABLE
from pytest_rockskip.hooks.supervised.runner import TOPIC, Briefing, Started
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.upkeep.journal import (
    Attempt,
    Batch,
    Event,
    History,
    Imported,
    Journal,
    Orders,
    Seated,
    Suite,
)

# The worker's timer starts a moment before its message arrives.
_LATENCY_ALLOWANCE = 0.95
# So many like failures in a row are tried in a fresh process. Each time that they just fail again it takes
# several times as many, so a suite with thousands of real failures pays for a handful of processes.
_PATIENCE, _PATIENCE_GROWTH = 10, 4
# A worker starts a test only once it knows the next, or knows that there is none.
_FEWEST_IN_HAND, _MOST_IN_HAND = 2, 64
_SECONDS_BETWEEN_LOOKS = 0.2


@dataclass
class _Worker:
    history: History
    pid: int | None  # None on another machine, and once it has been ended.
    is_starting: bool = True
    running: tuple[Started, float] | None = None  # And since when.
    indices: dict[str, int] = field(default_factory=dict)  # Of its tests, as xdist numbers them.
    in_hand: deque[str] = field(default_factory=deque)


class Controller:
    def __init__(
        self,
        config: pytest.Config,
        orders: Orders,
        time_limit: float,
        journal: Journal,
        add: Callable[[str, Event], None],
    ) -> None:
        """`add` puts an event into the journal."""
        self._orders, self._time_limit, self._journal, self._add = orders, time_limit, journal, add
        self._workers: dict[str, _Worker] = {}
        # By the identity of the `--tx` specification, which a worker hands down to its replacement.
        self._seats: dict[int, int] = {}
        self._unexplained_deaths: Counter[int] = Counter()
        workers.give(config, TOPIC, self._brief)
        workers.listen(config, TOPIC, self._receive)
        config.add_cleanup(self._end_workers)
        if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
            self._end_with_command(config)

    def _end_with_command(self, config: pytest.Config) -> None:
        """No signal to this process or its group reaches a worker, and one that hangs may notice nothing."""

        def end(number: int, frame: object) -> None:
            self._end_workers()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        def watch() -> None:
            while not is_over.wait(_SECONDS_BETWEEN_LOOKS):
                if os.getppid() != self._orders.command_pid:
                    os.kill(os.getpid(), signal.SIGTERM)

        before = signal.getsignal(signal.SIGTERM)
        if before == signal.SIG_DFL or self._orders.command_pid is not None:
            signal.signal(signal.SIGTERM, end)
            config.add_cleanup(lambda: _restore(signal.SIGTERM, before))
        if self._orders.command_pid is not None:
            is_over = threading.Event()
            config.add_cleanup(is_over.set)
            threading.Thread(target=watch, daemon=True).start()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._seats = {id(spec): seat for seat, spec in enumerate(specs)}
        if (batches := self._orders.batches) is not None:
            specs[:] = [spec for seat, spec in enumerate(specs) if seat in batches]
        for spec in specs:
            if not spec.popen:
                spec.env[REMOTE_VARIABLE] = "1"

    def _brief(self, node: Any) -> Briefing:
        name, seat, orders = workers.worker_id(node), self._seats[id(node.gateway.spec)], self._orders
        self._add(name, Seated(seat))
        self._workers[name] = _Worker(self._journal.histories[name], private.worker_pid(node))
        batch = orders.batches[seat] if orders.batches else Batch()
        return Briefing(
            batch,
            self._time_limit,
            max(self._time_limit, orders.least_import_time),
            {**orders.deadly_files.get(seat, {}), **self._journal.deadly_files.get(seat, {})},
            _PATIENCE * _PATIENCE_GROWTH ** self._retries_in_vain() if batch.retries_streaks else None,
        )

    def _retries_in_vain(self) -> int:
        """Until a streak is seen to go away, it counts as real."""
        histories = list(self._journal.histories.values())
        streaks = [history.retiring.retried for history in histories if history.retiring]
        if not any(streaks):
            return 0
        passed = {
            one.test for history in histories for one in history.attempts if one.outcome is Outcome.PASSED
        }
        return sum(passed.isdisjoint(streak) for streak in streaks if streak)

    def _receive(self, name: str, event: Event | Started) -> None:
        worker = self._workers[name]
        if isinstance(event, Started):
            worker.running = event, time.monotonic()
            return
        if isinstance(event, Attempt | Imported):
            worker.running = None
        if isinstance(event, Suite):
            worker.indices = {test: index for index, test in enumerate(event.tests)}
            event = event.platform if event.platform in self._journal.suites else event
        if not isinstance(event, Imported) or event.failures:
            self._add(name, event)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> _Scheduler:
        return _Scheduler(config, self._session, self._workers)

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._workers[workers.worker_id(node)].is_starting = False

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        name = workers.worker_id(node)
        worker = self._workers[name]
        worker.is_starting, seat = False, worker.history.seat
        if error is None or error == "keyboard-interrupt":
            return
        _end(worker)
        if worker.running or worker.history.retiring or worker.history.attempts:
            self._unexplained_deaths[seat] = 0
        if worker.running:
            started, since = worker.running
            timed_out = time.monotonic() - since >= started.time_limit * _LATENCY_ALLOWANCE
            death = Attempt(started.name, Outcome.TIMED_OUT if timed_out else Outcome.CRASHED)
            self._add(name, Imported((death,)) if started.is_import else death)
        elif not worker.history.retiring:
            # Its replacement would die in the same way, for ever.
            self._unexplained_deaths[seat] += 1
            if self._unexplained_deaths[seat] > 1:
                raise pytest.UsageError(
                    f"the workers keep dying outside any test or test file ({error}); "
                    "look at conftest.py and the plugins"
                )

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self) -> None:
        self._end_workers()

    def _end_workers(self) -> None:
        for worker in list(self._workers.values()):
            _end(worker)


def _restore(number: int, handler: Any) -> None:
    signal.signal(number, handler)


def _end(worker: _Worker) -> None:
    """A local worker and its children, which would otherwise keep the GPU."""
    pid, worker.pid = worker.pid, None
    if pid is not None and sys.platform != "win32":
        try:
            os.killpg(pid, signal.SIGKILL)
        except OSError:
            if worker.is_starting:  # It has no group of its own yet.
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)


class _Scheduler:
    """Hands each test to one worker of each platform that has it.

    xdist's own schedulers demand that all workers collect the same tests, and run each on any one. This is
    its `Scheduling` protocol, as met in versions 3.3 to 3.9.
    """

    # A worker needs no other's collection to start.
    collection_is_completed = True

    def __init__(self, config: pytest.Config, session: pytest.Session, known: dict[str, _Worker]) -> None:
        self.config = config  # pytest-rerunfailures reads it.
        self._session, self._known = session, known
        self._workers: dict[Any, _Worker] = {}
        self._waiting: dict[Platform | None, deque[str]] = {}
        self._total = 0
        self._last_crashed: tuple[Platform | None, str] = None, ""

    @property
    def nodes(self) -> list[Any]:
        return list(self._workers)

    @property
    def has_pending(self) -> bool:
        return any(worker.in_hand for worker in self._workers.values())

    @property
    def tests_finished(self) -> bool:
        return not self.has_pending and not any(worker.is_starting for worker in self._known.values())

    def add_node(self, node: Any) -> None:
        self._workers[node] = self._known[workers.worker_id(node)]

    def add_node_collection(self, node: Any, collection: Sequence[str], group_names: object = None) -> None:
        worker = self._workers[node]
        if worker.history.platform not in self._waiting:
            self._waiting[worker.history.platform] = deque(worker.indices)
            self._total += len(worker.indices)
        self._session.testscollected = self._total

    def schedule(self) -> None:
        for node, worker in self._workers.items():
            if worker.is_starting or node.shutting_down or len(worker.in_hand) >= _FEWEST_IN_HAND:
                continue
            waiting, new = self._waiting[worker.history.platform], list[str]()
            # Fewer towards the end, so that all workers finish together.
            share = min(max(len(waiting) // (4 * len(self._workers)), _FEWEST_IN_HAND), _MOST_IN_HAND)
            while waiting and len(worker.in_hand) + len(new) < share:
                new += [test] if (test := waiting.popleft()) in worker.indices else []
            worker.in_hand.extend(new)
            # A worker that has just died is removed in a moment, with what it holds.
            with contextlib.suppress(OSError):
                node.send_runtest_some([worker.indices[test] for test in new])
            if len(worker.in_hand) < _FEWEST_IN_HAND:
                node.shutdown()

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        self._workers[node].in_hand.popleft()
        self.schedule()

    def mark_test_pending(self, item: str) -> None:
        """Asked for by pytest-rerunfailures, of the test that has just crashed."""
        platform, test = self._last_crashed
        self._waiting[platform].append(test)

    def remove_node(self, node: Any) -> str | None:
        """Returns the test that the worker died in."""
        worker = self._workers.pop(node)
        worker.indices, history = {}, worker.history
        if not worker.in_hand:
            return None
        was_run = bool(history.attempts) and history.attempts[-1].test == worker.in_hand[0]
        last = worker.in_hand.popleft() if was_run else None
        again = [*(history.retiring.retried if history.retiring else ()), *worker.in_hand]
        self._waiting[history.platform].extendleft(reversed(again))
        if last is None or not worker.running:
            return None
        self._last_crashed = history.platform, last
        return last
