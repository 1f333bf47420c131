"""A real run is recorded, and is then green."""

import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.version import Version

from tests.command import rockskip, table
from tests.upkeep.record.results import GFX942, GFX950, action, rules

HERE = f"--rockskip-platform={GFX942}"

both_formats = pytest.mark.parametrize("output", ["--junitxml=out/a.xml", "--rockskip-log=out"])


def record():
    result = rockskip("record", "out", "--write")
    assert result.status == 0, result.err
    assert "Nothing to record" in rockskip("record", "out", "--write").out


@both_formats
@pytest.mark.parametrize("style", ["--tb=auto", "--tb=native"])
def test_every_kind_of_failure(pytester, output, style):
    pytester.makepyfile(
        test_broken="import no_such_module",
        test_syntax="def (",
        test_x="""
        import subprocess, unittest, pytest

        @pytest.fixture
        def bad_setup(): raise OSError("the device is busy")
        @pytest.fixture
        def bad_teardown():
            yield
            raise OSError("the stream leaked")

        def test_passes(): pass
        def test_assert(): assert [1, 2] == [1, 3]
        def test_message(): assert object() is None, "results differ\\nin two lines"
        def test_generated(): compile("a b", "kernel.py", "exec")
        def test_bare(): raise NotImplementedError
        def test_long(): raise ValueError("mismatch " * 200)
        def test_colour(): raise ValueError("\\x1b[31mcompiler\\x1b[0m gave up\\0")
        def test_library(): raise subprocess.CalledProcessError(3, "hipcc")
        def test_fail(): pytest.fail("gave up", pytrace=False)
        def test_setup(bad_setup): pass
        def test_teardown(bad_teardown): pass
        def test_twice(bad_teardown): raise KeyError("weight")
        def test_fixture(no_such_fixture): pass
        def test_wrapped():
            try: raise RuntimeError("kernel launch aborted")
            except RuntimeError as error: raise Exception("Caused by sample input at index 0") from error
        @pytest.mark.xfail(strict=True, reason="known")
        def test_strict(): pass
        @pytest.mark.parametrize("text", ["a::b", "a b", "[", "é", "fine"])
        def test_ids(text): assert text == "fine"
        def test_doctest():
            '''
            >>> 1
            2
            '''

        class TestUnit(unittest.TestCase):
            def test_subtests(self):
                for error in (TypeError("wrong layout"), IndexError("axis is missing")):
                    with self.subTest(kind=type(error).__name__):
                        raise error
            @unittest.expectedFailure
            def test_unexpected(self): pass
        """,
    )
    arguments = [HERE, "--doctest-modules", "--continue-on-collection-errors"]
    assert pytester.runpytest(*arguments, output, style).ret == 1
    record()
    assert pytester.runpytest(*arguments).ret == 0
    assert action("test_x.py::test_passes", GFX942) is action("test_x.py::test_ids[fine]", GFX942) is None
    errorless = [
        p.text for rule in rules() if rule.action != "skip" and not rule.error for p in rule.patterns
    ]
    assert errorless == ["/test_x.py::test_x.test_doctest"]
    assert "RuntimeError: kernel launch aborted" in [rule.error for rule in rules()]


@both_formats
@pytest.mark.skipif(sys.version_info < (3, 11) or pytest.version_tuple < (9,), reason="needs newer features")
def test_exception_groups_and_the_subtests_fixture(pytester, output):
    pytester.makepyfile("""
        def test_one(): raise ExceptionGroup("tasks", [ValueError("stream closed")])
        def test_two(): raise ExceptionGroup("tasks", [ValueError("a"), KeyError("b")])
        def test_subtests(subtests):
            for number in range(3):
                with subtests.test(number=number):
                    assert number == 1
    """)
    pytester.runpytest(HERE, output)
    record()
    assert pytester.runpytest(HERE).ret == 0
    assert all(rule.action == "xfail" and rule.error for rule in rules())


@both_formats
def test_tests_that_no_longer_fail_as_their_rule_says(pytester, output):
    pytester.makepyfile(
        test_x="""
        import os, pytest
        def test_differently(): raise ValueError("a newer problem")
        def test_fixed(): assert not os.path.exists("relapse"), "something else"
        @pytest.mark.rockskip(action="xfail", error="older", reason="why")
        def test_marked(): pass
        """
    )
    table('tests = ["test_differently", "test_fixed"]; action = "xfail"; error = "an older problem"')
    pytester.runpytest(HERE, output).assert_outcomes(failed=3)
    record()
    assert pytester.runpytest(HERE).ret == 0
    Path("relapse").touch()
    pytester.runpytest(HERE).assert_outcomes(failed=1, xfailed=1, xpassed=1)


@both_formats
def test_reruns(pytester, output, monkeypatch):
    pytest.importorskip("pytest_rerunfailures")
    if "junit" in output and Version(metadata.version("pytest-rerunfailures")).major < 16:
        pytest.skip("its JUnit file keeps only a test's last attempt")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:randomly")
    pytester.makepyfile(
        test_x="""
        attempts = []
        def test_passes(): pass
        def test_always(): raise ValueError("always broken")
        def test_at_first():
            attempts.append(1)
            if len(attempts) == 1: raise ValueError("cold start")
        """
    )
    pytester.runpytest(HERE, output, "--reruns=2")
    record()
    names = ("test_passes", "test_always", "test_at_first")
    assert [action(f"test_x.py::{name}", GFX942) for name in names] == [None, "xfail", "flaky"]
    assert pytester.runpytest(HERE).ret == 0


@both_formats
def test_a_class_that_cannot_be_collected_is_reported(pytester, output):
    pytester.makepyfile(
        test_x="""
        import pytest
        class TestC:
            @pytest.mark.parametrize("a", [1])
            def test_a(self): pass
        """
    )
    pytester.runpytest(HERE, output)
    result = rockskip("record", "out", "--write")
    assert result.status == 1
    assert "test_x.py::TestC on " in result.err


@pytest.mark.parametrize(
    ("source", "killer"),
    [("def test_a(): pass\ndef test_b(): os._exit(3)", "/test_x.py::test_b"), ("os._exit(3)", "/test_x.py")],
)
def test_the_log_names_what_killed_a_run(pytester, source, killer):
    pytester.makepyfile(test_x=f"import os\n{source}")
    assert pytester.runpytest_subprocess(HERE, "--rockskip-log=out").ret == 3
    assert "overridden" in rockskip("record", "out").err
    record()
    assert [(rule.action, rule.patterns[0].text) for rule in rules()] == [("skip", killer)]


def test_the_log_names_a_file_that_exits_on_import(pytester):
    pytester.makepyfile(test_x="raise SystemExit(0)", test_y="def test_a(): pass")
    pytester.runpytest(HERE, "--rockskip-log=out")
    record()
    pytester.runpytest(HERE).assert_outcomes(passed=1, skipped=1)


def test_an_interrupted_test_is_not_blamed(pytester):
    pytester.makepyfile("def test_a(): raise KeyboardInterrupt")
    pytester.runpytest(HERE, "--rockskip-log=out", no_reraise_ctrlc=True)
    result = rockskip("record", "out")
    assert result.status == 0
    assert "interrupted" in result.err


def test_a_log_folder_that_cannot_be_made_stops_the_run(pytester):
    Path("out").touch()
    result = pytester.runpytest("--rockskip-log=out")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--rockskip-log: cannot write*"])


def test_workers_on_different_gpus(pytester):
    pytester.makepyfile(
        test_x="""
        import os
        def test_a(rockskip_platform): assert rockskip_platform.gpu == "gfx942"
        def test_b(rockskip_platform):
            if rockskip_platform.gpu == "gfx942": os._exit(1)
        """
    )
    workers = [f"--tx=popen//env:ROCKSKIP_PLATFORM={platform}" for platform in (GFX942, GFX950)]
    pytester.runpytest(
        "--dist=each", *workers, "--max-worker-restart=0", "--rockskip-log=logs", "--junitxml=a.xml"
    )
    assert rockskip("record", "logs").out == rockskip("record", "a.xml").out
    assert rockskip("record", "logs", "a.xml", "--write").status == 0
    actions = [action(f"test_x.py::{name}", gpu) for name in ("test_a", "test_b") for gpu in (GFX942, GFX950)]
    assert actions == [None, "xfail", "skip", None]
