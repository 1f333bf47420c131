"""Ending a process together with those that it started, which would otherwise keep the GPU."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys

_SECONDS_FOR_TASKKILL = 30


def kill_tree(pid: int) -> bool:
    """Except on Windows, the process has to lead a group. Returns whether there was one."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "win32":
            command = ["taskkill", "/F", "/T", "/PID", str(pid)]
            done = subprocess.run(command, capture_output=True, timeout=_SECONDS_FOR_TASKKILL, check=False)
            return done.returncode == 0
        os.killpg(pid, signal.SIGKILL)
        return True
    return False


def kill(pid: int) -> None:
    """On Windows any signal is TerminateProcess, which unlike `os._exit` waits for no driver's DLL."""
    with contextlib.suppress(OSError):
        os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
