"""How far a round has got, on standard error."""

from __future__ import annotations

import contextlib
import os
import sys
import time

from pytest_rockskip.messages import counted, printable
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.process import Processes
from pytest_rockskip.runs.result import DEADLY, Result


class Progress:
    """One line that a terminal rewrites, and that a log gets at growing intervals."""

    def __init__(self, title: str, deaths: dict[str, None]) -> None:
        """`deaths` are the lines about crashes and the like, each of which is shown in one round only."""
        self._title = printable(title)
        self._done: set[tuple[object, str]] = set()
        self._failed: set[tuple[object, str]] = set()
        self._deaths, self._deaths_shown = deaths, len(deaths)
        self._start: tuple[float, int] | None = None
        self._next_line, self._interval = 0.0, 2.0
        self._width = 0

    def add(self, platform: Platform | None, result: Result) -> None:
        if "::" in result.test:
            self._done.add((platform, result.test))
            (self._failed.add if result.failed else self._failed.discard)((platform, result.test))
        if result.outcome in DEADLY:
            what = result.outcome.value if result.is_proven else "reported a fatal GPU error"
            where = f": {result.errors[0].text}" if result.stack and result.errors else ""
            self._deaths[printable(f"  {result.test} {what}{where}")] = None

    def show(self, processes: Processes, *, is_last: bool = False) -> None:
        for death in list(self._deaths)[self._deaths_shown :]:
            self._write(death, stays=True)
        self._deaths_shown = len(self._deaths)

        now, done = time.monotonic(), len(self._done)
        total = sum(len(suite.tests) for suite in processes.suites.values())
        line = f"{self._title}: {done:,} of {counted(total, 'test')}, {len(self._failed):,} failed"
        # The clock starts with the tests, as collecting says nothing of their pace.
        if self._start is None and processes.suites:
            self._start = now, done
            self._next_line = now + 1  # A short round gets only its last line.
        if is_last:
            if processes.suites:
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
