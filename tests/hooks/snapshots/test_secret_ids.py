"""A secret in a test's id reaches no file's name and no received folder. It is made up."""

import pytest

from pytest_rockskip import secrecy
from pytest_rockskip.graphs.store.file_names import stem_of

SOURCE = """
    @pytest.mark.parametrize("login", ["zebra-crossing", "1-/home/zebra/data", "https://ci:zebra@example.org"])
    def test_a(graph_snapshot, login): graph_snapshot.check()
    def test_b(graph_snapshot): graph_snapshot.check(name="zebra-crossing")
"""


@pytest.fixture(autouse=True)
def suite(project, monkeypatch):
    monkeypatch.setattr(secrecy, "_seen_values", set())
    monkeypatch.setenv("SERVICE_PASSWORD", "zebra-crossing")
    project.tests(SOURCE)


def leaks(project, folder):
    files = project.contents(folder)
    assert files
    return [name for name, data in files.items() if b"zebra" in name.encode() + data]


def test_new_files_hide_it_and_are_found_without_the_variable(project):
    failed = project.run("--rockskip-received=out")
    failed.stdout.fnmatch_lines(["to record it: pytest test_m.py::test_a --snapshot-update"])
    assert project.accept("out") == 0
    assert leaks(project, "out") == leaks(project, "snapshots") == []

    project.monkeypatch.delenv("SERVICE_PASSWORD")
    secrecy._seen_values.clear()
    project.run("--rockskip-received=green", "--rockskip-prune").assert_outcomes(passed=4)
    assert len(project.contents()) == 4 and leaks(project, "green") == []


@pytest.mark.parametrize(("option", "op"), [("--snapshot-update", "tanh"), ("--rockskip-upgrade", "relu")])
def test_files_that_a_release_named_are_found_and_renamed_when_written(project, option, op):
    stem = stem_of(["test_a[zebra-crossing]"])
    project.tests(
        SOURCE.replace('"zebra-crossing", "1-', '"zebra-crossing"])  # ').partition("    def test_b")[0]
    )
    project.put(f"snapshots/test_m/{stem}.torch2.13-cpu.fx")
    project.put(f"snapshots/test_m/{stem}.torch2.13-rocm.fx", "fused", "2.13-rocm-gfx942")

    project.run("--rockskip-received=out", "--rockskip-prune").assert_outcomes(passed=1)
    assert leaks(project, "out") == [] and len(leaks(project, "snapshots")) == 2
    project.run(option, op=op).assert_outcomes(passed=1)
    assert leaks(project, "snapshots") == []
    assert sorted(project.stored().values()) == ["fused", op]
