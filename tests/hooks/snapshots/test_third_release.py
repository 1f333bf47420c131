"""Files that the third release wrote go on passing, and go on catching what they caught."""

import shutil
from pathlib import Path

import pytest

from pytest_rockskip.graphs import formats
from tests.graphs.rendering import needs_a_compiler
from tests.hooks.snapshots.test_second_release import assert_each_change_is_caught, on_the_same_torch

PINNED = Path(__file__).with_name("third_release")
CHECKS = 43
FILES = ("test_model.py", "test_later.py")


@pytest.fixture
def pinned(project):
    shutil.copytree(PINNED / "snapshots", project.snapshots)
    shutil.copy(PINNED.with_name("second_release") / "model_tests.py", project.root / "test_model.py")
    shutil.copy(PINNED / "later_tests.py", project.root / "test_later.py")
    project.write("conftest.py", "")
    return project


def test_they_hold_every_kind_of_fact():
    snapshots = [formats.read(path) for path in PINNED.glob("snapshots/*/*.fx")]
    assert [snapshot.format for snapshot in snapshots] == [3] * CHECKS
    assert {fact.kind for snapshot in snapshots for fact in snapshot.facts} == {
        *("number", "limit", "result", "assigns", "next call", "compiled", "splits", "name", "attribute"),
        *("signature", "range", "Triton kernel", "function", "disabled", "next calls"),
        *("kept", "kernels", "allocated"),
    }


@pytest.mark.slow
@on_the_same_torch
@needs_a_compiler
def test_unchanged_programs_pass(pinned):
    pinned.pytester.runpytest_subprocess(*FILES).assert_outcomes(passed=CHECKS)


@pytest.mark.slow
@on_the_same_torch
@needs_a_compiler
def test_each_change_is_caught(pinned):
    assert_each_change_is_caught(pinned, FILES, CHECKS)
