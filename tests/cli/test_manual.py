"""The examples of the command's pages print what the pages show."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_rockskip.runs.log import encoded, first_line, line_of
from pytest_rockskip.runs.result import Excuse, Outcome, Result, Run
from tests.command import rockskip, table, write
from tests.docs_examples import blocks


def replay(page):
    for block in blocks(page, "console"):
        command, _, shown = block.partition("\n")
        result = rockskip(*shlex.split(command)[2:])
        assert result.err + result.out == shown


def test_command(pytester):
    write("rockskip.toml", blocks("docs/command.md", "toml")[0])
    replay("docs/command.md")


def test_migrating(pytester):
    page = "docs/migrating.md"
    write("known.md", blocks(page, "markdown")[0])
    replay(page)
    assert Path("rockskip.toml").read_text().partition("\n")[2] == blocks(page, "toml")[0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize(("gpu", "count"), [("gfx942", 7), ("sm_90", 0)])
def test_the_skipped_files_suit_the_exclude_option_of_pytorchs_runner(pytester, monkeypatch, gpu, count):
    """The runner is a stand-in with the same option: one or more names, each a file's path without `.py`."""
    write(
        "test/run_test.py",
        """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--exclude", nargs="+", default=[])
        print(*parser.parse_args().exclude)
        """,
    )
    table('tests = ["/test/test_own.py", "onnx/"]; when = { backend = "rocm" }')
    monkeypatch.setenv("ROCKSKIP_PLATFORM", f"os=linux,gpu={gpu},torch=2.13")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    script = blocks("docs/pytorch.md", "sh")[-1]
    names = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=True).stdout.split()
    assert len(names) == count
    assert names[:2] == ["test_own", "nn/test_convolution"][:count]


def test_fleet(pytester):
    for gpu, system, excuse, outcomes in (
        (
            "gfx942",
            "linux",
            Excuse(True, "rockskip.toml:4", "Hangs"),
            [Outcome.FAILED, *[Outcome.PASSED] * 3],
        ),
        ("gfx1151", "windows", Excuse(False, "test_conv.py:3", "Too big"), [Outcome.PASSED]),
    ):
        results = [Result("test_rnn.py::test_state", outcome) for outcome in outcomes]
        results.append(Result("test_conv.py::test_3d", Outcome.SKIPPED, excuse=excuse))
        lines = [first_line(Run(f"os={system},backend=rocm,gpu={gpu}")), *map(line_of, results)]
        write(f"results/{gpu}.jsonl", b"".join(map(encoded, lines)).decode())
    of_results, of_tables = blocks("docs/fleet.md", "console")
    assert rockskip("status", "results").out == of_results.partition("\n")[2]

    rules = blocks("docs/fleet.md", "toml")[0]
    write("rockskip.toml", rules)
    write("old.toml", rules.rpartition("[[rule]]")[0])
    pytester.makepyfile(test_rnn="def test_state(): pass")
    _, *options, _, output = shlex.split(blocks("docs/fleet.md", "sh")[0])
    write(output, str(pytester.runpytest(*options).stdout))
    command, _, shown = of_tables.partition("\n")
    assert rockskip(*shlex.split(command)[2:]).out == shown
