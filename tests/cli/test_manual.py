"""The examples of the command's pages print what the pages show."""

import shlex
from pathlib import Path

from tests.command import rockskip, write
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
    write("generic.py", blocks(page, "python")[0])
    pytester.makepyfile(
        test_torch="def test_print(): pass",
        test_fx="def test_print_graph(): pass",
        test_nn="def test_Conv2d(): pass\ndef test_rnn_dropout(): pass",
    )
    _, *options, _, output = shlex.split(blocks(page, "sh")[0])
    write(output, str(pytester.runpytest(*options).stdout))
    replay(page)
    assert Path("rockskip.toml").read_text().partition("\n")[2] == blocks(page, "toml")[0]
    pytester.runpytest("--rockskip-platform=os=linux,gpu=gfx942").assert_outcomes(skipped=2, passed=2)


def test_fleet(pytester):
    table = blocks("docs/fleet.md", "toml")[0]
    write("rockskip.toml", table)
    write("old.toml", table.rpartition("[[rule]]")[0])
    pytester.makepyfile(
        test_conv="def test_depthwise_2d(): pass\ndef test_depthwise_3d(): pass",
        test_rnn="def test_state(): pass",
    )
    _, *options, _, output = shlex.split(blocks("docs/fleet.md", "sh")[0])
    write(output, str(pytester.runpytest(*options).stdout))
    replay("docs/fleet.md")
