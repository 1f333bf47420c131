import os

import pytest

from tests.docs_examples import blocks
from tests.skips.project import rule


@pytest.fixture
def lettered(project):
    """Five tests, and for each a table that skips it."""
    project.write("test_all.py", "".join(f"def test_{letter}(): ...\n" for letter in "abcde"))
    for letter in "abcd":
        project.table(rule(f"test_{letter}"), name=f"ci/{letter}.toml")
    project.table(rule("test_e"))
    return project


def test_every_named_table_applies_once_in_place_of_the_default(lettered, monkeypatch):
    lettered.write("pytest.ini", "[pytest]\nrockskip_tables = ci\\a.toml")
    monkeypatch.chdir("ci")
    monkeypatch.setenv("ROCKSKIP_TABLES", os.pathsep.join(["b.toml", "c.toml"]))
    result = lettered.run("..", "--rockskip-table=d.toml", "--rockskip-table=../ci/a.toml")
    result.assert_outcomes(skipped=4, passed=1)
    result.stdout.fnmatch_lines(
        ["rockskip tables: ci/d.toml, ci/a.toml, ci/b.toml, ci/c.toml", "rockskip: ci/a.toml skipped 1 test"]
    )


@pytest.mark.parametrize(
    ("value", "outcomes"),
    [
        ("ci/a.toml ci/b.toml", {"skipped": 2, "passed": 3}),
        ("ci/a.toml, 'my c.toml'", {"skipped": 2, "passed": 3}),
        ("my c.toml\n  ci/a.toml", {"skipped": 2, "passed": 3}),
        ("ci/a.toml ci/missing.toml", None),
    ],
)
def test_the_ini_file_names_tables_on_one_line_or_several(lettered, value, outcomes):
    lettered.table(rule("test_c"), name="my c.toml")
    lettered.write("pytest.ini", f"[pytest]\nrockskip_bundled = no\nrockskip_tables = {value}")
    result = lettered.run()
    if outcomes:
        result.assert_outcomes(**outcomes)
    else:
        result.stderr.fnmatch_lines(["*missing.toml: cannot read it*"])


def test_the_manuals_hook_adds_to_the_default_table(lettered):
    lettered.write("conftest.py", blocks("docs/skip-tables.md", "python")[1])
    lettered.table(rule("test_a"), name="ci/nightly.toml")
    lettered.run().assert_outcomes(skipped=2, passed=3)


def test_the_hooks_work_from_a_conftest_that_is_loaded_during_collection(project):
    project.write(
        "deep/er/conftest.py",
        """
        from pathlib import Path
        def pytest_rockskip_tables(): return [Path(__file__).with_name("local.toml")]
        def pytest_rockskip_tags(): return ["late"]
        """,
    )
    project.write("deep/er/test_a.py", "def test_a(): ...\ndef test_b(): ...")
    project.write("deep/er/test_broken.py", "raise ImportError")
    local = rule("test_a", "test_broken.py", when='{ tag = "late" }')
    project.table('tags = ["late"]\n', local, name="deep/er/local.toml")
    project.run(on=None).assert_outcomes(skipped=2, passed=1)
    project.run().stdout.fnmatch_lines(["rockskip: the tests ran on *,tag=late"])
    project.write("deep/er/local.toml", "version = 2")
    result = project.run()
    assert result.ret in (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERRUPTED)
    assert "local.toml:1: the table has format version 2" in result.stdout.str() + result.stderr.str()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--rockskip-table=absent.toml"], "*absent.toml: cannot read it*"),
        (["--rockskip-table=ci"], "*ci: cannot read it*"),
        (["--rockskip-table=test_all.py"], "test_all.py:1: not valid TOML*"),
        (["-o", "rockskip_bundled=maybe"], "*rockskip_bundled must be on or off*"),
        (["-o", "rockskip_strict=maybe"], "*bad value*maybe*"),
        (["--rockskip-platform=gpu=mi300"], "*'mi300' is not a GPU target*"),
    ],
)
def test_bad_input_stops_the_run_before_any_test(lettered, arguments, message):
    result = lettered.run(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: {message}"])
    result.stdout.no_fnmatch_line("*passed*")


def test_off_ignores_all_rules(lettered):
    result = lettered.run("--rockskip-mode=off", "--rockskip-bundled=on", "--rockskip-strict")
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(["rockskip: all rules are ignored*"])


def test_the_manuals_table(project):
    project.write("rockskip.toml", blocks("docs/skip-tables.md", "toml")[0])
    project.write("test_rnn.py", "def test_dropout_state(): raise RuntimeError('miopenStatusUnknownError')")
    project.write("test_fork.py", "def test_fork(): ...")
    project.run(on="os=windows,gpu=gfx1101,torch=2.13,tag=asan").assert_outcomes(xfailed=1, skipped=1)
    project.run(on="os=windows,gpu=gfx1101,torch=2.13,rocm=7.14").assert_outcomes(failed=1, passed=1)
