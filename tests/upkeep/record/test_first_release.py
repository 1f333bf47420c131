"""A run log, a JUnit file and a UTF-16 table as the first release wrote them. They are never written again.

Only the JUnit file's host name was changed.
"""

import shutil
from pathlib import Path

import pytest

from tests.command import rockskip
from tests.upkeep.record.results import GFX942, action, junit, rules

FILES = Path(__file__).with_name("first_release")


@pytest.fixture
def run(pytester):
    shutil.copy(FILES / "suite.py", "test_suite.py")
    return lambda: pytester.runpytest(f"--rockskip-platform={GFX942}", "--rockskip-strict")


def test_its_table_still_accepts_every_failure(run):
    shutil.copy(FILES / "rockskip.toml", ".")
    run().assert_outcomes(passed=1, xfailed=7, xpassed=1)
    assert "already cover" in rockskip("record", FILES / "run.jsonl", FILES / "junit.xml").out


@pytest.mark.parametrize("name", ["run.jsonl", "junit.xml"])
def test_its_results_give_rules_that_accept_every_failure(run, name):
    assert rockskip("record", FILES / name, "--write").status == 0
    run().assert_outcomes(passed=1, xfailed=7, xpassed=1)
    assert all(rule.error for rule in rules())


def test_an_edit_keeps_its_tables_encoding_and_line_endings():
    shutil.copy(FILES / "rockskip.toml", ".")
    rockskip("record", junit("a.xml", GFX942, ("test_b.py::test_b", "OSError: disk full")), "--write")
    before, after = (
        path.read_bytes().decode("utf-16") for path in (FILES / "rockskip.toml", Path("rockskip.toml"))
    )
    assert after.startswith(before) and after.count("\r\n") == after.count("\n")
    assert action("test_b.py::test_b", GFX942) == "xfail"
