"""Starting pytest for each round of `audit` and `triage`, following it, and leaving no process behind."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.runs.log import LogLine
from pytest_rockskip.runs.process import Processes
from pytest_rockskip.upkeep.process_tree import kill_tree
from pytest_rockskip.upkeep.progress import Progress
from pytest_rockskip.upkeep.rounds import (
    DEFAULT_TIME_LIMIT,
    FOLDER_VARIABLE,
    LOG_FILE,
    ORDERS_FILE,
    Orders,
    Plan,
    Round,
)

# `python -m pytest` would put the current folder first, where an unbuilt `torch/` hides the installed one.
_PYTEST = (
    "import os, sys; sys.path[:] = [*filter(None, sys.path), os.getcwd()]; sys.argv[0] = 'pytest'; "
    "import pytest; sys.exit(pytest.main())"
)
_STANDARD_ERROR = 2
_RAN_TO_ITS_END = (0, 1, 5)  # All passed, some failed, or there was none.
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_STOP = 5
_LAST_LINES = 20


class Supervisor:
    """Each round is a pytest of its own, with fresh processes, as a CI run is."""

    def __init__(self, arguments: Sequence[str], orders: Orders) -> None:
        self.first = Processes()
        self.on_progress: Callable[[], None] = lambda: None
        self._arguments = arguments
        self._deaths: dict[str, None] = {}
        self._orders = replace(orders, command_pid=os.getpid())
        self._numbers = itertools.count(2)

    def run_suite(self, *, shows_pytest: bool = False) -> None:
        """The first round, which fills `first`."""
        progress = None if shows_pytest else Progress("Running the suite", self._deaths)
        self._run(self._orders, _Follower(self._orders, self.first, [], progress))

    def follow(self, plans: Iterable[Plan[None]]) -> None:
        """One plan for each platform. Their rounds run side by side."""
        while due := {plan: one for plan in plans if (one := next(plan, None))}:
            plans, rounds = list(due), list(due.values())
            orders = replace(self._orders, batches={seat: one.batch for one in rounds for seat in one.seats})
            processes = Processes(
                next(self._numbers), {seat: one.kind for one in rounds for seat in one.seats}
            )
            progress = Progress("; ".join(dict.fromkeys(one.title for one in rounds)), self._deaths)
            self._run(orders, _Follower(orders, processes, rounds, progress))

    def _run(self, orders: Orders, follower: _Follower) -> None:
        # A process that could not be ended may still hold a file.
        with tempfile.TemporaryDirectory(prefix="rockskip-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / ORDERS_FILE).write_bytes(pickle.dumps(orders))
            with (folder / LOG_FILE).open("w+b") as log, (folder / "output").open("w+b") as output:

                def should_wait() -> bool:
                    follower.read(log)
                    is_silent = follower.is_silent_for_too_long
                    self.on_progress()
                    return not is_silent

                # Standard output is kept for the results.
                target = output.fileno() if follower.progress else _STANDARD_ERROR
                try:
                    status = _call(self._pytest_arguments(not follower.progress), name, target, should_wait)
                finally:
                    follower.read(log, is_last=True)
                # A pytest that has run everything and then cannot exit has still given its results.
                status = follower.status if status is None else status
                if status not in _RAN_TO_ITS_END or not follower.processes.suites:
                    lines = (folder / "output").read_bytes().decode(errors="replace").strip().splitlines()
                    cause = f"pytest did not finish (exit status {status}); nothing was changed"
                    cause = follower.hang if status is None else cause
                    raise RockskipError("\n".join([cause, *lines[-_LAST_LINES:]]))
        known, new = self._orders.deadly_files, follower.processes.deadly_files
        deadly = {seat: {**known.get(seat, {}), **files} for seat, files in new.items()}
        self._orders = replace(self._orders, deadly_files={**known, **deadly})

    def _pytest_arguments(self, is_shown: bool) -> list[str]:
        # The user's arguments come last, to override these; and these override the project's `addopts`.
        arguments = ["-p", "pytest_rockskip.hooks.supervised.command_plugin", "--maxfail=0"]
        names_workers = any(argument.partition("=")[0] == "--tx" for argument in self._arguments)
        arguments += [] if names_workers else ["-n1"]
        arguments += ["-v"] if is_shown else ["-q", "--no-summary"]
        arguments += self._arguments
        if os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
            arguments += ["-p", "pytest_rockskip.hooks.supervised.needed_plugins"]
        return arguments


class _Follower:
    """Reads a round's log while pytest writes it."""

    def __init__(
        self, orders: Orders, processes: Processes, rounds: list[Round], progress: Progress | None
    ) -> None:
        self.processes, self.progress = processes, progress
        self.status: int | None = None  # pytest's, once its session has ended.
        self._rounds = rounds
        self._limit = orders.import_time_limit(orders.time_limit or DEFAULT_TIME_LIMIT)
        self._last_news = time.monotonic()
        self._partial = b""

    @property
    def is_silent_for_too_long(self) -> bool:
        return time.monotonic() - self._last_news > self._limit

    @property
    def hang(self) -> str:
        return (
            f"pytest hung for {self._limit:.0f} s outside any test, and was ended; nothing was changed. "
            "Look at conftest.py and the plugins, or raise --timeout"
        )

    def read(self, log: BinaryIO, *, is_last: bool = False) -> None:
        if news := log.read():
            *lines, self._partial = (self._partial + news).split(b"\n")
            for line in lines:
                self._take(json.loads(line))
            self._last_news = time.monotonic()
        if self.progress:
            self.progress.show(self.processes, is_last=is_last)

    def _take(self, line: LogLine) -> None:
        if "process" not in line:  # The controller's own.
            self._limit = line.get("longest_silence", self._limit)
            self.status = line.get("status", self.status)
            return
        results = self.processes.add(line["process"], line)
        process = self.processes.by_name[line["process"]]
        for one in self._rounds if "seat" in line else ():
            one.processes.extend([process] if process.seat in one.seats else [])
        if self.progress:
            for result in results:
                self.progress.add(process.platform, result)


def _call(arguments: Sequence[str], folder: str, output: int, should_wait: Callable[[], bool]) -> int | None:
    """pytest's exit status, or None if it had to be ended."""
    # In a session of its own, so that no signal ends it before it has ended its workers.
    process = subprocess.Popen(
        [sys.executable, "-c", _PYTEST, *arguments],
        env={**os.environ, FOLDER_VARIABLE: folder},
        stdin=subprocess.DEVNULL,
        stdout=output,
        start_new_session=True,
    )
    try:
        while should_wait():
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(_SECONDS_BETWEEN_LOOKS)
        return None
    finally:
        try:
            # On Windows this would end it at once, and its workers could no longer be found.
            if sys.platform != "win32":
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_TO_STOP)
        finally:
            kill_tree(process.pid)  # A worker is in its group until it has started up.
            process.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):  # It may be stuck in a driver.
                process.wait(_SECONDS_TO_STOP)


@contextlib.contextmanager
def ending_on_signals() -> Iterator[None]:
    """A cancelled job and a closed terminal unwind the command as Ctrl-C does."""

    def end(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP")):
                if number and signal.getsignal(number) == signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, end))
        yield
