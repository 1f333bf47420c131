"""The examples of docs/snapshot-files.md."""

import re
import shlex

from pytest_rockskip.cli.main import main
from pytest_rockskip.graphs.store.names import stem_of
from tests.docs_examples import ROOT, blocks

PAGE = "docs/snapshot-files.md"


def test_the_table_of_names():
    text = (ROOT / PAGE).read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([Tt]est\S+)` \| (?:`(\S+)` )?\| `(\S+)` \|$", text, re.MULTILINE)
    assert len(rows) == 4
    for test, name, stem in rows:
        assert stem_of(test.split("::"), name or None) == stem


def test_the_ini_setting(project):
    project.write("pytest.ini", blocks(PAGE, "ini")[0])
    project.update()
    assert project.stored("tests/graphs/test_m") == {"test_a.torch2.13-cpu": "relu"}


def test_the_commands(project):
    project.update(on="2.9-cpu")
    project.put("snapshots/test_gone/test_a.torch2.13-cpu.fx")
    job = shlex.split(re.search(r"run: pytest (.*)", blocks(PAGE, "yaml")[0])[1])
    project.run(*job, op="tanh").assert_outcomes(failed=1)
    (project.root / "artifacts").mkdir()
    (project.root / "received").rename(project.root / "artifacts/received-0")

    commands = [shlex.split(line) for block in blocks(PAGE, "sh") for line in block.splitlines()]
    statuses = [
        main(args) if program == "rockskip" else project.run(*args, op="tanh").ret
        for program, *args in commands
    ]
    assert statuses == [1, 0, 0, 0]
    assert sorted(project.contents()) == ["test_m/test_a.torch2.10-cpu.fx", "test_m/test_a.torch2.13-cpu.fx"]
