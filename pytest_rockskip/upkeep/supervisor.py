"""Starting pytest for each round of `audit` and `triage`, following it, and leaving no process behind."""

from __future__ import annotations

import contextlib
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

from pytest_rockskip.messages import RockskipError, counted, printable
from pytest_rockskip.upkeep.inquiry import Plan, Round
from pytest_rockskip.upkeep.journal import (
    DEADLY,
    FOLDER_VARIABLE,
    JOURNAL_FILE,
    ORDERS_FILE,
    Attempt,
    Event,
    Imported,
    Journal,
    Orders,
    Seated,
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
        self.first = Journal()
        self.on_progress: Callable[[], None] = lambda: None
        self._arguments = arguments
        self._deaths: dict[str, None] = {}
        self._orders = replace(orders, command_pid=os.getpid())

    def run_suite(self, *, shows_pytest: bool = False) -> None:
        """The first round, which fills `first`."""
        self._run(
            self._orders,
            self.first,
            [],
            None if shows_pytest else _Progress("Running the suite", self._deaths),
        )

    def follow(self, plans: Iterable[Plan[None]]) -> None:
        """One plan for each platform. Their rounds run side by side."""
        while due := {plan: one for plan in plans if (one := next(plan, None))}:
            plans, rounds = list(due), list(due.values())
            orders = replace(self._orders, batches={seat: one.batch for one in rounds for seat in one.seats})
            progress = _Progress("; ".join(dict.fromkeys(one.title for one in rounds)), self._deaths)
            self._run(orders, Journal(), rounds, progress)

    def _run(self, orders: Orders, journal: Journal, rounds: list[Round], progress: _Progress | None) -> None:
        def read_news(file: BinaryIO) -> None:
            for worker, event in _events(file):
                journal.add(worker, event)
                for one in rounds:
                    if isinstance(event, Seated) and event.seat in one.seats:
                        one.histories.append(journal.histories[worker])
                if progress:
                    progress.add(worker, event)

        with tempfile.TemporaryDirectory(prefix="rockskip-") as name:
            folder = Path(name)
            (folder / ORDERS_FILE).write_bytes(pickle.dumps(orders))
            with (folder / JOURNAL_FILE).open("w+b") as file, (folder / "output").open("w+b") as output:

                def look() -> None:
                    read_news(file)
                    if progress:
                        progress.show(journal)
                    self.on_progress()

                # Standard output is kept for the results.
                target = output.fileno() if progress else _STANDARD_ERROR
                try:
                    status = _call(self._pytest_arguments(progress is None), name, target, look)
                finally:
                    read_news(file)
                    if progress:
                        progress.show(journal, is_last=True)
                if status not in _RAN_TO_ITS_END or not journal.suites:
                    lines = (folder / "output").read_bytes().decode(errors="replace").strip().splitlines()
                    cause = f"pytest did not finish (exit status {status}); nothing was changed"
                    raise RockskipError("\n".join([cause, *lines[-_LAST_LINES:]]))
        known = self._orders.deadly_files
        deadly = {seat: {**known.get(seat, {}), **files} for seat, files in journal.deadly_files.items()}
        self._orders = replace(self._orders, deadly_files={**known, **deadly})

    def _pytest_arguments(self, is_shown: bool) -> list[str]:
        # The user's arguments come last, to override these; and these override the project's `addopts`.
        arguments = ["-p", "pytest_rockskip.hooks.supervised.command_plugin", "--maxfail=0"]
        if os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
            # By its module, since `-p rockskip` would turn on the bundled table.
            arguments += ["-p", "pytest_rockskip.plugin", "-p", "xdist.plugin"]
        names_workers = any(argument.partition("=")[0] == "--tx" for argument in self._arguments)
        arguments += ["--dist=load"] if names_workers else ["-n1"]
        arguments += ["-v"] if is_shown else ["-q", "--no-summary"]
        return [*arguments, *self._arguments]


def _events(file: BinaryIO) -> Iterator[tuple[str, Event]]:
    """Those that have been written whole since the last call."""
    while True:
        start = file.tell()
        try:
            yield pickle.load(file)
        except (EOFError, pickle.UnpicklingError):
            file.seek(start)
            return


def _call(arguments: Sequence[str], folder: str, output: int, look: Callable[[], None]) -> int:
    # In a session of its own, so that no signal ends it before it has ended its workers.
    process = subprocess.Popen(
        [sys.executable, "-c", _PYTEST, *arguments],
        env={**os.environ, FOLDER_VARIABLE: folder},
        stdin=subprocess.DEVNULL,
        stdout=output,
        start_new_session=True,
    )
    try:
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(_SECONDS_BETWEEN_LOOKS)
            look()
    finally:
        try:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
        finally:
            process.kill()
            if sys.platform != "win32":
                # A worker is in this group until it has started up.
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()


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


class _Progress:
    """On standard error: one line that a terminal rewrites, and that a log gets at growing intervals."""

    def __init__(self, title: str, deaths: dict[str, None]) -> None:
        """`deaths` are the lines about crashes and the like, each of which is shown in one round only."""
        self._title = printable(title)
        self._done: set[tuple[object, str]] = set()
        self._unread: list[tuple[str, Attempt]] = []
        self._failed: set[tuple[object, str]] = set()
        self._deaths, self._deaths_shown = deaths, len(deaths)
        self._start: tuple[float, int] | None = None
        self._next_line, self._interval = 0.0, 2.0
        self._width = 0

    def add(self, worker: str, event: Event) -> None:
        if isinstance(event, Attempt):
            self._unread.append((worker, event))
        for attempt in event.failures if isinstance(event, Imported) else [event]:
            if isinstance(attempt, Attempt) and attempt.outcome in DEADLY:
                what = attempt.outcome.value if attempt.is_proven else "reported a fatal GPU error"
                self._deaths[printable(f"  {attempt.test} {what}")] = None

    def show(self, journal: Journal, *, is_last: bool = False) -> None:
        for worker, attempt in self._unread:
            test = journal.histories[worker].platform, attempt.test
            self._done.add(test)
            (self._failed.add if attempt.failed else self._failed.discard)(test)
        self._unread.clear()
        for death in list(self._deaths)[self._deaths_shown :]:
            self._write(death, stays=True)
        self._deaths_shown = len(self._deaths)

        now, done = time.monotonic(), len(self._done)
        total = sum(len(suite.tests) for suite in journal.suites.values())
        line = f"{self._title}: {done:,} of {counted(total, 'test')}, {len(self._failed):,} failed"
        # The clock starts with the tests, as collecting says nothing of their pace.
        if self._start is None and journal.suites:
            self._start = now, done
        if is_last:
            if journal.suites:
                self._write(line, stays=True)
        elif self._start and self._start[1] < done < total:
            left = (now - self._start[0]) / (done - self._start[1]) * (total - done)
            if sys.stderr.isatty() or now >= self._next_line:
                self._write(f"{line}, about {_duration(left)} left", stays=not sys.stderr.isatty())
                self._next_line, self._interval = now + self._interval, min(self._interval * 2, 60)

    def _write(self, line: str, *, stays: bool) -> None:
        if not stays:
            line = line[-(_columns() - 1) :]  # One that wraps cannot be rewritten.
        text = f"\r{line.ljust(self._width)}" if self._width or not stays else line
        self._width = 0 if stays else len(line)
        with contextlib.suppress(OSError):  # The terminal may be gone.
            print(text, end="\n" if stays else "", file=sys.stderr, flush=True)


def _columns() -> int:
    with contextlib.suppress(OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return 80


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
