"""Snapshots change when, and only when, the compiled program does."""

import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

TESTS = """
import os, pytest
from edits import SAME, DIFFERENT

AFTER = int(os.environ["AFTER"])
CASES = {f"same-{k}": v for k, v in SAME.items()} | {f"different-{k}": v for k, v in DIFFERENT.items()}


@pytest.mark.parametrize("name", sorted(CASES, reverse=bool(AFTER)))
def test_edit(name, graph_snapshot):
    graph_snapshot.check(**CASES[name][AFTER]())
"""


def failures_by_test(pytester, monkeypatch, after, *args):
    monkeypatch.setenv("AFTER", str(after))
    monkeypatch.setenv("PYTHONHASHSEED", str(after))
    pytester.runpytest_subprocess("--junitxml=results.xml", *args)
    cases = ET.parse(pytester.path / "results.xml").iter("testcase")
    return {case.get("name"): "".join(child.text or child.tag for child in case) for case in cases}


def test_only_real_edits_fail_in_another_process_and_order(pytester, monkeypatch):
    shutil.copy(Path(__file__).with_name("edits.py"), pytester.path)
    pytester.makepyfile(test_all=TESTS)

    recorded = failures_by_test(pytester, monkeypatch, 0, "--snapshot-update")
    assert len(recorded) > 40
    assert {name: text for name, text in recorded.items() if text} == {}

    checked = failures_by_test(pytester, monkeypatch, 1)
    assert {name: text for name, text in checked.items() if "same-" in name and text} == {}
    # A crash is no catch: only a mismatch says how to accept it.
    caught = {name for name, text in checked.items() if "to accept the change" in text}
    assert caught == {name for name in recorded if "different-" in name}
