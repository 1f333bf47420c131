"""The commands as real processes: signals, the search path and progress."""

import os
import re
import signal
import subprocess
import sys
import time
from functools import partialmethod
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_rockskip.upkeep import process_tree, rounds, supervisor
from tests.command import rockskip, table, write
from tests.supervised import findings, quick_workers  # noqa: F401
from tests.upkeep.record.results import GFX942, action

pytestmark = pytest.mark.usefixtures("quick_workers")


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    try:
        return "zombie" in Path("/proc", pid, "status").read_text()
    except OSError:
        return True


@pytest.mark.skipif(sys.platform != "linux", reason="sends signals, and looks into /proc")
@pytest.mark.parametrize(
    ("command", "name", "status"),
    [
        ("triage", "SIGINT", 130),
        ("triage", "SIGTERM", 143),
        ("triage", "SIGKILL", -9),
        ("audit", "SIGTERM", 143),
    ],
)
def test_no_process_outlives_the_command_and_triage_leaves_a_log(pytester, command, name, status):
    pytester.makepyfile(
        test_x="""
        import os, re, subprocess
        def test_fails(): raise ValueError("unsupported layout")
        def test_holds_the_gil():
            child = subprocess.Popen(["sleep", "600"])
            with open("draft", "w") as file: file.write(f"{os.getppid()} {os.getpid()} {child.pid}")
            os.rename("draft", "pids")
            re.match("(a+)+$", "a" * 80 + "b")
        """
    )
    table(f'tests = ["{"test_x.py" if command == "audit" else "test_other"}"]')
    process = subprocess.Popen(
        [sys.executable, "-m", "pytest_rockskip", command, "--write", f"--platform={GFX942}"],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job ignores it.
    )
    try:
        wait_until(Path("pids").exists)
        if name == "SIGKILL":
            wait_until(
                lambda: any("layout" in log.read_text() for log in Path().glob(".rockskip-triage/*.jsonl"))
            )
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == status
        wait_until(lambda: all(map(has_ended, Path("pids").read_text().split())))
    finally:
        process.terminate()
    if command == "triage":
        assert action("test_x.py::test_fails", GFX942) is None
        assert rockskip("record", ".rockskip-triage", "--write").status == 0
        found = [action(f"test_x.py::{test}", GFX942) for test in ("test_fails", "test_holds_the_gil")]
        assert found == ["xfail", None]


def test_the_current_folder_comes_last_on_the_path(pytester, monkeypatch):
    """pytester puts it on PYTHONPATH, which a user does not."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    write("tomlkit/__init__.py", "raise ImportError('an unbuilt checkout')")
    write("not_installed.py", "")
    write("test/test_x.py", "def test_a():\n    import tomlkit, not_installed")
    table('tests = ["test_a"]')
    assert findings(rockskip("audit", "--repeat=1", f"--platform={GFX942}", "--", "test").out) == {
        "test_a": "fixed"
    }


def test_a_remote_worker_moves_its_folder_to_the_end(monkeypatch):
    from pytest_rockskip.hooks.supervised import command_plugin

    monkeypatch.setenv(command_plugin.REMOTE_VARIABLE, "1")
    monkeypatch.setenv("PYTHONPATH", f"{os.getcwd()}{os.pathsep}own")
    monkeypatch.setattr(sys, "path", [os.getcwd(), "", "installed"])
    command_plugin.pytest_addoption()
    assert (sys.path, os.environ["PYTHONPATH"]) == (["installed", os.getcwd()], "own")


def test_progress_tells_how_long_is_left(pytester):
    pytester.makepyfile(
        test_x="import pytest, time\n@pytest.mark.parametrize('n', range(20))\ndef test_a(n): time.sleep(0.1)"
    )
    result = rockskip("triage", f"--platform={GFX942}")
    assert re.search(r"Running the suite: \d+ of 20 tests, 0 failed, about \d+ s left", result.err)


@pytest.mark.parametrize("where", ["conftest.py", "unit/conftest.py"])
def test_a_conftest_that_hangs_ends_the_command(monkeypatch, capfd, where):
    """pytest itself loads the first, and only a worker the second."""
    monkeypatch.setattr(supervisor, "DEFAULT_TIME_LIMIT", 0 if where == "conftest.py" else 300)
    monkeypatch.setattr(rounds.Orders, "__init__", partialmethod(rounds.Orders.__init__, least_import_time=2))
    write("pytest.ini", "[pytest]\nfaulthandler_timeout = 1")
    write(where, "import time; time.sleep(600)")
    write("unit/test_x.py", "def test_a(): pass")
    result = rockskip("triage", f"--platform={GFX942},torch=")
    assert (result.status, Path("rockskip.toml").exists()) == (2, False)
    assert re.search("hung for 2 s outside any test.*conftest.py", result.err + capfd.readouterr().err)


def test_a_pytest_that_cannot_exit_has_still_given_its_results(pytester, monkeypatch):
    pytester.makeconftest(
        """
        import atexit, os, time
        if "PYTEST_XDIST_WORKER" not in os.environ:
            from pytest_rockskip.hooks.supervised import duties
            duties._SECONDS_TO_EXIT = 0.2
            atexit.register(time.sleep, 600)
        """
    )
    pytester.makepyfile(test_x="def test_a(): pass")
    result = rockskip("triage", f"--platform={GFX942}")
    assert (result.status, "1 passed" in result.out) == (0, True)


def test_on_windows_a_process_is_ended_with_its_children(monkeypatch):
    """Windows is simulated."""
    commands = []
    monkeypatch.setattr(process_tree, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(
        subprocess, "run", lambda words, **_: commands.append(words) or SimpleNamespace(returncode=0)
    )
    assert process_tree.kill_tree(1234)
    assert commands == [["taskkill", "/F", "/T", "/PID", "1234"]]


def test_a_pytest_that_cannot_start_is_an_error_in_its_own_words(pytester, capfd):
    pytester.makeconftest("import no_such_module")
    result = rockskip("triage")
    assert (result.status, "pytest did not finish" in result.err) == (2, True)
    assert "no_such_module" in capfd.readouterr().err


def test_the_user_may_name_the_plugins_with_autoloading_off(pytester, monkeypatch):
    pytester.makepyfile(test_x="def test_a(): pass")
    pytester.makeini("[pytest]\naddopts = -p xdist")
    result = rockskip("triage", "--platform=backend=cpu", "--bundled=off", "--", "-prockskip")
    assert result.status == 0
    assert "1 passed" in result.out
