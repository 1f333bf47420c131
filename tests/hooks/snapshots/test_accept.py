import shutil
import subprocess
import sys

import pytest

from pytest_rockskip.cli.main import main
from pytest_rockskip.graphs.store.project import find_project

FILE = "test_m/test_a.torch2.13-cpu.fx"


def push(project, matrix):
    """Run each job, with a fresh artifact. Return the red ones."""
    shutil.rmtree(project.root / "artifacts", ignore_errors=True)
    results = {
        on: project.run(f"--rockskip-received=artifacts/{on}", op=op, on=on) for on, op in matrix.items()
    }
    return [on for on, result in results.items() if result.ret]


def test_the_laptop_story(project, capsys):
    source = """
        def test_a(graph_snapshot):
            graph_snapshot.check()
            graph_snapshot.check(name="second")
        def test_same(graph_snapshot): graph_snapshot.check("same")
    """
    project.tests(source)
    project.update()
    before = project.contents()
    matrix = {
        "2.13-cpu": "relu",
        "2.13-rocm-gfx942": "fused",
        "2.14-rocm-gfx950": "fused",
        "2.13-rocm-gfx1151": "relu",
        "2.14-cpu": "new",
        "2.16-cpu": "relu",
    }
    assert push(project, matrix) == ["2.13-rocm-gfx942", "2.14-rocm-gfx950", "2.14-cpu"]
    assert project.contents() == before
    assert project.stored("artifacts/2.13-rocm-gfx942/test_m") == {
        "test_a.torch2.13-rocm-gfx942": "fused",
        "test_a.second.torch2.13-rocm-gfx942": "fused",
    }

    capsys.readouterr()
    assert main(["diff", "snapshots", "artifacts/2.13-rocm-gfx942"]) == 1
    assert "aten.fused.default" in capsys.readouterr().out
    assert project.accept(*(f"artifacts/{job}" for job in matrix)) == 0
    assert "added snapshots/test_m/test_a.torch2.14-cpu.fx" in capsys.readouterr().out
    assert project.accept("artifacts") == 0
    assert capsys.readouterr().out == "nothing to change\n"
    assert push(project, matrix) == []
    assert len(project.stored()) == 2 * 5 + 1


def test_workers_on_different_gpus_each_send_their_own(project):
    project.tests("def test_a(graph_snapshot): graph_snapshot.check(graph_snapshot.platform.split('-')[-1])")
    project.update(on="2.13-rocm-gfx950")
    result = project.run(
        "--rockskip-received=out", "-n2", "--dist=each", on="2.13-rocm-gfx942 2.13-rocm-gfx950"
    )
    result.assert_outcomes(passed=1, failed=1)
    assert project.accept("out") == 0
    assert project.stored() == {"test_a.torch2.13-rocm": "gfx950", "test_a.torch2.13-rocm-gfx942": "gfx942"}


def test_a_new_test_gets_one_file_from_jobs_unpacked_over_each_other(project):
    for platform in ("2.13-cpu", "2.14-cpu", "2.13-rocm-gfx942"):
        project.run("--rockskip-received=out", on=platform).assert_outcomes(failed=1)
    assert project.accept("out") == 0
    assert project.stored() == {"test_a.torch2.13-cpu": "relu"}


@pytest.mark.parametrize("ending", ["pass", "pytest.skip()", "pytest.xfail()", "1 / 0"])
def test_a_postponed_failure_still_fails_the_test(project, ending):
    project.tests(
        f"def test_a(graph_snapshot): graph_snapshot.check(); graph_snapshot.check(name='b'); {ending}"
    )
    result = project.run("--rockskip-received=out")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["*missing: *test_a.torch*", "*missing: *test_a.b.torch*", "*`rockskip accept`: 2"]
    )


def test_a_postponed_failure_fails_a_unittest_case(project):
    source = """
        class TestUnit(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def bind(self, graph_snapshot): self.graph_snapshot = graph_snapshot
            def test_b(self): self.graph_snapshot.check()
    """
    project.tests(source)
    result = project.run("--rockskip-received=out")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["the graph snapshot is missing*", "FAILED *test_b - Snap*"])


def test_a_reused_folder_forgets_what_no_longer_holds(project):
    project.update()
    project.run("--rockskip-received=out", op="tanh")
    project.run("--rockskip-received=out")
    assert project.stored("out/test_m") == {}
    project.run("--rockskip-received=out", op="sin")
    assert project.accept("out") == 0
    assert project.stored() == {"test_a.torch2.13-cpu": "sin"}


@pytest.mark.parametrize("folder", ["snapshots", "snapshots/new", "."])
def test_received_may_not_overlap_the_snapshots(project, folder, capsys):
    assert project.run(f"--rockskip-received={folder}").ret == pytest.ExitCode.USAGE_ERROR
    assert project.accept(folder) == 2
    assert "overlaps the snapshot folder" in capsys.readouterr().err


def test_a_tilde_is_the_home_folder(project):
    project.run("--rockskip-received=~/out")  # pytester makes the project the home folder.
    assert project.stored("out/test_m") == {"test_a.torch2.13-cpu": "relu"}


def test_an_unwritable_received_folder_is_an_error(project):
    project.update()
    project.write("out", "a file")
    result = project.run("--rockskip-received=out")
    result.stdout.fnmatch_lines(["error: cannot keep received snapshots in *out: cannot write it*"])
    assert result.ret == 1


@pytest.mark.parametrize("other", ["sin", "relu"])
def test_jobs_that_share_a_file_and_disagree_are_a_conflict(project, other, capsys):
    project.update()
    project.run("--rockskip-received=linux", op="tanh")
    project.monkeypatch.setenv("STAND_IN_OS", "windows")
    project.run("--rockskip-received=windows", op=other)
    project.put("linux/test_m/test_b.torch2.13-cpu.fx")
    capsys.readouterr()
    assert project.accept("linux", "windows") == 1
    output = capsys.readouterr().out
    assert "conflict: two torch2.13-cpu jobs found different graphs for test_m/test_a" in output
    assert "  linux" in output and "  windows" in output
    assert project.stored() == {"test_a.torch2.13-cpu": "relu", "test_b.torch2.13-cpu": "relu"}


def test_retiring_a_series(project, capsys):
    project.update(on="2.9-cpu")
    project.update(op="tanh", on="2.13-cpu")
    project.put("out/test_m/test_a.torch2.9-cpu.fx", "late", "2.9-cpu")
    assert project.accept("out", "--retire=2.9") == 0
    assert "ignoring what torch 2.9 sent" in capsys.readouterr().err
    assert project.stored() == {"test_a.torch2.10-cpu": "relu", "test_a.torch2.13-cpu": "tanh"}
    assert project.accept("--retire=2.12", "--retire=2.10", "--retire=2.11") == 0
    assert project.stored() == {"test_a.torch2.13-cpu": "tanh"}


def link(project, name, target):
    (project.root / name).parent.mkdir(parents=True, exist_ok=True)
    (project.root / name).symlink_to(project.root / target)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (
            lambda p: p.write("out/test_z/test_a.torch2.13-cpu.fx", "# rockskip graph snapshot, format 1"),
            "truncated",
        ),
        (lambda p: p.write(f"snapshots/{FILE}", "# rockskip graph snapshot, format 99"), "newer format"),
        (lambda p: p.put("out/test_a.torch2.13-cpu.fx"), "is not of the form"),
        (lambda p: p.put("out/test_m/test_a.torch2.13-cpu (1).fx"), "is not of the form"),
        (lambda p: p.write("out/rockskip-passed-0.txt", "what?"), "damaged"),
        (
            lambda p: p.write("out/rockskip-passed-0.txt", f"# rockskip passed checks, format 1\n../{FILE}"),
            "0.txt:2: '../test_m",
        ),
        (lambda p: link(p, "out/test_m/test_b.torch2.13-cpu.fx", "conftest.py"), "not a plain file"),
        (lambda p: link(p, "snapshots/test_m", "elsewhere"), "out of the snapshot folder"),
    ],
)
def test_bad_input_changes_nothing(project, capsys, spoil, cause):
    project.put(f"out/{FILE}", "tanh")
    project.put("out/test_first/test_a.torch2.13-cpu.fx")
    spoil(project)
    before = project.contents(".")
    assert project.accept("out") == 2
    assert cause in capsys.readouterr().err
    assert project.contents(".") == before


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "name the folders"),
        (["nowhere"], "no such folder"),
        (["test_m.py"], "unpack it first"),
        (["--retire=2"], "not a torch series"),
    ],
)
def test_bad_usage(project, capsys, args, cause):
    assert project.accept(*args) == 2
    assert cause in capsys.readouterr().err


def test_accept_replaces_a_damaged_file_and_passes_over_litter(project, capsys):
    project.write(f"snapshots/{FILE}", "<<<<<<< HEAD")
    project.put(f"out/{FILE}")
    project.put("out/test_typo/test_a.torch2.13-cpu.fx")
    project.write("out/junit.xml", "<a/>")
    project.write("out/__MACOSX/test_m/._test_a.torch2.13-cpu.fx", "junk")
    assert project.accept("out") == 0
    assert "test_typo.py, which does not exist" in capsys.readouterr().err
    assert project.stored() == {"test_a.torch2.13-cpu": "relu"}


@pytest.mark.parametrize(
    "files",
    [
        {"pytest.ini": "[pytest]\nrockskip_snapshot_dir = data/100%"},
        {"tox.ini": "[pytest]\nrockskip_snapshot_dir = a", "sub/pyproject.toml": "[project]"},
        {"setup.cfg": "[tool:pytest]\nrockskip_snapshot_dir = a", "tox.ini": "[tox]"},
        {"pyproject.toml": '[tool.pytest.ini_options]\nrockskip_snapshot_dir = "a"', "tox.ini": "[pytest]"},
        {"pyproject.toml": '[tool.pytest.ini_options]\nrockskip_snapshot_dir = "a"', "sub/pytest.ini": ""},
        {"pyproject.toml": "[tool.pytest.ini_options]", "tox.ini": "[pytest]\nrockskip_snapshot_dir = a"},
        {"pyproject.toml": "[project]", "sub/setup.py": ""},
        {"setup.py": ""},
    ],
)
def test_the_snapshot_folder_is_the_one_that_pytest_uses(project, files):
    (project.root / "pytest.ini").unlink()
    (project.root / "sub").mkdir()
    for name, text in files.items():
        project.write(name, text)
    project.monkeypatch.chdir(project.root / "sub")
    config = project.pytester.parseconfig()
    folder = config.rootpath / (config.getini("rockskip_snapshot_dir") or "snapshots")
    assert find_project(project.root / "sub") == (config.rootpath, folder)


@pytest.mark.parametrize(("name", "table"), [("pytest.toml", "pytest"), ("pyproject.toml", "tool.pytest")])
def test_pytest_9s_own_toml_tables_are_read(project, name, table):
    project.write(f"sub/{name}", f'[{table}]\nrockskip_snapshot_dir = "a"')
    assert find_project(project.root / "sub")[1] == project.root / "sub/a"


def test_accept_imports_neither_torch_nor_the_project(project):
    project.write("conftest.py", "raise SystemExit")
    project.put(f"out/{FILE}")
    code = (
        "import sys; from pytest_rockskip.cli.main import main;"
        "sys.exit(main(['accept', 'out']) or bool({'torch', 'pytest'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(project.stored()) == 1
