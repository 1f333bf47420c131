"""`--rockskip-dump`, with real torch and depyf. One test makes depyf's decompiler fail."""

import shutil

import pytest

from pytest_rockskip.cli.main import main
from pytest_rockskip.hooks.snapshots import dumps
from tests.docs_examples import blocks

CHECKS = """
import os, pytest, torch

FACTOR = int(os.environ["FACTOR"])

def leaf():
    return torch.ones(4, requires_grad=True)

def broken(a, b):
    x = b.sin() - a * FACTOR  # naïve ✓
    torch._dynamo.graph_break()
    return x.cos()

def test_break(graph_snapshot):
    graph_snapshot.check(broken, (leaf(), leaf()))

def test_no_decompiler(graph_snapshot, monkeypatch):
    import depyf
    monkeypatch.setattr(depyf, "decompile", lambda code: 1 / 0)
    graph_snapshot.check(broken, (leaf(), leaf()))

def test_parity(graph_snapshot):
    graph_snapshot.check(lambda x: x + torch.compiler.is_compiling(), (leaf(),), name="wrong")

def test_traced(graph_snapshot):
    graph_snapshot.assert_match(torch.fx.symbolic_trace(torch.nn.Tanh()))

@pytest.mark.filterwarnings("ignore")  # torch's own, which only the fixture silences
@pytest.mark.rockskip_capture("budget")
def test_whole():
    torch.compile(broken, backend="aot_eager")(leaf(), leaf())
"""


def names_in(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


@pytest.mark.slow
def test_each_failing_check_leaves_a_folder_that_diff_reads(pytester, monkeypatch, capsys):
    pytester.makepyfile(test_gate=blocks("docs/review.md", "python")[0], test_checks=CHECKS)
    monkeypatch.setenv("FACTOR", "2")
    monkeypatch.setenv("TMPDIR", str(pytester.mkdir("100% temporary")))
    result = pytester.runpytest_subprocess("--rockskip-dump=dumps", "-W", "error")
    result.assert_outcomes(failed=6)
    top = pytester.path / "dumps"
    checks = top / "test_checks"
    for folder in ["test_gate/test_gate", *(f"test_checks/{name}" for name in names_in(checks))]:
        result.stdout.fnmatch_lines([f"*dump: dumps/{folder}"])
    assert len(names_in(checks)) == 5
    assert names_in(top / "test_gate/test_gate") == blocks("docs/review.md", "text")[-1].split()

    def text(pattern):
        (file,) = checks.glob(pattern)
        return file.read_text(encoding="utf-8")

    assert "code: x = b.sin() - a * FACTOR  # naïve ✓" in text("test_break/*_1.Forward_graph.0.py")
    assert "aten.cos" in text("test_whole/*_2.Joint_graph.0.py")
    assert "__compiled_fn_1(" in text("test_parity.wrong/__transformed_code_1_*")
    assert "return __resume_at_" in text("test_break/__transformed_code_1_*")
    assert "compiled and eager results differ" in text("test_parity.wrong/about.txt")
    assert "torch.tanh" in text("test_traced/*.py")
    assert "could not decompile the rewritten broken: ZeroDivisionError" in text(
        "test_no_decompiler/about.txt"
    )
    assert main(["diff", str(checks / "test_break"), str(checks / "test_no_decompiler")]) == 0

    shutil.copytree(top, pytester.path / "before")
    monkeypatch.setenv("FACTOR", "3")
    result = pytester.runpytest_subprocess("--rockskip-dump=dumps", "-n1", "-k", "test_break")
    result.stdout.fnmatch_lines(["*dump: dumps/test_checks/test_break"])
    assert names_in(top) == ["test_checks"] and names_in(checks) == ["test_break"]
    capsys.readouterr()
    assert main(["diff", "before", "dumps"]) == 1
    out = capsys.readouterr().out
    assert "changed: dumps/test_checks/test_break" in out and "removed: before/test_gate/test_gate" in out
    assert "operator.mul(arg0, 3)" in out


def test_a_run_deletes_only_what_an_earlier_one_wrote_and_nobody_touched(pytester):
    top = pytester.path / "dumps"
    for name in ("stale", "annotated", "edited", "damaged"):
        dumps._write(top / "test_a" / name, top, {"about.txt": b"failed", "graph.py": b"pass"})
    shutil.copytree(top / "test_a/stale", top / "kept")
    (top / "test_a/annotated/notes.txt").write_text("mine")
    (top / "test_a/edited/graph.py").write_text("mine")
    (top / "test_a/damaged/.rockskip-dump.json").write_text("[")

    pytester.runpytest("--rockskip-dump=dumps", "--collect-only")
    assert (top / "test_a/stale").exists()
    pytester.runpytest("--rockskip-dump=dumps")
    assert {folder.name: names_in(folder) for folder in [top / "kept", *(top / "test_a").iterdir()]} == {
        "kept": ["about.txt", "graph.py"],
        "annotated": ["notes.txt"],
        "edited": ["graph.py"],
        "damaged": ["about.txt", "graph.py"],
    }


def test_a_retry_replaces_its_folder_and_the_users_files_get_out_of_nobodys_way(pytester):
    (item,) = pytester.inline_genitems(
        pytester.makepyfile(test_a="def test_b(): pass"), "--rockskip-dump=out"
    )[0]
    folder = pytester.path / "out/test_a/test_b"

    def check(failure):
        dumps.observers_for(item)
        return dumps.settle(item, None, failure)

    assert check("first") == check("second") == "\ndump: out/test_a/test_b"
    assert (folder / "about.txt").read_text() == "test_a.py::test_b\n\nNo graph was compiled.\n\nsecond\n"
    assert check(None) == "" and not folder.exists()

    folder.mkdir(parents=True)
    (folder / "about.txt").write_text("mine")
    assert check("third") == "\ndump: out/test_a/test_b~2"
    assert (folder / "about.txt").read_text() == "mine"

    shutil.rmtree(folder.parent)
    folder.parent.write_text("a file")
    assert check("fourth").startswith("\nno dump was kept: ")


@pytest.mark.parametrize(
    ("folder", "says"),
    [("notes.txt/dumps", "notes.txt is not a folder"), ("snapshots/dumps", "snapshot folder")],
)
def test_a_folder_that_cannot_serve_is_refused(pytester, folder, says):
    pytester.maketxtfile(notes="mine")
    result = pytester.runpytest(f"--rockskip-dump={folder}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR and says in result.stderr.str()
