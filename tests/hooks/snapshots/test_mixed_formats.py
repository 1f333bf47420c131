"""Checks, updates, upgrades and `accept` where files have several formats."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_rockskip.graphs import formats
from tests.graphs.store.stand_in import snapshot

FILE = "snapshots/test_m/test_a.torch2.13-cpu.fx"
ROCM = "2.13-rocm-gfx942"
OLDER = "read * older file* that cannot see *; --rockskip-upgrade *"
RELEASED = Path(__file__).with_name("released")


def test_an_older_file_is_compared_on_what_it_holds_until_it_is_upgraded(project):
    project.put(FILE, format=1)
    before = project.contents()
    result = project.run(op="relu:1")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([OLDER])
    project.update(op="relu:2")
    assert project.contents() == before

    result = project.run("--rockskip-upgrade", op="relu:1")
    result.stdout.fnmatch_lines([f"wrote {FILE} (unchanged, in the newest form)"])
    result.stdout.no_fnmatch_line(OLDER)
    assert formats.read(project.root / FILE) == snapshot("relu:1")
    project.run(op="relu:1").stdout.no_fnmatch_line(OLDER)
    project.run(op="relu:2").assert_outcomes(failed=1)


@pytest.mark.parametrize("option", ["--snapshot-update", "--rockskip-received=out"])
def test_a_change_is_written_in_the_newest_form(project, option):
    project.put(FILE, format=1)
    project.run(option, op="tanh:1")
    if "received" in option:
        assert project.accept("out") == 0
    assert formats.read(project.root / FILE) == snapshot("tanh:1")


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
    result.stdout.fnmatch_lines(["read 2 older files *"])
    assert project.formats() == {
        f"test_{n}.torch2.12-cpu": 3 if n == "same" else 1 for n in ("a", "same", "suspect")
    }

    project.update("--rockskip-upgrade")
    assert (project.stored()["test_a.torch2.13-cpu"], project.formats()["test_a.torch2.13-cpu"]) == (
        "tanh",
        3,
    )


def test_another_detail_is_a_change_and_no_upgrade(project):
    project.put(FILE, format=1)
    project.tests("def test_a(graph_snapshot): graph_snapshot.check(detail='budget')")
    project.run("--rockskip-upgrade").assert_outcomes(failed=1)
    project.update().stdout.no_fnmatch_line(OLDER)
    assert project.formats() == {"test_a.torch2.13-cpu": 3}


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
        "test_a.torch2.13-cpu": 3,
        "test_a.torch2.13-rocm-gfx942": 3,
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
    assert project.formats() == {"test_a.torch2.13-cpu": 3}


def test_an_artifact_from_before_the_upgrade_is_never_relabelled(project, capsys):
    project.put(FILE, "relu:1")
    before = project.contents()
    project.put("out/test_m/test_a.torch2.13-cpu.fx", format=1)
    assert project.accept("out") == 0
    assert project.contents() == before

    late = project.put("out/test_m/test_a.torch2.13-cpu.fx", "tanh", format=1)
    assert project.accept("out") == 0
    assert "holds less than the file that it replaces" in capsys.readouterr().err
    assert formats.read(project.root / FILE) == replace(formats.read(late), format=3)
    project.accept("--retire=2.13")
    assert formats.read(project.root / FILE.replace("2.13", "2.14")).older_parts == formats.FIRST_PARTS


def test_workers_tell_a_plain_run_of_older_files_and_upgrade_them_for_all(project):
    project.tests("def test_a(graph_snapshot): graph_snapshot.check(f'relu:{graph_snapshot.platform[-3:]}')")
    project.put("snapshots/test_m/test_a.torch2.13-rocm.fx", on="2.13-rocm-gfx950", format=1)
    project.run("-n1").stdout.fnmatch_lines([OLDER])
    assert project.run("--rockskip-upgrade", "-n2", "--dist=each", on=f"{ROCM} 2.13-rocm-gfx950").ret == 0
    numbers = {path.stem: formats.read(path).facts[0].value for path in project.snapshots.rglob("*.fx")}
    assert numbers == {"test_a.torch2.13-rocm": "950", "test_a.torch2.13-rocm-gfx942": "942"}


@pytest.fixture
def formats_with_other_settings(project):
    """The settings of format 1 capture `relu`, and the newest `tanh`. The ROCm file is the older."""
    project.put(FILE, "tanh")
    project.put("snapshots/test_m/test_a.torch2.13-rocm.fx", "relu", ROCM, format=1)

    def run(*args, machine, repeatable, op="relu"):
        chosen = (
            "'tanh' if 'shape_padding' in settings['torch._inductor.config'] else os.environ['STAND_IN_OP']"
        )
        body = f"graph_snapshot.check(lambda settings: {chosen}, repeatable={repeatable})"
        project.tests(f"def test_a(graph_snapshot): {body}")
        return project.run(*args, op=op, on=ROCM, machine=machine)

    return run


def test_the_settings_are_those_of_the_file_that_is_read(formats_with_other_settings):
    run = formats_with_other_settings
    run(machine=ROCM, repeatable=False).assert_outcomes(passed=1)
    run(machine="2.13-cpu", repeatable=True).assert_outcomes(passed=1)
    wrong_guess = run(machine="2.13-cpu", repeatable=False)
    wrong_guess.stdout.fnmatch_lines(["torch's settings were not those that the file was recorded with*"])


def test_an_upgrade_compares_with_the_old_settings_and_records_with_the_new(
    project, formats_with_other_settings
):
    run, before = formats_with_other_settings, project.contents()
    run("--rockskip-upgrade", machine=ROCM, repeatable=False).assert_outcomes(failed=1)
    assert project.contents() == before
    run("--rockskip-upgrade", machine=ROCM, repeatable=True).assert_outcomes(passed=1)
    assert project.stored()["test_a.torch2.13-rocm"] == "tanh"
    run(machine=ROCM, repeatable=False).assert_outcomes(passed=1)


@pytest.mark.parametrize("repeatable", [True, False])
def test_what_is_received_passes_once_it_is_accepted(project, formats_with_other_settings, repeatable):
    options = dict(machine=ROCM, repeatable=repeatable, op="sin")
    formats_with_other_settings("--rockskip-received=out", **options).assert_outcomes(failed=1)
    assert project.accept("out") == 0
    formats_with_other_settings(**options).assert_outcomes(passed=1)


def test_a_received_folder_of_the_first_release_is_accepted_whole(project):
    shutil.copytree(RELEASED, project.root, dirs_exist_ok=True)
    assert project.accept("received") == 0
    assert len(project.contents()) == 3
    for path in project.root.glob("received/*/*.fx"):
        accepted = formats.read(project.snapshots / "test_model" / path.name)
        assert accepted == replace(formats.read(path), format=3)


def test_real_checks_pass_and_upgrade_the_first_releases_files(project):
    shutil.copytree(RELEASED, project.root, dirs_exist_ok=True)
    project.write("conftest.py", "")
    (project.root / "model_tests.py").rename(project.root / "test_model.py")
    project.monkeypatch.setenv("ACTIVATION", "tanh")
    result = project.pytester.runpytest_subprocess("test_model.py", "--rockskip-upgrade")
    result.assert_outcomes(passed=1, failed=2)
    versions = {name.partition(".")[0]: one for name, one in project.formats("snapshots/test_model").items()}
    assert versions == {"test_changed": 1, "test_same": 3}
