"""A real run is recorded, and is then green."""

import concurrent.futures.process  # noqa: F401 (an inner run would import a second copy, which pickle refuses)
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
    assert errorless == []
    assert ("RuntimeError: kernel launch aborted",) in [rule.error for rule in rules()]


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


@both_formats
@pytest.mark.usefixtures("forked")
def test_a_recorded_error_accepts_no_other_bug(pytester, output, monkeypatch):
    pytester.makepyfile(
        test_x="""
        import concurrent.futures, multiprocessing, os, unittest, pytest

        def launch(): raise OSError("a new bug" if os.environ.get("NEW") else "no kernel")
        def close(a, b): raise AssertionError(f"Scalars are not close!\\n\\nExpected {a} but got {b}.")

        @pytest.mark.forked
        def test_forked(): launch()
        def test_pool():
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                pool.submit(launch).result()
        def test_wrapped():
            try: launch()
            except OSError as error: raise RuntimeError("the worker failed") from error
        def test_expected():
            with pytest.raises(OSError, match="bad shape"): launch()
        def test_rounding(): close(1.0, "nan" if os.environ.get("NEW") else 1.0001)
        def test_doctest():
            '''
            >>> launch()
            '''

        class TestUnit(unittest.TestCase):
            def test_third_failure(self):
                self.addCleanup(launch)
                self.addCleanup(self.fail, "a stream leaked")
                raise KeyError("weight")
        """
    )
    arguments = [HERE, "--doctest-modules"]
    pytester.runpytest(*arguments, output)
    record()
    assert pytester.runpytest(*arguments).ret == 0
    assert [rule.error for rule in rules() if rule.finite] == [
        ("AssertionError: Scalars are not close! Expected 1.0 but got 1.000*.",)
    ]
    monkeypatch.setenv("NEW", "1")
    pytester.runpytest(*arguments).assert_outcomes(failed=6, errors=1, xfailed=1, passed=1)


@both_formats
@pytest.mark.usefixtures("forked")
def test_a_forked_test_that_dies_has_crashed_and_one_that_ruins_its_device_harms_no_other(pytester, output):
    pytester.makepyfile(
        test_x="""
        import os
        def test_a(): raise OSError("HIP error: an illegal memory access was encountered")
        def test_b(): os.kill(os.getpid(), 9)
        def test_c(): os._exit(3)
        def test_d(): raise OSError("no kernel")
        """
    )
    pytester.runpytest(HERE, "--forked", output)
    record()
    assert [action(f"test_x.py::test_{name}", GFX942) for name in "abcd"] == [
        "xfail",
        "skip",
        "skip",
        "xfail",
    ]


@both_formats
@pytest.mark.parametrize("known", [[], ['tests = ["test_n[1]"]; action = "xfail"']])
def test_after_a_fatal_device_error_only_the_first_test_gets_a_rule(pytester, output, known):
    pytester.makepyfile(
        test_x="""
        import pytest
        ERRORS = ["no kernel", "CUDA error: device-side assert triggered", "cuDNN has no handle", "again"]
        @pytest.mark.parametrize("n", range(4))
        def test_n(n): raise OSError(ERRORS[n])
        """
    )
    table(*known)
    pytester.runpytest(HERE, output)
    result = rockskip("record", "out", "--write")
    assert [action(f"test_x.py::test_n[{n}]", GFX942) for n in range(4)] == ["xfail", "skip", None, None]
    assert result.status == 1
    assert "2 tests failed on" in result.err and "`rockskip triage`" in result.err


@both_formats
@pytest.mark.skipif(pytest.version_tuple < (9,), reason="needs the subtests fixture")
def test_a_subtest_that_passes_on_the_rerun(pytester, output, monkeypatch):
    pytest.importorskip("pytest_rerunfailures")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:randomly")
    pytester.makepyfile("""
        attempts = []
        def test_a(subtests):
            attempts.append(1)
            with subtests.test():
                if len(attempts) == 1: raise OSError("cold start")
    """)
    pytester.runpytest(HERE, output, "--reruns=1")
    record()
    assert [(rule.action, rule.error) for rule in rules()] == [("flaky", ("OSError: cold start",))]


@both_formats
def test_classes_that_spell_out_their_parameters(pytester, output):
    pytester.makepyfile("""
        def test_fill(self): raise OSError("no kernel")
        def test_sum(self): pass
        for text in ["axes=[0, 1], rate=0.5", "op=aten::add", "range=(0, 1]", "file=a/b.py", "open=["]:
            name = f"TestGrid_{{{text}}}"
            globals()[name] = type(name, (), {"test_fill": test_fill, "test_sum": test_sum})
        del test_fill, test_sum
    """)
    pytester.runpytest(HERE, output)
    record()
    pytester.runpytest(HERE, "--rockskip-strict").assert_outcomes(xfailed=5, passed=5)


def test_a_crash_spares_the_inherited_namesake_that_it_kept_from_running(pytester):
    pytester.makepyfile(
        base="class Base:\n    def test_add(self): raise OSError('no kernel')",
        test_x="import os, base\ndef test_add(): os._exit(3)\nclass TestOther(base.Base): ...",
    )
    pytester.syspathinsert()
    pytester.runpytest_subprocess(HERE, "--rockskip-log=out")
    record()
    pytester.runpytest(HERE, "--rockskip-log=out").assert_outcomes(skipped=1, failed=1)
    record()
    pytester.runpytest(HERE).assert_outcomes(skipped=1, xfailed=1)
