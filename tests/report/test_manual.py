"""The examples of docs/review.md."""

import os
import shutil
import subprocess
import sysconfig
from dataclasses import replace

import pytest

from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.graphs.formats import write as render
from pytest_rockskip.graphs.store.results import write_passed
from tests.docs_examples import blocks
from tests.graphs.diff.samples import chain, mlp, note, noted, placed, snapshot

PAGE = "docs/review.md"


@pytest.fixture
def shell(pytester, monkeypatch):
    if not (shutil.which("sh") and shutil.which("git")):
        pytest.skip("the examples need sh and git")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    return lambda script: subprocess.run(["sh", "-ec", script], capture_output=True, text=True)


def example(words):
    (found,) = [block for block in blocks(PAGE, "sh") if words in block]
    return found


def write(pytester, name, op):
    path = pytester.path / f"{name}.torch2.13-cpu.fx"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(snapshot(chain(op))))
    return path


def test_the_failures():
    old, new = snapshot(mlp(), saved=(4, 1000)), snapshot(mlp("gelu", first=1), saved=(5, 1500))
    activation, new_break, *_ = blocks(PAGE, "text")
    assert "\n".join(describe_change(old, placed(new, gelu_0=16))).startswith(activation)
    old = noted(note("item"), detail="budget")
    hint = "Use `torch.cond` to express dynamic control flow."
    branch = replace(note("Data-dependent branching: ...", 42), source="if x.sum() > 0:", hints=(hint,))
    new = noted(note("item", 3), branch, detail="budget")
    assert describe_change(old, new) == new_break.splitlines()


def test_the_page_and_the_job_summary(pytester, shell, monkeypatch):
    pytester.makepyfile("def test_a(): assert 0")
    shell(example("pytest --rockskip-report=review.html"))
    assert "1 test, 1 failure" in (pytester.path / "review.html").read_text(encoding="utf-8")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step")
    assert shell(example("GITHUB_STEP_SUMMARY")).returncode == 1
    assert "1 test, 1 failure" in (pytester.path / "step").read_text()


def test_reviewing_received_snapshots(pytester, shell):
    write(pytester, "snapshots/t/test_a", "sin")
    write(pytester, "received/t/test_a", "cos")
    write_passed(pytester.path / "received", [])
    assert shell(example("diff snapshots received")).returncode == 1
    assert "+1 aten.cos.default" in (pytester.path / "review.html").read_text(encoding="utf-8")


def test_git_difftool(pytester, shell):
    commit = "git add snapshots; git -c user.name=a -c user.email=a@example.org commit -m change"
    write(pytester, "snapshots/t/test_a[1]", "sin")
    gone = write(pytester, "snapshots/t/test_gone", "exp")
    assert shell(f"git init; {commit}").returncode == 0
    gone.unlink()
    write(pytester, "snapshots/t/test_a[1]", "cos")
    write(pytester, "snapshots/t/test_new", "log")
    assert shell(commit).returncode == 0

    out = shell(example("git difftool")).stdout
    assert "+1 aten.cos.default, -1 aten.sin.default" in out
    assert "test_new.torch2.13-cpu.fx\nnew snapshot" in out
    assert "test_gone.torch2.13-cpu.fx\nremoved snapshot" in out
