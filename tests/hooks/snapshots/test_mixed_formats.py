"""Checks, updates, upgrades and `accept` where files have several formats."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_rockskip.graphs import formats

FILE = "snapshots/test_m/test_a.torch2.13-cpu.fx"
ROCM = "2.13-rocm-gfx942"
OLDER = "read * in the older format 1, which cannot see *; --rockskip-upgrade *"
RELEASED = Path(__file__).with_name("released")


def test_a_file_keeps_its_format_until_it_is_upgraded(project):
    project.put(FILE, format=1)
    result = project.run(op="relu:1")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([OLDER])
    project.update(op="tanh:1")
    project.update(op="sin:1", on="2.14-cpu")
    assert project.formats() == {"test_a.torch2.13-cpu": 1, "test_a.torch2.14-cpu": 1}
    project.run(op="tanh:2").assert_outcomes(passed=1)

    result = project.run("--rockskip-upgrade", op="tanh:1")
    result.stdout.fnmatch_lines([f"wrote {FILE} (unchanged, in format 2)"])
    result.stdout.no_fnmatch_line(OLDER)
    assert project.formats() == {"test_a.torch2.13-cpu": 2, "test_a.torch2.14-cpu": 1}
    project.run(op="tanh:1").stdout.no_fnmatch_line(OLDER)
    project.run(op="tanh:2").assert_outcomes(failed=1)


def test_an_upgrade_hides_nothing(project):
    source = """
        def test_a(graph_snapshot): graph_snapshot.check("tanh")
        def test_same(graph_snapshot): graph_snapshot.check()
        def test_new(graph_snapshot): graph_snapshot.check()
        @pytest.mark.xfail
        def test_suspect(graph_snapshot): graph_snapshot.check()
    """
    project.tests(source)
    for name in ("a", "same", "suspect"):
        project.put(f"snapshots/test_m/test_{name}.torch2.12-cpu.fx", on="2.12-cpu", format=1)
    result = project.run("--rockskip-upgrade")
    result.assert_outcomes(passed=1, failed=2, xpassed=1)
    result.stdout.fnmatch_lines(["read 2 files in the older format 1*"])
    assert project.formats() == {
        f"test_{n}.torch2.12-cpu": 1 + (n == "same") for n in ("a", "same", "suspect")
    }

    project.update("--rockskip-upgrade")
    assert (project.stored()["test_a.torch2.13-cpu"], project.formats()["test_a.torch2.13-cpu"]) == (
        "tanh",
        1,
    )


def test_a_damaged_file_keeps_its_format_but_a_budget_needs_the_newest(project):
    path = project.put(FILE, format=1)
    path.write_text(path.read_text().replace("graphs: 1", "<<<<<<< HEAD"))
    project.update()
    assert project.formats() == {"test_a.torch2.13-cpu": 1}
    project.tests("def test_a(graph_snapshot): graph_snapshot.check(detail='budget')")
    project.run("--rockskip-upgrade").assert_outcomes(failed=1)
    project.update().stdout.no_fnmatch_line(OLDER)
    assert project.formats() == {"test_a.torch2.13-cpu": 2}


def test_a_matrix_upgrades_through_accept(project):
    project.put(FILE, format=1)
    project.put("snapshots/test_m/test_a.torch2.13-cuda.fx", "fused", "2.13-cuda-sm_90", format=1)
    before = project.contents()
    matrix = {"2.13-cpu": "relu:1", "2.14-cpu": "relu:1", ROCM: "relu:2"}
    for on, op in matrix.items():
        assert project.run("--rockskip-upgrade", f"--rockskip-received=jobs/{on}", op=op, on=on).ret == 0
    assert project.contents() == before

    assert project.accept("jobs") == 0
    assert project.formats() == {
        "test_a.torch2.13-cpu": 2,
        "test_a.torch2.13-rocm-gfx942": 2,
        "test_a.torch2.13-cuda": 1,
    }
    for on, op in (matrix | {"2.13-cuda-sm_90": "fused:3"}).items():
        assert project.run("--rockskip-prune", op=op, on=on).ret == 0
    assert len(project.formats()) == 3


def test_a_job_that_did_not_upgrade_is_no_conflict(project):
    project.put(FILE, format=1)
    project.run("--rockskip-received=jobs/windows", op="relu:1")
    project.run("--rockskip-received=jobs/linux", "--rockskip-upgrade", op="relu:1")
    assert project.accept("jobs") == 0
    assert project.formats() == {"test_a.torch2.13-cpu": 2}


def test_an_artifact_from_before_the_upgrade_is_never_relabelled(project, capsys):
    project.put(FILE, "relu:1")
    before = project.contents()
    project.put("out/test_m/test_a.torch2.13-cpu.fx", format=1)
    assert project.accept("out") == 0
    assert project.contents() == before

    late = project.put("out/test_m/test_a.torch2.13-cpu.fx", "tanh", format=1)
    assert project.accept("out") == 0
    assert "older format than the file it replaces" in capsys.readouterr().err
    assert (project.root / FILE).read_text() == late.read_text()
    project.accept("--retire=2.13")
    assert project.formats() == {"test_a.torch2.14-cpu": 1}


def test_workers_tell_a_plain_run_of_older_files_and_upgrade_them_for_all(project):
    project.tests("def test_a(graph_snapshot): graph_snapshot.check(f'relu:{graph_snapshot.platform[-3:]}')")
    project.put("snapshots/test_m/test_a.torch2.13-rocm.fx", on="2.13-rocm-gfx950", format=1)
    project.run("-n1").stdout.fnmatch_lines([OLDER])
    assert project.run("--rockskip-upgrade", "-n2", "--dist=each", on=f"{ROCM} 2.13-rocm-gfx950").ret == 0
    numbers = {path.stem: formats.read(path).facts[0].value for path in project.snapshots.rglob("*.fx")}
    assert numbers == {"test_a.torch2.13-rocm": "950", "test_a.torch2.13-rocm-gfx942": "942"}


@pytest.fixture
def formats_with_other_settings(project, monkeypatch):
    """Format 1 captures `relu` and format 2 `tanh`. The ROCm file is the older."""
    for version, op in ((1, "relu"), (2, "tanh")):
        format = replace(formats.BY_VERSION[version], settings=lambda *_, op=op: {"config": {"op": op}})
        monkeypatch.setitem(formats.BY_VERSION, version, format)
    monkeypatch.setattr(formats, "NEWEST", formats.BY_VERSION[2])
    project.put(FILE, "tanh")
    project.put("snapshots/test_m/test_a.torch2.13-rocm.fx", "relu", ROCM, format=1)

    def run(*args, machine, repeatable):
        body = f"graph_snapshot.check(lambda settings: settings['config']['op'], repeatable={repeatable})"
        project.tests(f"def test_a(graph_snapshot): {body}")
        return project.run(*args, on=ROCM, machine=machine)

    return run


def test_the_settings_are_those_of_the_file_that_is_read(formats_with_other_settings):
    run = formats_with_other_settings
    run(machine=ROCM, repeatable=False).assert_outcomes(passed=1)
    run(machine="2.13-cpu", repeatable=True).assert_outcomes(passed=1)
    wrong_guess = run(machine="2.13-cpu", repeatable=False)
    wrong_guess.stdout.fnmatch_lines(["torch's settings were not those of the file's format 1; upgrade*"])


def test_an_upgrade_compares_with_the_old_settings_and_records_with_the_new(
    project, formats_with_other_settings
):
    run, before = formats_with_other_settings, project.contents()
    run("--rockskip-upgrade", "--snapshot-update", machine=ROCM, repeatable=False).assert_outcomes(failed=1)
    assert project.contents() == before
    run("--rockskip-upgrade", machine=ROCM, repeatable=True).assert_outcomes(passed=1)
    assert project.stored()["test_a.torch2.13-rocm"] == "tanh"
    run(machine=ROCM, repeatable=False).assert_outcomes(passed=1)


def test_a_received_folder_of_the_first_release_is_accepted_as_it_is(project):
    shutil.copytree(RELEASED, project.root, dirs_exist_ok=True)
    expected = project.contents() | {
        name: data for name, data in project.contents("received").items() if name.endswith(".fx")
    }
    assert project.accept("received") == 0
    assert project.contents() == expected and len(expected) == 3


def test_real_checks_pass_and_upgrade_the_first_releases_files(project):
    shutil.copytree(RELEASED, project.root, dirs_exist_ok=True)
    project.write("conftest.py", "")
    (project.root / "model_tests.py").rename(project.root / "test_model.py")
    project.monkeypatch.setenv("ACTIVATION", "tanh")
    result = project.pytester.runpytest_subprocess("test_model.py", "--rockskip-upgrade")
    result.assert_outcomes(passed=1, failed=2)
    versions = {name.partition(".")[0]: one for name, one in project.formats("snapshots/test_model").items()}
    assert versions == {"test_changed": 1, "test_same": 2}
