"""Marks a log as cancelled when SIGTERM ends its process, so that the running test is not taken for a crash.

A handler in Python would never run in a process that is stuck in C, which then would not end either.
faulthandler's runs at once and then lets the signal kill, but all that it can write is a stack, whose paths
must not get into a log. So it writes to a small second process, which appends the mark instead.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import os
import signal
import socket
import subprocess
import sys

from pytest_rockskip.runs.log import CANCELLED, encoded

# It forks, so that a test which looks for its own child processes finds none.
_WATCHER = f"""
import os, signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if not os.fork() and os.read(0, 1):
    os.write(1, {encoded(CANCELLED)!r})
"""


class CancellationMark:
    """Does nothing on Windows, which has no signal that a process could notice."""

    def __init__(self, log: int) -> None:
        """`log` is a file descriptor that is open for appending."""
        self._socket: socket.socket | None = None
        if sys.platform == "win32":
            return
        ours, theirs = socket.socketpair()
        # The stack's many small writes fill this, so the process ends only after the watcher has.
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
        ours.setblocking(True)
        with theirs, contextlib.suppress(OSError):
            command = [sys.executable, "-I", "-S", "-c", _WATCHER]
            subprocess.run(
                command,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                check=False,
            )
        self._socket = ours
        # Unlike `signal.getsignal`, it also sees the handlers of C libraries.
        self._handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
        self._handler: int | None = None
        # A test that terminates a child of its own has not cancelled the run.
        os.register_at_fork(after_in_child=self.close)
        self.renew()

    def renew(self) -> None:
        """Get in front of SIGTERM's handler again. A test that sets one of its own has removed ours."""
        if sys.platform != "win32" and self._socket:
            current = self._handler_of(signal.SIGTERM)
            # A C library's handler is left alone, as Python could not put it back.
            if current is None or (current != self._handler and callable(signal.getsignal(signal.SIGTERM))):
                self._withdraw()
                faulthandler.register(signal.SIGTERM, self._socket.fileno(), all_threads=True, chain=True)
                self._handler = self._handler_of(signal.SIGTERM)

    def close(self) -> None:
        if self._socket:
            if self._handler and self._handler == self._handler_of(signal.SIGTERM):
                self._withdraw()
            self._socket.close()
            self._socket = None

    def _withdraw(self) -> None:
        # faulthandler puts back the handler that it once found, which may since have been replaced.
        if sys.platform != "win32":
            faulthandler.unregister(signal.SIGTERM)
            with contextlib.suppress(ValueError):  # Not in the main thread.
                signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
