"""Logs of version 2 and a JUnit file as the third release wrote them. They are never written again.

The platform was simulated. Only a folder's name in the JUnit file was changed.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.command import rockskip
from tests.upkeep.record.results import GFX942, action, rules

FILES = Path(__file__).with_name("third_release")
FAILURES = {
    "test_kernel": ("NotImplementedError: no kernel for float16 in the café",),
    "test_mismatch": ("AssertionError: assert 1.002 == 1.0 ± 1.0e-06",),
    "TestUnit::test_subtests": ("AssertionError: 'f16' != 'f32'",),
}


@pytest.fixture(autouse=True)
def project(empty_folder):
    shutil.copy(FILES / "suite.py", "test_suite.py")
    shutil.copy(FILES / "rockskip.toml", "rockskip.toml")


def rule_of(test):
    (rule,) = (one for one in rules() if f"/test_suite.py::{test}" in map(str, one.patterns))
    return rule


@pytest.mark.parametrize("name", ["crash.jsonl", "triaged.jsonl", "junit.xml"])
def test_its_results_give_the_rules_that_they_gave_then(name):
    rockskip("record", FILES / name, "--write")
    assert {test: rule_of(test).error for test in FAILURES} == FAILURES
    subtests = rule_of("TestUnit::test_subtests")
    assert (subtests.at, subtests.subtests) == (('self.assertEqual(dtype, "f32")',), ("dtype='f16'",))
    assert action("test_suite.py::test_crashes", GFX942) == (None if name == "junit.xml" else "skip")
    assert action("test_suite.py::test_passes", GFX942) is None


def test_its_audit_lifts_one_test_and_tightens_the_rule():
    assert rockskip("audit", f"--from={FILES / 'audited.jsonl'}", "--write").status == 0
    assert action("test_suite.py::test_fixed", GFX942) is None
    assert action("test_suite.py::test_still_fails", GFX942) == "xfail"
    assert rule_of("test_still_fails").error == ("NotImplementedError: Could not run 'aten::fft_c2c'",)


def test_its_log_says_what_ran_nowhere_and_why():
    never_run = json.loads(rockskip("status", FILES / "crash.jsonl", "--format=json").out)["never_run"]
    reasons = {one["test"].partition("::")[2]: str(*one["why"].values()) for one in never_run}
    assert sorted(reasons) == ["test_fixed", "test_skipped_by_the_source", "test_still_fails"]
    assert "to be written" in reasons["test_skipped_by_the_source"]
    assert "Kernels that are missing" in reasons["test_fixed"]
