"""An xdist worker that may die: it tells what it is about to do, and ends itself when that hangs."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import signal
import sys
import time
from collections.abc import Generator
from typing import Any

import pytest

from pytest_rockskip.upkeep.audit.events import Event, Started


class Worker:
    def __init__(self, channel: Any, time_limit: float) -> None:
        self._channel, self._time_limit = channel, time_limit
        self._stderr = os.dup(2)  # Taken while pytest is not capturing it.
        self._deadline: float | None = None
        self._clock = time.monotonic  # A test may replace it.
        if sys.platform != "win32":
            # A group of its own lets the controller end whatever a dead test had started.
            with contextlib.suppress(PermissionError):
                os.setpgid(0, 0)
            os.register_at_fork(after_in_child=self._let_go_of_controller)
            channel.setcallback(self._lose_controller, endmarker=None)

    def tell(self, event: Event) -> None:
        self._channel.send(pickle.dumps(event))
        # Other files import in every run, and the first of them may take long to load torch.
        is_timed = isinstance(event, Started) and (bool(event.skip_rules) or not event.is_import)
        self._deadline = self._clock() + self._time_limit if is_timed else None
        self._set_timer()

    # faulthandler has one timer, which pytest sets before a test and cancels after any failure.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        self._set_timer()
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self) -> None:
        self._set_timer()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_report_to_serializable(self) -> Generator[None, Any, None]:
        outcome = yield
        outcome.force_result(_encodable(outcome.get_result()))

    def _set_timer(self) -> None:
        if self._deadline is None:
            faulthandler.cancel_dump_traceback_later()
        else:
            # Its thread needs no GIL, so it ends the hangs that a signal handler or a Python thread cannot.
            left = max(self._deadline - self._clock(), 0.001)
            faulthandler.dump_traceback_later(left, exit=True, file=self._stderr)

    def _lose_controller(self, end: None) -> None:
        """A signal to pytest's process group, as from a cancelled job, has not reached this one."""
        if sys.platform != "win32" and self._deadline is not None and os.getpgrp() == os.getpid():
            os.killpg(os.getpid(), signal.SIGKILL)

    def _let_go_of_controller(self) -> None:
        """The controller learns of a death when the pipe closes, so a forked child must not hold it."""
        with contextlib.suppress(AttributeError, OSError, ValueError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self._channel.gateway._io.outfile.fileno())


def _encodable(data: Any) -> Any:
    """xdist ends the whole run over a lone surrogate, as in an error about a file name that is not UTF-8."""
    if type(data) is str:
        return data.encode(errors="backslashreplace").decode()
    if type(data) is dict:
        return {key: _encodable(value) for key, value in data.items()}
    return type(data)(map(_encodable, data)) if type(data) in (list, tuple) else data
