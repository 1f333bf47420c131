"""The tutorial works when it is followed to the letter, and the reference leaves nothing out."""

import re
import shlex
from pathlib import Path

import pytest

from pytest_rockskip import plugin
from pytest_rockskip.cli.main import COMMANDS
from tests.command import rockskip, write
from tests.docs_examples import ROOT, blocks

PAGE = "docs/tutorial.md"


@pytest.mark.slow
def test_the_tutorial(pytester):
    for language in ("ini", "python", "toml"):
        for block in blocks(PAGE, language):
            write(block.split()[1], block)
    statuses, printed = [], ""
    for command in "".join(blocks(PAGE, "sh")).splitlines():
        program, *arguments = shlex.split(command)
        if "summary.md" in command:
            assert f"- run: {command}\n" in blocks(PAGE, "yaml")[0]
            write("model.py", Path("model.py").read_text().replace("silu", "gelu") + "\n")
        if program == "pytest":
            result = pytester.runpytest_subprocess(*arguments)
            statuses.append(result.ret)
            printed += result.stdout.str()
        else:
            statuses.append(rockskip(*arguments).status)

    assert statuses == [0, 0, 0, 1, 1, 0, 0]
    skipped, changed = (block.strip() for block in blocks(PAGE, "text"))
    assert skipped in printed
    assert changed in printed
    assert changed in Path("summary.md").read_text(encoding="utf-8")
    assert "gelu" in Path("review.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "declared",
    [
        r'"(--rockskip-[\w-]+)"',
        r'addini\(\s*"(\w+)"',
        r'"markers",\s*"(\w+)',
        r"def (pytest_rockskip_\w+)",
        r"fixture.*\ndef (\w+)",
        r'"(ROCKSKIP_\w+)"',
    ],
)
def test_the_reference_is_complete(declared):
    names = re.findall(declared, Path(plugin.__file__).read_text(encoding="utf-8"))
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    # An option with a star is an ini key too.
    page += "".join(f"`{name.replace('-', '_')}`" for name in re.findall(r"`--([\w-]+)\S* \* \|", page))
    assert names
    assert [name for name in names if not re.search(rf"`{name}[`=(]", page)] == []


def test_every_command_is_listed():
    page = (ROOT / "docs/command.md").read_text(encoding="utf-8")
    assert [name for name in COMMANDS if f"`{name}`" not in page] == []
