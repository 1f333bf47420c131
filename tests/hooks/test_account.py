import pytest

IMPORTS = "from pytest_rockskip.hooks.account import *\nfrom pytest_rockskip.messages import RockskipError\n"


def test_closing_steps_run_by_turn_and_see_what_failed_before_them(pytester):
    pytester.makeconftest(
        IMPORTS
        + """
def refuse(session): raise RockskipError("the disk is full")

def pytest_configure(config):
    at_end(config, Turn.REPORT, lambda _: [Notice("report", f"{len(notices(config))} notices")])
    at_end(config, Turn.PRUNE, lambda session: [Notice("prune", f"green: {is_green(session)}")])
    at_end(config, Turn.WRITE, refuse)
"""
    )
    pytester.makepyfile("def test_a(): ...")
    result = pytester.runpytest()
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(
        ["error: the disk is full", "*- prune -*", "green: False", "*- report -*", "2 notices"]
    )


@pytest.mark.parametrize(
    ("fails", "status"), [(False, pytest.ExitCode.OK), (True, pytest.ExitCode.TESTS_FAILED)]
)
def test_a_run_that_may_be_empty_still_fails_for_a_notice(pytester, fails, status):
    pytester.makeconftest(
        f"{IMPORTS}def pytest_configure(config):\n"
        f"    allow_no_tests(config); notify(config, Notice('', 'x', {fails}))"
    )
    assert pytester.runpytest().ret == status


def test_a_workers_notice_counts_once_and_survives_its_crash_in_a_run_without_options(pytester):
    pytest.importorskip("xdist")
    pytester.makepyfile(
        IMPORTS
        + """
import os
def test_a(pytestconfig):
    for _ in range(2): notify(pytestconfig, Notice("topic", "last words"))
    os._exit(1)
"""
    )
    result = pytester.runpytest_subprocess("-n1", "--max-worker-restart=0", timeout=300)
    assert result.outlines.count("last words") == 1
