"""Audits in real xdist workers, which crash and hang."""

import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest

from pytest_rockskip.hooks.supervised import controller
from pytest_rockskip.upkeep.rounds import Orders
from tests.command import rockskip, table
from tests.supervised import FAKE_GPU, findings, quick_workers  # noqa: F401
from tests.upkeep.record.results import GFX942, GFX950, action

AUDIT = ("--rockskip-mode=audit", f"--rockskip-platform={GFX942}")


pytestmark = pytest.mark.usefixtures("quick_workers")


def run_pytest(pytester, *arguments):
    return pytester.runpytest("-p", "pytest_rockskip.plugin", "-p", "xdist.plugin", *arguments)


def test_crashes_and_hangs_cost_one_test_each(pytester):
    """Six deaths, where xdist would give up after four."""
    pytester.makeini("[pytest]\naddopts = -x\nfaulthandler_timeout = 600")
    pytester.makepyfile(
        test_crashing_import="import os; os._exit(1)",
        test_x="""
        import faulthandler, os, re, time, pytest
        @pytest.fixture
        def stuck():
            yield
            time.sleep(600)
        def test_segfault(): faulthandler._sigsegv()
        def test_holds_the_gil(): re.match("(a+)+$", "a" * 80 + "b")
        def test_unforeseen(): os._exit(1)
        def test_hangs_after_failing(stuck): assert False
        def test_unencodable(): raise OSError(chr(0xDC80))
        def test_fixed(): pass
        def test_last(): os._exit(0)
        """,
    )
    deadly = [
        "test_crashing_import.py",
        "test_segfault",
        "test_holds_the_gil",
        "test_unencodable",
        "test_last",
    ]
    table(
        f"tests = {[*deadly, 'test_fixed']}",
        'tests = ["test_unforeseen", "test_hangs_after_failing"]; action = "xfail"; error = "other"',
    )
    result = rockskip("audit", "--write", "--repeat=1", "--timeout=2", f"--platform={GFX942},torch=")
    assert findings(result.out) == {
        **dict.fromkeys(deadly, "still needed"),
        **dict.fromkeys(["test_unforeseen", "test_hangs_after_failing"], "failing differently"),
        "test_fixed": "fixed",
    }
    assert "test_segfault  (1 crashed)" in result.out and "test_holds_the_gil  (1 timed out)" in result.out
    assert (result.status, action("test_x.py::test_fixed", GFX942)) == (1, None)


@pytest.mark.slow
def test_a_hanging_import_costs_its_file(pytester, monkeypatch):
    # A worker has to start within the same limit, also on a busy machine.
    monkeypatch.setattr("pytest_rockskip.cli.audit.Orders", partial(Orders, least_import_time=20))
    pytester.makepyfile(test_hangs="import time; time.sleep(600)", test_x="def test_fixed(): pass")
    table('tests = ["test_hangs.py", "test_fixed"]')
    result = rockskip("audit", "--repeat=1", "--timeout=2", f"--platform={GFX942},torch=")
    assert findings(result.out) == {"test_hangs.py": "still needed", "test_fixed": "fixed"}


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and looks into /proc")
def test_the_child_of_a_dead_test_neither_blocks_the_audit_nor_outlives_it(pytester):
    pytester.makepyfile(
        test_x="""
        import os, pathlib, time
        def test_a():
            if child := os.fork():
                pathlib.Path("child").write_text(str(child))
            else:
                time.sleep(600)
            os._exit(1)
        """
    )
    table('tests = ["test_a"]')
    # pytest-rerunfailures looks into the scheduler after each crash.
    reruns = ["-p", "pytest_rerunfailures", "--reruns=1"] if find_spec("pytest_rerunfailures") else []
    result = run_pytest(pytester, *AUDIT, "-n1", *reruns)
    assert (findings(result.stdout.str()), result.ret) == ({"test_a": "still needed"}, 0)
    status = Path("/proc", Path("child").read_text(), "status")
    assert not status.exists() or "zombie" in status.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_does_not_wait_for_the_workers_timer(pytester):
    """pytest cancels it after a failure, as under pytest-forked."""
    pytester.makepyfile(
        test_x="""
        import faulthandler, os
        def test_a():
            if not (child := os.fork()):
                faulthandler.cancel_dump_traceback_later()
                os._exit(0)
            os.waitpid(child, 0)
        """
    )
    table('tests = ["test_a"]')
    result = run_pytest(pytester, *AUDIT, "-n1", "-o", "faulthandler_timeout=20")
    assert findings(result.stdout.str()) == {"test_a": "fixed"}


@pytest.mark.skipif(sys.platform == "win32", reason="stops a process")
@pytest.mark.parametrize("can_be_killed", [True, False])
def test_a_worker_that_cannot_end_itself_costs_one_test(pytester, monkeypatch, can_be_killed):
    """A stopped process stands in for one that is stuck in a driver."""
    monkeypatch.setattr(controller, "_SECONDS_TO_DIE", 0.5)
    monkeypatch.setattr("xdist.workermanage.NodeManager.EXIT_TIMEOUT", 1)
    if not can_be_killed:
        monkeypatch.setattr(controller, "kill_tree", lambda pid: True)
    pytester.makepyfile(
        test_x="""
        import os, signal
        def test_stuck(): os.kill(os.getpid(), signal.SIGSTOP)
        def test_fine(): pass
        """
    )
    table('tests = ["test_stuck", "test_fine"]')
    result = run_pytest(pytester, *AUDIT, "-n1", "-o", "faulthandler_timeout=1")
    assert findings(result.stdout.str())["test_stuck"] == "still needed"
    assert ("timed out" in result.stdout.str(), result.parseoutcomes()["passed"]) == (True, 1)


def test_a_gpu_that_is_broken_before_any_test_ends_the_audit(pytester):
    broken = FAKE_GPU.replace("is_broken = False", "is_broken = True")
    pytester.makeconftest(broken.replace("the engine has stalled", "illegal memory access"))
    pytester.makepyfile(test_x="def test_a(): pass")
    table('tests = ["test_a"]')
    result = run_pytest(pytester, *AUDIT, "-n1")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*the GPU fails outside any test*illegal memory access*"])


def test_workers_that_die_at_start_up_end_the_audit(pytester):
    pytester.makeconftest("import os\nif 'PYTEST_XDIST_WORKER' in os.environ: os._exit(1)")
    table('tests = ["test_a"]')
    result = run_pytest(pytester, *AUDIT, "-n1")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*keep dying outside any test*"])


def test_each_platform_audits_its_own_rules_once(pytester):
    pytester.makepyfile(
        test_x="""
        import pytest
        def test_both(rockskip_platform): assert rockskip_platform.gpu == "gfx942"
        @pytest.mark.parametrize("n", range(5))
        def test_one(n): pass
        """
    )
    table('tests = ["test_both"]', 'tests = ["test_one"]; when = { gpu = "gfx950" }')
    workers = [f"--tx=popen//env:ROCKSKIP_PLATFORM={platform}" for platform in (GFX942, GFX950, GFX950)]
    result = run_pytest(pytester, "--rockskip-mode=audit", "--dist=load", *workers, "--rockskip-report=a.md")
    result.assert_outcomes(passed=6, xfailed=1)
    _, on_942, on_950 = result.stdout.str().split("\nOn os=linux,backend=rocm,")
    assert on_942.startswith("gpu=gfx942") and findings(on_942) == {"test_both": "fixed"}
    assert findings(on_950) == {"test_both": "still needed", "test_one": "fixed"}
    assert "still needed" in Path("a.md").read_text(encoding="utf-8")
