"""The xdist controller of a supervised run: a worker's death costs the test or the file that it died in."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from pytest_rockskip.hooks import private, workers
from pytest_rockskip.hooks.supervised import REMOTE_VARIABLE
from pytest_rockskip.hooks.supervised.briefing import TOPIC, Briefing, Handout, Leaving, Message, Started
from pytest_rockskip.hooks.supervised.scheduler import Scheduler, Workload
from pytest_rockskip.runs.log import LogLine, line_of
from pytest_rockskip.runs.process import Processes, import_line, seat_line
from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.runs.stack_dump import death_of
from pytest_rockskip.upkeep.process_tree import kill, kill_tree
from pytest_rockskip.upkeep.rounds import Batch, Orders
from pytest_rockskip.upkeep.streaks import patience_after

# The worker's timer starts a moment before its message arrives.
_LATENCY_ALLOWANCE = 0.95
_SECONDS_BETWEEN_LOOKS = 0.2
# A worker has this long to end itself, and as long again to die of being killed. Then it is abandoned.
_SECONDS_TO_DIE = 3
# Beyond any limit of a worker's. xdist waits up to 20 seconds for the workers at the end.
_SECONDS_TO_REACT = 30


@dataclass
class _Worker:
    node: Any
    load: Workload
    pid: int | None  # None on another machine, and once it has been ended.
    stack_file: Path | None
    deadline: float | None  # None once it is down.
    running: tuple[Started, float] | None = None  # And since when.
    is_overdue: bool = False


class Controller:
    def __init__(
        self,
        config: pytest.Config,
        orders: Orders,
        time_limit: float,
        processes: Processes,
        add: Callable[[str, LogLine], None],
        folder: Path | None,
    ) -> None:
        """`add` gives a worker's line to the processes. `folder` is the command's, if there is one."""
        self._orders, self._processes, self._add, self._folder = orders, processes, add, folder
        self._time_limit, self._import_time_limit = time_limit, orders.import_time_limit(time_limit)
        self._has_logs = bool(config.option.rockskip_log)
        self._dist: str = config.option.dist
        self._workers: dict[str, _Worker] = {}
        self._workloads: dict[str, Workload] = {}
        # By the identity of the `--tx` specification, which a worker hands down to its replacement.
        self._seats: dict[int, int] = {}
        self._unexplained_deaths: Counter[int] = Counter()
        self._terminated: set[str] = set()
        workers.give(config, TOPIC, self._brief)
        workers.listen(config, TOPIC, self._receive)
        config.add_cleanup(self._end_workers)
        if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
            self._end_workers_on_sigterm(config)
        is_over = threading.Event()
        config.add_cleanup(is_over.set)
        threading.Thread(target=self._watch, args=(is_over,), daemon=True).start()

    @property
    def longest_silence(self) -> float:
        """Seconds without a line in the log, after which the controller itself must have hung."""
        return self._import_time_limit + _SECONDS_TO_REACT

    def _end_workers_on_sigterm(self, config: pytest.Config) -> None:
        """No signal to this process or its group reaches a worker, and one that hangs may notice nothing."""

        def end(number: int, frame: object) -> None:
            if self._has_logs:  # Each worker marks its own as cancelled.
                for pid in filter(None, [worker.pid for worker in self._workers.values()]):
                    with contextlib.suppress(OSError):
                        os.kill(pid, number)
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            self._end_workers()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        def restore() -> None:
            signal.signal(signal.SIGTERM, before)

        before = signal.getsignal(signal.SIGTERM)
        if before == signal.SIG_DFL or self._orders.command_pid is not None:
            signal.signal(signal.SIGTERM, end)
            config.add_cleanup(restore)

    def _watch(self, is_over: threading.Event) -> None:
        """Keeps the time limits from outside, as a worker that is stuck in a driver cannot end itself."""
        while not is_over.wait(_SECONDS_BETWEEN_LOOKS):
            # Windows goes on naming a parent that has died.
            if sys.platform != "win32" and self._orders.command_pid not in (None, os.getppid()):
                os.kill(os.getpid(), signal.SIGTERM)
            for worker in list(self._workers.values()):
                if (deadline := worker.deadline) is None or time.monotonic() < deadline + _SECONDS_TO_DIE:
                    continue
                if worker.is_overdue:
                    private.abandon_worker(worker.node)
                else:
                    worker.is_overdue, worker.deadline = True, time.monotonic()
                    _end(worker)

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
        self._add(name, seat_line(seat))
        load = self._workloads[name] = Workload(self._processes.by_name[name])
        stack_file = (
            self._folder / f"stacks-{len(self._workers)}"
            if self._folder and node.gateway.spec.popen
            else None
        )
        deadline = time.monotonic() + self._import_time_limit
        self._workers[name] = _Worker(node, load, private.worker_pid(node), stack_file, deadline)
        batch = orders.batches[seat] if orders.batches else Batch()
        # A single worker runs a batch in the order that it was given.
        is_alone = len(self._seats if orders.batches is None else orders.batches) == 1
        return Briefing(
            batch,
            self._time_limit,
            self._import_time_limit,
            {**orders.deadly_files.get(seat, {}), **self._processes.deadly_files.get(seat, {})},
            patience_after(list(self._processes.by_name.values())) if batch.retries_streaks else None,
            "load" if is_alone and not batch.is_whole else self._dist,
            str(stack_file) if stack_file else None,
        )

    def _receive(self, name: str, message: Message) -> None:
        worker, now = self._workers[name], time.monotonic()
        if worker.is_overdue or worker.deadline is None:
            return
        if isinstance(message, Started):
            worker.running, worker.deadline = (message, now), now + message.time_limit
        elif isinstance(message, Leaving):
            worker.deadline = now
        elif isinstance(message, Handout):
            worker.load.take(message)
        else:
            if "end" in message or "imported" in message:
                worker.running = None
            if worker.running is None:
                worker.deadline = now + self._import_time_limit
            self._add(name, message)

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config) -> Scheduler:
        return Scheduler(config, self._session, self._workloads)

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self._workloads[workers.worker_id(node)].is_starting = False

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        name = workers.worker_id(node)
        worker = self._workers[name]
        process, worker.load.is_starting, worker.deadline = worker.load.process, False, None
        if error is None or error == "keyboard-interrupt":
            return
        _end(worker)
        if worker.running or process.retried is not None or process.results:
            self._unexplained_deaths[process.seat] = 0
        if worker.running:
            self._blame(name, worker, *worker.running)
        elif process.retried is None:
            # Its replacement would die in the same way, for ever.
            self._unexplained_deaths[process.seat] += 1
            advice = "outside any test or test file; look at conftest.py and the plugins"
            if worker.is_overdue and not process.results:
                raise pytest.UsageError(
                    f"a worker hung for {self._import_time_limit:.0f} s {advice}, or raise the time limit"
                )
            if self._unexplained_deaths[process.seat] > 1:
                raise pytest.UsageError(f"the workers keep dying {advice} ({error})")

    def _blame(self, name: str, worker: _Worker, started: Started, since: float) -> None:
        duration, status = time.monotonic() - since, private.worker_status(worker.node)
        # SIGTERM comes from outside, as when a job is cancelled, unless it comes again in the same test.
        worker.load.is_test_to_blame = status != -signal.SIGTERM or started.name in self._terminated
        if not worker.load.is_test_to_blame:
            self._terminated.add(started.name)
            return
        dump = ""
        with contextlib.suppress(OSError):
            dump = worker.stack_file.read_text(errors="replace") if worker.stack_file else ""
        timed_out = worker.is_overdue or duration >= started.time_limit * _LATENCY_ALLOWANCE
        death = death_of(started.name, Outcome.TIMED_OUT if timed_out else Outcome.CRASHED, duration, dump)
        self._add(name, import_line([death]) if started.is_import else line_of(death))

    @pytest.hookimpl(tryfirst=True)
    def pytest_keyboard_interrupt(self) -> None:
        self._end_workers()

    def _end_workers(self) -> None:
        for worker in list(self._workers.values()):
            _end(worker)


def _end(worker: _Worker) -> None:
    pid, worker.pid = worker.pid, None
    # One that is starting may have no group of its own yet.
    if pid is not None and not kill_tree(pid) and worker.load.is_starting:
        kill(pid)
