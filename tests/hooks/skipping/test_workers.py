import pytest

from tests.skips.project import rule

TWO_GPUS = ("gpu=gfx942", "gpu=gfx950")


def only_on(gpu):
    """A test file that no other GPU can import."""
    return f"""
        import os, pytest
        assert os.environ["ROCKSKIP_PLATFORM"] == "gpu={gpu}"

        @pytest.mark.parametrize("text", ["a::b", *"cdefg"])
        def test_{gpu}(text, rockskip_platform): assert rockskip_platform.gpu == "{gpu}"
    """


@pytest.fixture
def one_file_each(project):
    project.write("test_942.py", only_on("gfx942"))
    project.write("test_950.py", only_on("gfx950"))
    project.table(
        rule("test_942.py", unless='{ gpu = "gfx942" }'), rule("test_950.py", unless='{ gpu = "gfx950" }')
    )
    return project


def test_workers_give_the_results_of_one_process(project):
    project.write("test_broken.py", "raise ImportError")
    project.write(
        "test_a.py",
        """
        def test_skip(): ...
        def test_pass(): ...
        def test_known(): raise OSError("known")
        def test_other(): raise OSError("other")
        """,
    )
    project.table(
        rule("test_broken.py", "test_skip", "test_a.py::test_gone"),
        rule("test_known", "test_other", action="xfail", error="known"),
    )
    arguments = ("--rockskip-strict", "--rockskip-platform=gpu=gfx942")
    alone = project.run(*arguments, "--junitxml=alone.xml", on=None)
    shared = project.run_with_xdist("-n2", *arguments, "--junitxml=shared.xml")
    for result in (alone, shared):
        result.assert_outcomes(passed=1, skipped=2, xfailed=1, failed=1)
    said = [[line for line in result.outlines if line.startswith("rockskip")] for result in (alone, shared)]
    assert said[0] == said[1]
    assert "rockskip.toml:3: 'test_a.py::test_gone' matches no test" in said[1]
    junits = [(suite, dict(cases)) for suite, cases in map(project.junit, ("alone.xml", "shared.xml"))]
    assert junits[0] == junits[1]


def test_each_worker_applies_its_own_rules_and_labels_its_results(one_file_each):
    one_file_each.write("test_both.py", "def test_both(): ...")
    with (one_file_each.path / "rockskip.toml").open("a") as table:
        table.write(rule("test_both", "test_both.py::test_gone", when='{ gpu = "gfx950" }', action="xfail"))
    result = one_file_each.run_on_workers(TWO_GPUS, "--rockskip-strict", "--junitxml=junit.xml", dist="each")
    result.assert_outcomes(passed=13, failed=1, skipped=2)
    result.stdout.fnmatch_lines(["rockskip.toml:*test_gone' matches no test on *gpu=gfx950*"])
    ran_on = [labels["rockskip.platform"] for name, labels in one_file_each.junit()[1] if name == "test_both"]
    assert sorted(platform.split(",")[2] for platform in ran_on) == list(TWO_GPUS)


def test_workers_that_skip_different_files_share_one_collection_also_after_a_crash(one_file_each):
    one_file_each.write("test_0.py", "import os\ndef test_crash(): os._exit(1)")
    result = one_file_each.run_on_workers(TWO_GPUS, "--junitxml=junit.xml")
    outcomes = result.parseoutcomes()
    assert outcomes["failed"] == 1
    assert outcomes.get("passed", 0) + outcomes["skipped"] == 12 + 2
    crash = dict(one_file_each.junit()[1])["test_crash"]
    assert crash["rockskip.nodeid"] == "test_0.py::test_crash"
    assert "gpu=gfx9" in crash["rockskip.platform"]


def test_a_worker_that_dies_while_collecting_holds_up_no_other(project):
    project.write(
        "test_a.py",
        """
        import os
        if os.environ["PYTEST_XDIST_WORKER"] == "gw0":
            os._exit(1)
        def test_a(): ...
        """,
    )
    project.run_with_xdist("-n2", "--rockskip-platform=backend=cpu").assert_outcomes(passed=1)


def test_a_workers_bad_platform_stops_the_run(project):
    project.write("test_a.py", "def test_a(): ...")
    project.table(rule("test_a"))
    result = project.run_on_workers(["gpu=gfx942", "gpu=mi300"])
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: worker gw1: in ROCKSKIP_PLATFORM: 'mi300' is not a GPU target*"])


def test_a_worker_that_lacks_the_variable_gets_the_controllers_tables(project, monkeypatch):
    project.write("test_a.py", "def test_a(): ...")
    project.table(rule("test_a"), name="ci.toml")
    monkeypatch.setenv("ROCKSKIP_TABLES", "ci.toml")
    project.run_with_xdist("--dist=load", "--tx=popen//env:ROCKSKIP_TABLES=").assert_outcomes(skipped=1)
