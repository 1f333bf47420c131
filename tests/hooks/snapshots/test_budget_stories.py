"""Budgets through real pytest and real torch, on the edits in stories/budget_tests.py."""

import ast
import re
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path

STORIES = Path(__file__).with_name("stories")
BUDGET = "--rockskip-capture=budget"
BACKWARDS = "def pytest_collection_modifyitems(items): items.reverse()"


def expected_words(source):
    """By the name of each test that has to fail."""
    marks = (re.search(r"  # (\w+)$", line) for line in source.splitlines())
    places = {mark[1]: f"test_stories.py:{number}" for number, mark in enumerate(marks, 1) if mark}
    tests = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    return {test.name: words.format_map(places) for test in tests if (words := ast.get_docstring(test))}


def test_regressions_fail_and_refactors_pass_in_any_order(project):
    def run(*args):
        result = project.pytester.runpytest_subprocess(BUDGET, *args)
        return result.ret, result.stdout.str()

    source = (STORIES / "budget_tests.py").read_text()
    shutil.copy(STORIES / "a_library.py", project.root)
    project.write("conftest.py", "")
    project.tests("")
    project.write("test_stories.py", source)
    assert run("--snapshot-update")[0] == 0
    recorded = project.contents()

    source = "\n\n" + source
    project.write("test_stories.py", source)
    project.write("conftest.py", BACKWARDS)
    assert run("--snapshot-update", "--rockskip-strict")[0] == 0
    assert project.contents() == recorded

    project.monkeypatch.setenv("CHANGED", "1")
    run("--junitxml=out.xml")
    expected, wrong = expected_words(source), {}
    tests = list(ET.parse(project.root / "out.xml").iter("testcase"))
    for test in tests:
        failure = "".join(node.text for node in test if node.tag in ("failure", "error"))
        words = expected.get(test.get("name").partition("[")[0], "").splitlines()
        if bool(failure) != bool(words) or not all(line in failure for line in words):
            wrong[test.get("name")] = failure
    assert wrong == {}
    assert len(tests) == len(recorded) > len(expected)
