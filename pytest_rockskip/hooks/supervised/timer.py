"""A worker's own time limit, which also shows where it hung. The controller's limit is the one that holds."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import sys
import time
from collections.abc import Generator
from typing import Any

import pytest

from pytest_rockskip.hooks import private
from pytest_rockskip.hooks.supervised.briefing import TOPIC, Leaving, Message, Started
from pytest_rockskip.hooks.workers import Link
from pytest_rockskip.upkeep.process_tree import kill, kill_tree

_GRACE_SECONDS = 0.1
_LONGEST_WAIT = 30  # Seconds for which the controller may be busy, as with starting another worker.


class Timer:
    """Ends a worker that hangs, that is ruined, or whose controller has gone."""

    def __init__(self, link: Link, stack_file: str | None, *, is_shared: bool) -> None:
        """`is_shared`: pytest's `faulthandler_timeout` takes the process's one timer around each test."""
        self._link, self._is_shared = link, is_shared
        self._has_stack_file = stack_file is not None
        # Standard error is taken now, while pytest is not capturing it.
        self._stacks = (
            os.open(stack_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND) if stack_file else os.dup(2)
        )
        if stack_file:
            faulthandler.enable(self._stacks)
        self._deadline: float | None = None
        self._time_limit = 0.0
        self._has_finished = False
        # A test may replace them.
        self._clock, self._exit, self._truncate = time.monotonic, os._exit, os.ftruncate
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

    def tell(self, message: Message) -> None:
        # Setting the timer starts a thread, which takes longer than a quick test. So these share one,
        # unless a wait between two of them could use up the limit.
        if isinstance(message, Started):
            if self._has_stack_file:
                # The forked child of an earlier test may have crashed. A test may have closed the file.
                with contextlib.suppress(OSError):
                    self._truncate(self._stacks, 0)
            self._time_limit, deadline = message.time_limit, self._clock() + message.time_limit
            if self._deadline is None or self._deadline < deadline:
                self._set_deadline(deadline + _GRACE_SECONDS)
        elif isinstance(message, dict) and (
            "imported" in message or ("end" in message and self._time_limit < _LONGEST_WAIT)
        ):
            self._set_deadline(None)
        self._link.tell(TOPIC, message)

    def retire(self, session: pytest.Session) -> None:
        """Tear the fixtures down and exit at once, since xdist replaces only a worker that dies."""
        self._set_deadline(self._clock() + self._time_limit)
        try:
            private.end_fixtures(session)
        finally:
            with contextlib.suppress(OSError):
                self._link.tell(TOPIC, Leaving())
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
            faulthandler.dump_traceback_later(left, exit=True, file=self._stacks)

    def _lose_controller(self) -> None:
        """End this worker, which a controller that was killed or is on another machine cannot do."""
        if not self._has_finished:
            kill_tree(os.getpid())
            kill(os.getpid())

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
