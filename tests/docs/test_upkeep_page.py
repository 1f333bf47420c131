"""The examples of docs/upkeep.md."""

import shlex
import shutil
from pathlib import Path

import pytest
import yaml

from tests.command import rockskip, write
from tests.docs_examples import ROOT, blocks
from tests.supervised import pytest_in_this_process  # noqa: F401
from tests.upkeep.record.results import rules

pytestmark = pytest.mark.usefixtures("pytest_in_this_process")

PAGE = "docs/upkeep.md"
# The machine's own Python and processor, which the page leaves out.
PLATFORM = "os=linux,gpu={},torch=2.13.0,rocm=,python=,machine="


@pytest.fixture(autouse=True)
def on_the_pages_platform(monkeypatch):
    monkeypatch.setenv("ROCKSKIP_PLATFORM", PLATFORM.format("gfx942"))


def printed_by(number):
    command, *lines = blocks(PAGE, "console")[number].splitlines()
    return rockskip(*shlex.split(command)[2:], "--repeat=1").out, "\n".join(lines)


def test_the_table_becomes_the_next():
    write(
        "test_ops.py", "def test_add(): pass\ndef test_mul(): raise RuntimeError('aten::mul has no kernel')"
    )
    before, after = (f"version = 1\n\n\n{text}" for text in blocks(PAGE, "toml"))
    write("rockskip.toml", before)
    out, shown = printed_by(0)
    assert shown in out
    assert Path("rockskip.toml").read_text() == after


def test_the_audit_of_the_source():
    source = """
        import pytest
        @pytest.mark.skip("hangs")
        @pytest.mark.parametrize("n", [1, 2])
        def test_old(n): assert n
        @pytest.mark.skip("later")
        def test_todo(): pass
    """
    write("test_new.py", source)
    out, shown = printed_by(1)
    # On Python 3.10, a decorator has the line of its `def`.
    assert all(line.rpartition(":")[0] in out for line in shown.splitlines())


def run_workflow(name, pytester, monkeypatch):
    """Its commands: on each machine of the matrix, and then where their artifacts are merged."""
    workflow = yaml.safe_load((ROOT / "docs/examples/workflows" / name).read_text(encoding="utf-8"))
    on_each, merging = workflow["jobs"].values()

    def run(job):
        commands = (shlex.split(step.get("run", "").partition("||")[0]) for step in job["steps"])
        for program, *words in filter(None, commands):
            if program == "pytest":
                pytester.runpytest(*words)
            elif program == "rockskip":
                assert rockskip(words[0], *["--repeat=1"] * (words[0] == "audit"), *words[1:]).status in (
                    0,
                    1,
                )

    for gpu in on_each["strategy"]["matrix"]["gpu"]:
        monkeypatch.setenv("ROCKSKIP_PLATFORM", PLATFORM.format(gpu))
        run(on_each)
        shutil.move("results", f"artifacts/{gpu}")
    shutil.move("artifacts", "results")
    monkeypatch.delenv("ROCKSKIP_PLATFORM")
    run(merging)
    shutil.rmtree("results")


def test_the_workflows_record_the_failures_of_three_machines_and_lift_what_is_fixed(pytester, monkeypatch):
    source = """
        import os
        def test_a(): assert os.path.exists("fixed"), "no kernel"
        def test_b(rockskip_platform):
            if rockskip_platform.gpu == "gfx90a" or not os.path.exists("fixed"): raise OSError("no library")
    """
    write("test_x.py", source)
    run_workflow("record.yml", pytester, monkeypatch)
    assert [str(rule.when) for rule in rules()] == ["os is linux and gpu is gfx90a or gfx942 or gfx950"] * 2
    Path("fixed").touch()
    run_workflow("audit.yml", pytester, monkeypatch)
    assert [(str(*rule.patterns), str(rule.when)) for rule in rules()] == [
        ("/test_x.py::test_b", "os is linux and gpu is gfx90a")
    ]
