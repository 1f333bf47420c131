"""Files that the second release wrote go on passing, and go on catching what they caught."""

import shutil
import xml.etree.ElementTree as ET
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from pytest_rockskip.graphs import formats
from tests.graphs.rendering import needs_a_compiler

PINNED = Path(__file__).with_name("second_release")
CHECKS = 34

on_the_same_torch = pytest.mark.skipif(
    not torch.__version__.startswith("2.13."), reason="other series compile other graphs"
)


@pytest.fixture
def pinned(project):
    shutil.copytree(PINNED, project.root, dirs_exist_ok=True)
    project.write("conftest.py", "")
    (project.root / "model_tests.py").rename(project.root / "test_model.py")
    return project


def assert_each_change_is_caught(pinned, files, checks):
    pinned.monkeypatch.setenv("CHANGED", "1")
    pinned.pytester.runpytest_subprocess(*files, "--junitxml=out.xml")
    tests = list(ET.parse(pinned.root / "out.xml").iter("testcase"))
    missed = [
        test.get("name")
        for test in tests
        if not any("to accept the change" in failure.text for failure in test.iter("failure"))
    ]
    assert len(tests) == checks
    assert missed == ["test_unchanged", "test_unchanged_with_a_password_in_its_id[plum-tree-4711]"]


def test_they_hold_every_kind_of_fact():
    kinds = {fact.kind for path in PINNED.glob("snapshots/*/*.fx") for fact in formats.read(path).facts}
    around_the_graphs = {"number", "limit", "result", "assigns", "next call", "compiled", "splits"}
    assert kinds == around_the_graphs | {"signature", "range", "Triton kernel"}


@on_the_same_torch
@needs_a_compiler
def test_unchanged_programs_pass_and_an_upgrade_takes_their_secrets_out(pinned):
    pinned.monkeypatch.setenv("SERVICE_PASSWORD", "plum-tree-4711")
    assert len([name for name, data in pinned.contents().items() if b"plum" in name.encode() + data]) == 5

    pinned.pytester.runpytest_subprocess("test_model.py", "--rockskip-upgrade").assert_outcomes(passed=CHECKS)

    files = pinned.contents()
    assert [name for name, data in files.items() if b"plum" in name.encode() + data] == []
    upgraded = [formats.read(pinned.snapshots / name) for name in files]
    assert [(snapshot.format, snapshot.older_parts) for snapshot in upgraded] == [(3, {})] * CHECKS


@on_the_same_torch
@needs_a_compiler
def test_each_change_is_caught(pinned):
    assert_each_change_is_caught(pinned, ["test_model.py"], CHECKS)


def test_its_received_folder_is_accepted_whole(pinned):
    assert pinned.accept("received") == 0
    received = list(PINNED.glob("received/*/*.fx"))
    assert len(received) == CHECKS - 2
    for path in received:
        accepted = formats.read(pinned.snapshots / "test_model" / path.name)
        assert accepted == replace(formats.read(path), format=3)
