import pytest

from pytest_rockskip.hooks.skipping.coverage import coverage_of
from tests.skips.project import rule


@pytest.fixture
def suite(project):
    project.write("a/test_one.py", "def test_a(): ...\nclass TestB:\n    def test_b(self): ...")
    project.write("a/test_two.py", "def test_c(): ...")
    project.write("b/test_one.py", "def test_d(): ...")
    project.write("pytest.ini", "[pytest]\naddopts = --import-mode=importlib\nrockskip_strict = true")
    project.write("b/notes.txt", "")
    project.write(".venv/test_hidden.py", "")
    return project


@pytest.mark.parametrize(
    ("pattern", "arguments", "is_dead"),
    [
        ("test_two.py::test_gone", (), True),
        ("test_two.py::test_gone", ("a/test_two.py", "--collect-only"), True),
        ("test_two.py::test_gone", ("-k", "test_a"), True),
        ("test_two.py::test_gone", ("b",), False),
        ("test_two.py::test_gone", ("a/test_two.py::test_c",), False),
        ("test_two.py::test_c", ("-k", "test_a"), False),
        ("test_two.py::test_c", ("--deselect=a/test_two.py::test_c",), False),
        ("a/test_one.py::test_a", ("a/test_one.py::TestB",), False),
        ("test_one.py::test_d", ("a",), False),
        ("a/::test_c", ("a/test_one.py",), False),
        ("a/::test_d", ("a",), True),
        ("test_gone", (), True),
        ("test_d", ("a",), False),
        ("test_d", ("--ignore=b",), False),
        ("test_gone", ("-o", "testpaths=a"), True),
        ("test_absent.py::test_a", (), True),
        ("test_absent.py", ("a/test_two.py::test_c",), True),
        ("gone/", ("b",), True),
        ("test_one.py::test_d", ("-o", "testpaths=a/test_two.py"), False),
        ("notes.txt", (), False),
        (".venv/test_hid*.py", (), False),
    ],
)
def test_a_pattern_is_dead_only_if_all_that_it_could_match_was_seen(suite, pattern, arguments, is_dead):
    suite.table(rule(pattern))
    result = suite.run(*arguments)
    assert result.ret == int(is_dead)
    assert (f"rockskip.toml:3: {pattern!r} matches no test" in result.outlines) == is_dead


@pytest.mark.parametrize("first_line", ["import pytest; pytest.importorskip('absent')", "raise ImportError"])
def test_a_file_that_did_not_load_is_no_evidence(suite, first_line):
    suite.write("a/test_two.py", f"{first_line}\ndef test_c(): ...")
    suite.table(rule("test_two.py::test_c", "test_c"))
    suite.run().stdout.no_fnmatch_line("*matches no test*")


def test_an_interrupted_collection_is_no_evidence(suite):
    suite.write("b/test_one.py", "raise KeyboardInterrupt")
    suite.table(rule("test_two.py::test_c"))
    result = suite.pytester.runpytest("--rockskip-platform=backend=cpu", no_reraise_ctrlc=True)
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.no_fnmatch_line("*matches no test*")


def test_last_failed_is_no_evidence(suite):
    suite.write("a/test_two.py", "def test_c(): ...\ndef test_fails(): assert False")
    suite.table(rule("test_two.py::test_c", "test_d"))
    suite.run()
    suite.run("--lf").stdout.no_fnmatch_line("*matches no test*")


def test_skipped_files_other_platforms_and_the_bundled_table_are_not_dead(suite):
    suite.write("test_nn.py", "def test_new(): ...")
    suite.table(rule("test_two.py", "test_two.py::test_c"), rule("test_gone", when='{ gpu = "sm_90" }'))
    assert suite.run("--rockskip-bundled=on", on="gpu=gfx942").ret == pytest.ExitCode.OK


def test_an_expired_rule_applies_but_fails_a_strict_run(suite):
    marker = "pytest.mark.rockskip(gpu='sm_90', expires='2020-01-03', reason='r')"
    suite.write("test_m.py", f"import pytest\n@{marker}\ndef test_m(): ...")
    suite.table(rule("test_a", expires="2020-01-02"), rule("test_c", expires="2999-01-01"))
    result = suite.run()
    result.assert_outcomes(skipped=2, passed=3)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    expired = [line for line in result.outlines if "the rule expired" in line]
    assert expired == [
        "rockskip.toml:2: the rule expired on 2020-01-02",
        "test_m.py:2: the rule expired on 2020-01-03",
    ]
    assert suite.run("-o", "rockskip_strict=false").ret == pytest.ExitCode.OK


def test_what_each_rule_covered(suite):
    suite.table(
        rule("a/test_one.py::*", "b/"),
        rule("a/test_one.py::TestB", action="run"),
        rule("*", when='{ os = "macos" }'),
    )
    run = suite.pytester.inline_run("--rockskip-platform=os=linux,backend=cpu")
    (coverage,) = coverage_of(run.getcall("pytest_sessionfinish").session.config)
    assert [(covered.applies, covered.tests + covered.files) for covered in coverage.rules] == [
        (True, ("a/test_one.py::test_a", "b/test_one.py")),
        (True, ("a/test_one.py::TestB::test_b",)),
        (False, ()),
    ]
