"""The examples of docs/recording.md, and the commands of docs/upkeep.md."""

import re
import shlex
from pathlib import Path

import pytest

from tests.command import rockskip, write
from tests.docs_examples import blocks
from tests.supervised import pytest_in_this_process  # noqa: F401
from tests.upkeep.record.results import GFX942, GFX950, action, junit

PAGE = "docs/recording.md"


def test_the_recorded_rule():
    failures = [
        ("test_ops.py::test_add", "RuntimeError: aten.add.Tensor has no kernel for layout 3"),
        ("test_ops.py::test_mul", "RuntimeError: aten.mul.Scalar has no kernel for layout 5"),
    ]
    rockskip("record", junit("a.xml", GFX942, *failures), junit("b.xml", GFX950, *failures), "--write")
    assert Path("rockskip.toml").read_text() == "version = 1\n\n" + blocks(PAGE, "toml")[0]


def test_the_log():
    rockskip("record", write("a.jsonl", blocks(PAGE, "json")[0]), "--write")
    assert action("test_ops.py::test_add", GFX942) == "xfail"


@pytest.mark.usefixtures("pytest_in_this_process")
@pytest.mark.parametrize("language", ["console", "yaml"])
def test_the_commands_record_a_failure_and_lift_it_once_fixed(pytester, language, monkeypatch):
    monkeypatch.setenv("ROCKSKIP_PLATFORM", GFX942)
    text = "".join(blocks("docs/upkeep.md", language))
    test, record, audit = map(shlex.split, re.findall(r"(?:\$|run:) ((?:pytest|rockskip) [^|\n]*)", text))
    pytester.makepyfile("import os\ndef test_a(): assert os.path.exists('fixed'), 'no kernel'")
    pytester.runpytest(*test[1:]).assert_outcomes(failed=1)
    assert rockskip(*record[1:]).status == 0
    pytester.runpytest().assert_outcomes(xfailed=1)
    Path("fixed").touch()
    assert rockskip(*audit[1:]).status == 0
    pytester.runpytest().assert_outcomes(passed=1)


def test_the_compact_command():
    cases = [(f"test_ops.py::test_unary[{op}-complex64]", "OSError: no kernel") for op in ("sin", "cos")]
    junit("results/a.xml", GFX942, *cases, "test_ops.py::test_unary[sin-float32]")
    assert rockskip(*shlex.split(blocks(PAGE, "sh")[0])[1:]).status == 0
    assert '"/test_ops.py::test_unary[*-complex64]"' in Path("rockskip.toml").read_text()
