"""A table with every field, as the second release wrote it. It is never written again."""

import shutil
from datetime import date
from pathlib import Path

from pytest_rockskip.skips.table import load_table

FILES = Path(__file__).with_name("second_release")


def test_every_field_is_read():
    table = load_table(FILES / "rockskip.toml")
    assert (table.tags, table.backends) == ({"asan"}, {"mlu"})
    first = table.rules[0]
    assert (
        str(first.when)
        == "gpu is gfx942 or gfx950 and os is linux; or backend is mlu and package.triton is <3.5"
    )
    assert (str(first.unless), first.expires, first.audit) == ("rocm is >=7.14", date(2099, 3, 1), False)
    assert (first.reason, first.issue) == ("Hangs", "https://example.org/issues/3")
    assert {rule.action for rule in table.rules} == {"skip", "run", "xfail", "flaky"}


def test_its_rules_mean_what_they_did(pytester, monkeypatch):
    shutil.copy(FILES / "suite.py", "test_suite.py")
    shutil.copy(FILES / "rockskip.toml", ".")
    arguments = ["--rockskip-platform=os=linux,gpu=gfx942,tag=asan", "--rockskip-strict"]
    pytester.runpytest(*arguments).assert_outcomes(passed=2, skipped=1, xfailed=5, xpassed=1)
    monkeypatch.setenv("OP", "mul")
    monkeypatch.setenv("DIFFERENCE", "nan")
    result = pytester.runpytest(*arguments, "-rf")
    result.assert_outcomes(passed=2, skipped=1, xfailed=4, xpassed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED test_suite.py::test_mismatch*"])
