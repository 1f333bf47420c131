import sys

import pytest

from tests.skips.project import Project, rule

ON_ROCM = "--rockskip-platform=os=linux,gpu=gfx942"
TEST_TORCH = """
    import sys, unittest, pytest

    class TestTorch(unittest.TestCase):
        def test_print(self): ...
        def test_add(self): ...

    if __name__ == "__main__":
        sys.exit(pytest.main([__file__, "-p", "no:xdist", *sys.argv[1:]]))
"""


@pytest.fixture
def project(pytester):
    """With the plugin loaded through its entry point."""
    project = Project(pytester)
    project.write("test_torch.py", TEST_TORCH)
    return project


@pytest.mark.parametrize("settings", ["", "rockskip_snapshot_dir = graphs\nrockskip_other_torch = warn"])
def test_unused_it_prints_nothing_and_imports_neither_torch_nor_either_half(project, settings):
    project.write("pytest.ini", f"[pytest]\n{settings}")
    project.write(
        "conftest.py",
        """
        import sys
        def pytest_unconfigure():
            watched = ("pytest_rockskip", "torch")
            print("loaded:", *sorted(name for name in sys.modules if name.startswith(watched)))
        """,
    )
    result = project.pytester.runpytest_subprocess("--junitxml=junit.xml", "-o", "required_plugins=syrupy")
    result.assert_outcomes(passed=2)
    assert [line for line in result.outlines if line.startswith(("rockskip", "loaded"))] == [
        "loaded: pytest_rockskip pytest_rockskip.plugin"
    ]
    assert project.junit()[0] == {}


@pytest.mark.parametrize(
    ("arguments", "applies"),
    [
        ([], False),
        (["-p", "rockskip"], True),
        (["-p", "rockskip", "--rockskip-bundled=off"], False),
        (["-p", "rockskip", "-o", "rockskip_bundled=off"], False),
        (["-o", "rockskip_bundled=on"], True),
        (["-o", "rockskip_bundled=off", "--rockskip-bundled=on"], True),
    ],
)
def test_when_the_bundled_table_applies(project, arguments, applies):
    result = project.run(ON_ROCM, *arguments, on=None)
    result.assert_outcomes(passed=2 - applies, skipped=int(applies))
    assert ("turn it off with --rockskip-bundled=off" in result.stdout.str()) == applies


def test_addopts_asks_for_it_by_name_too(project):
    project.write("pytest.ini", "[pytest]\naddopts = -prockskip")
    project.run(on="gpu=gfx942").assert_outcomes(passed=1, skipped=1)


def test_a_variable_makes_it_active(project, monkeypatch):
    monkeypatch.setenv("ROCKSKIP_PLATFORM", "os=windows,gpu=gfx1151")
    project.run(on=None).stdout.fnmatch_lines(["rockskip: os=windows,backend=rocm,gpu=gfx1151,*"])


def test_a_file_that_calls_pytest_main_with_autoloading_off(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    result = project.pytester.run(
        sys.executable, "test_torch.py", "-p", "rockskip", ON_ROCM, "--snapshot-update"
    )
    result.assert_outcomes(passed=1, skipped=1)
    result.stdout.fnmatch_lines(["rockskip: *bundled.toml skipped 1 test"])


def test_a_conftest_may_name_the_plugin_with_autoloading_off(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("conftest.py", "pytest_plugins = ['pytest_rockskip.plugin']")
    project.table(rule("test_add"))
    project.run("--snapshot-update").assert_outcomes(passed=1, skipped=1)


def test_beside_randomly_rerunfailures_timeout_and_cov(project, monkeypatch):
    for name in ("randomly", "rerunfailures", "timeout", "cov"):
        pytest.importorskip(f"pytest_{name}")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest")
    project.write(
        "test_a.py",
        """
        import time, pytest

        attempts = []

        def test_known(): raise OSError("known")
        def test_other(): raise OSError("other")
        def test_fixed(): ...

        def test_known_on_the_second_attempt():
            attempts.append(1)
            raise OSError("other" if len(attempts) == 1 else "known")

        @pytest.mark.timeout(0.1, method="signal")
        @pytest.mark.rockskip(action="xfail", error="Timeout", reason="hangs")
        def test_hangs(): time.sleep(600)
        """,
    )
    project.table(
        rule("test_add"), rule("test_known*", "test_other", "test_fixed", action="xfail", error="known")
    )
    arguments = ["test_a.py", "test_torch.py", "--reruns=1", "--cov=.", "--junitxml=junit.xml", ON_ROCM]
    can_time_out = sys.platform != "win32"
    result = project.pytester.runpytest_subprocess(*arguments, "-k", "" if can_time_out else "not hangs")
    expected = {"passed": 1, "skipped": 1, "xfailed": 2 + can_time_out, "failed": 2, "rerun": 3}
    assert result.parseoutcomes() == expected
    assert dict(project.junit()[1])["test_other"]["rockskip.nodeid"] == "test_a.py::test_other"
    result.stdout.fnmatch_lines(["Using --randomly-seed=*", "TOTAL *"])
