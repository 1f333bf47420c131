"""The examples of docs/upkeep.md."""

import re
import shlex
from pathlib import Path

import pytest

from tests.command import rockskip, write
from tests.docs_examples import blocks
from tests.supervised import pytest_in_this_process  # noqa: F401

pytestmark = pytest.mark.usefixtures("pytest_in_this_process")

PAGE = "docs/upkeep.md"
TABLES = blocks(PAGE, "toml")


@pytest.fixture(autouse=True)
def on_the_pages_platform(monkeypatch):
    monkeypatch.setenv("ROCKSKIP_PLATFORM", "os=linux,gpu=gfx942,torch=2.13.0,rocm=")


@pytest.mark.parametrize("number", range(0, len(TABLES), 2))
def test_each_table_becomes_the_next(pytester, number):
    pytester.makepyfile(test_ops="def test_add(): pass\ndef test_mul(): assert False")
    write("rockskip.toml", f"version = 1\n\n{TABLES[number]}")
    rockskip("audit", "--write", "--repeat=1")
    assert Path("rockskip.toml").read_text() == f"version = 1\n\n{TABLES[number + 1]}"


def test_the_workflows_record_a_failure_and_lift_it_once_fixed(pytester):
    commands = re.findall(r"run: ((?:pytest|rockskip) [^|\n]*)", "".join(blocks(PAGE, "yaml")))
    test, record, audit = map(shlex.split, commands)
    pytester.makepyfile("import os\ndef test_a(): assert os.path.exists('fixed'), 'no kernel'")
    pytester.runpytest(*test[1:]).assert_outcomes(failed=1)
    assert rockskip(*record[1:]).status == 0
    pytester.runpytest().assert_outcomes(xfailed=1)
    Path("fixed").touch()
    assert rockskip(*audit[1:]).status == 0
    pytester.runpytest().assert_outcomes(passed=1)
