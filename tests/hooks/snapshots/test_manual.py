"""The examples of docs/snapshot-files.md."""

import re
import shlex

from pytest_rockskip.cli.main import main
from pytest_rockskip.graphs.store.file_names import Variant, parse_file_name
from pytest_rockskip.graphs.store.variants import nearest
from tests.docs_examples import ROOT, blocks

PAGE = "docs/snapshot-files.md"


def rows_of(pattern):
    return re.findall(pattern, (ROOT / PAGE).read_text(encoding="utf-8"), re.MULTILINE)


def test_the_table_of_who_reads_what():
    files = [parse_file_name(name)[1] for name in rows_of(r"^\| torch .* \| `(\S+)` \|$")]
    runs = [(13, "cpu", ""), (14, "cuda", "sm_90"), (13, "rocm", "gfx950"), (13, "rocm", "gfx942")]
    assert [nearest(files, Variant((2, minor), *device)) for minor, *device in runs] == files


def test_the_ini_setting(project):
    project.write("pytest.ini", blocks(PAGE, "ini")[0])
    project.update()
    assert project.stored("tests/graphs/test_m") == {"test_a.torch2.13-cpu": "relu"}


def test_the_commands(project):
    record, *commands = [shlex.split(line) for block in blocks(PAGE, "sh") for line in block.splitlines()]
    project.run(*record[1:], on="2.9-cpu").assert_outcomes(passed=1)
    project.put("snapshots/test_gone/test_a.torch2.13-cpu.fx")
    job = shlex.split(re.search(r"run: pytest (.*)", blocks(PAGE, "yaml")[0])[1])
    project.run(*job, op="tanh").assert_outcomes(failed=1)
    (project.root / "artifacts").mkdir()
    (project.root / "received").rename(project.root / "artifacts/received-0")

    statuses = [
        main(args) if program == "rockskip" else project.run(*args, op="tanh").ret
        for program, *args in commands
    ]
    assert statuses == [1, 0, 0, 0, 0]
    assert sorted(project.contents()) == ["test_m/test_a.torch2.10-cpu.fx", "test_m/test_a.torch2.13-cpu.fx"]
