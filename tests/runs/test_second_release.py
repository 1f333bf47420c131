"""Logs and a JUnit file as the second release wrote them. They are never written again.

Only two folders' names in the JUnit file were changed.
A `test_broken.py` beside the suite could not be imported.
"""

import shutil
from pathlib import Path

import pytest

from tests.command import rockskip
from tests.upkeep.record.results import GFX942, action

FILES = Path(__file__).with_name("second_release")
ACTIONS = {
    **dict.fromkeys(["test_passes", "test_skipped", "test_xfailed", "test_victim", "test_after_the_crash"]),
    **dict.fromkeys(["test_kernel[float16]", "test_kernel[a::b]", "TestUnit::test_subtests"], "xfail"),
    **dict.fromkeys(["test_hangs", "test_ruins", "test_crashes"], "skip"),
    "test_teardown": "flaky",
}


@pytest.mark.parametrize("name", ["crash.jsonl", "xdist", "triaged.jsonl", "junit.xml"])
def test_its_results_give_the_rules_that_they_gave_then(name):
    shutil.copy(FILES / "suite.py", "test_suite.py")
    result = rockskip("record", FILES / name, "--write")
    assert {test: action(f"test_suite.py::{test}", GFX942) for test in ACTIONS} == ACTIONS
    assert action("test_broken.py::test_any", GFX942) == "skip"
    assert ("had ruined the process" in result.err) == (name != "triaged.jsonl")
    assert "café" in Path("rockskip.toml").read_text(encoding="utf-8")
