import pytest

from tests.skips.project import rule

BROKEN = "import a_module_that_this_platform_lacks\ndef test_a(): ...\n"


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        ("gpu",),
        ("gpu/test_a.py",),
        ("gpu/test_a.py::test_a", "gpu/test_a.py::TestB::test_b[x::y]"),
        ("--doctest-modules", "gpu/test_a.py"),
        ("--import-mode=importlib",),
    ],
)
def test_a_skipped_file_is_one_skip_and_is_not_imported(project, arguments):
    project.write("gpu/test_a.py", BROKEN)
    project.table(rule("test_a.py", reason="needs triton"))
    result = project.run(*arguments)
    result.assert_outcomes(skipped=1)
    result.stdout.fnmatch_lines(
        ["*skipped 1 whole file", "SKIPPED*test_a.py:1: needs triton - rockskip.toml:2"]
    )
    assert result.ret == pytest.ExitCode.OK


def test_a_skipped_package_is_one_skip_for_each_file(project):
    for name in ("__init__.py", "test_a.py", "test_b.py"):
        project.write(f"gpu/{name}", BROKEN)
    project.write("test_c.py", "def test_c(): ...")
    project.table(rule("gpu/"))
    project.run().assert_outcomes(skipped=2, passed=1)


@pytest.mark.skipif(pytest.version_tuple < (8, 1), reason="the failure is not that of a folder's collector")
@pytest.mark.parametrize(
    ("rules", "outcomes"),
    [
        ([rule("gpu/")], {"skipped": 2, "passed": 1}),
        ([rule("gpu/"), rule("test_b.py::test_a", action="run")], {"errors": 1}),
        ([rule("gpu/test_a.py")], {"errors": 1}),
    ],
    ids=["folder", "exemption", "one file"],
)
def test_the_conftest_of_a_skipped_folder_need_not_load(project, rules, outcomes):
    for name in ("conftest.py", "test_a.py", "deep/test_b.py"):
        project.write(f"gpu/{name}", BROKEN)
    project.write("test_c.py", "def test_c(): ...")
    project.table(*rules)
    project.run("--rockskip-strict").assert_outcomes(**outcomes)


def test_a_mistyped_selection_still_finds_no_tests(project):
    project.write("test_a.py", BROKEN)
    project.table(rule("test_a.py"))
    assert project.run("-k", "tpyo").ret == pytest.ExitCode.NO_TESTS_COLLECTED


@pytest.mark.parametrize(
    ("exemption", "outcomes"),
    [
        (rule("test_a.py::test_b", action="run"), {"passed": 1, "skipped": 2}),
        (rule("test_b", action="run"), {"passed": 1, "skipped": 2}),
        (rule("test_a.py", action="run"), {"passed": 3}),
        (rule("test_other.py::test_b", action="run"), {"skipped": 1}),
        (rule("test_a.py::test_b", action="run", when='{ gpu = "gfx942" }'), {"skipped": 1}),
    ],
    ids=["into it", "without a path", "whole", "elsewhere", "not here"],
)
def test_a_run_rule_that_points_into_a_file_has_it_imported(project, exemption, outcomes):
    project.write("test_a.py", "def test_a(): ...\ndef test_b(): ...\ndef test_c(): ...")
    project.table(rule("test_a.py"), exemption)
    project.run().assert_outcomes(**outcomes)


@pytest.mark.parametrize(("pattern", "outcome"), [("test_b", "skipped"), ("test_a.py::test_b", "errors")])
def test_a_failed_import_is_an_error_only_if_a_run_rule_names_the_file(project, pattern, outcome):
    project.write("test_a.py", BROKEN)
    project.table(rule("test_a.py"), rule(pattern, action="run"))
    project.run().assert_outcomes(**{outcome: 1})


def test_only_a_skip_keeps_a_file_from_being_imported(project):
    project.write("test_a.py", BROKEN)
    project.table(rule("test_a.py", action="xfail"))
    project.run().assert_outcomes(errors=1)
