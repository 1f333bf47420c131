"""The examples of docs/recording.md."""

import shlex
from pathlib import Path

from tests.command import rockskip
from tests.docs_examples import blocks
from tests.upkeep.record.results import GFX942, GFX950, junit

PAGE = "docs/recording.md"


def test_the_recorded_rule():
    failures = [
        ("test_ops.py::test_fft", "NotImplementedError: Could not run 'aten::fft_c2c'"),
        ("test_ops.py::test_svd", "NotImplementedError: Could not run 'aten::linalg_svd'"),
    ]
    rockskip("record", junit("a.xml", GFX942, *failures), junit("b.xml", GFX950, *failures), "--write")
    assert Path("rockskip.toml").read_text() == "version = 1\n\n" + blocks(PAGE, "toml")[0]


def test_the_compact_command():
    cases = [(f"test_ops.py::test_unary[{op}-complex64]", "OSError: no kernel") for op in ("sin", "cos")]
    junit("results/a.xml", GFX942, *cases, "test_ops.py::test_unary[sin-float32]")
    assert rockskip(*shlex.split(blocks(PAGE, "sh")[0])[1:]).status == 0
    assert '"/test_ops.py::test_unary[*-complex64]"' in Path("rockskip.toml").read_text()
