"""Real pytest processes that a signal ends in the middle of a test."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.command import rockskip, table, write
from tests.upkeep.record.results import GFX942, action

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")

SLEEPS, HOLDS_THE_GIL = "time.sleep(600)", "re.match('(a+)+$', 'a' * 80 + 'b')"
EXITING_HANDLER = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))"


@contextlib.contextmanager
def job(body, *options, on_import=""):
    """Entered once the last test has started."""
    write(
        "test_x.py",
        f"""
        import multiprocessing, os, re, signal, sys, time
        {on_import}
        def test_fails(): raise KeyError("layout")
        def test_handles_the_signal(): signal.signal(signal.SIGTERM, signal.signal(signal.SIGTERM, print))
        def test_terminates_a_child():
            if not (child := os.fork()):
                signal.raise_signal(signal.SIGTERM) if signal.getsignal(15) == 0 else os._exit(0)
            os.waitpid(child, 0)
        def test_running():
            open("started", "w").close()
            {body}
        """,
    )
    command = [sys.executable, "-m", "pytest", "-p", "pytest_rockskip.plugin", "-p", "xdist.plugin", *options]
    command += ["--rockskip-log=logs", f"--rockskip-platform={GFX942}"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    process = subprocess.Popen(command, env=environment, start_new_session=True)
    try:
        wait_until(lambda: Path("started").exists() or process.poll() is not None)
        yield process
    finally:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def log():
    return "".join(path.read_text() for path in Path("logs").iterdir())


def assert_no_test_is_blamed():
    result = rockskip("record", "logs", "--write")
    assert (result.status, "job was cancelled" in result.err, "test_running" in result.err) == (1, True, True)
    assert [action(f"test_x.py::test_{name}", GFX942) for name in ("fails", "running")] == ["xfail", None]
    assert os.getcwd() not in log()


def test_sigterm_ends_a_process_that_is_stuck_in_c_and_blames_no_test():
    with job(HOLDS_THE_GIL) as process:
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert_no_test_is_blamed()


def test_the_suites_own_handler_runs_and_its_exception_is_no_failure():
    with job(SLEEPS, on_import=EXITING_HANDLER) as process:
        process.terminate()
        assert process.wait(60) == 1
    assert_no_test_is_blamed()


@pytest.mark.parametrize(("send", "body"), [(getattr(os, "killpg", None), HOLDS_THE_GIL), (os.kill, SLEEPS)])
def test_a_worker_is_not_blamed_whether_or_not_the_signal_reaches_it(send, body):
    with job(body, "-n1") as process:
        send(process.pid, signal.SIGTERM)
        wait_until(lambda: "cancelled" in log())
    assert_no_test_is_blamed()


def test_a_supervised_worker_marks_its_log_before_it_is_killed():
    table('tests = ["test_running"]')
    with job(HOLDS_THE_GIL, "-n1", "--rockskip-mode=audit") as process:
        process.terminate()
        wait_until(lambda: "cancelled" in log())


def test_sigkill_is_a_crash():
    with job(SLEEPS) as process:
        process.kill()
    assert rockskip("record", "logs", "--write").status == 0
    assert action("test_x.py::test_running", GFX942) == "skip"
