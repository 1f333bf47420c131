"""From a red suite to its rules. pytest runs in this process, except where a test has to end its worker."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from tests.command import rockskip, table, write
from tests.supervised import FAKE_GPU, pytest_in_this_process, quick_workers  # noqa: F401
from tests.upkeep.record.results import GFX942, GFX950, action, rules

in_process = pytest.mark.usefixtures("pytest_in_this_process")
in_workers = pytest.mark.usefixtures("quick_workers")


def triage(*arguments):
    return rockskip("triage", f"--platform={GFX942}", "--repeat=1", *arguments)


def actions():
    """By the name of each test that has a rule."""
    return {pattern.text.rpartition("::")[2]: rule.action for rule in rules() for pattern in rule.patterns}


def plain_run(pytester):
    plugin = ["-p", "pytest_rockskip.plugin"] if "PYTEST_DISABLE_PLUGIN_AUTOLOAD" in os.environ else []
    result = pytester.runpytest(*plugin, f"--rockskip-platform={GFX942}")
    return result.ret, {word: count for word, count in result.parseoutcomes().items() if "warn" not in word}


@in_workers
def test_crashes_hangs_and_fatal_imports_cost_one_test_or_file_each(pytester, capfd):
    pytester.makepyfile(
        test_aborts="import os; os.abort()",
        test_exits="raise SystemExit('no GPU')",
        test_x="""
        import os, time, pytest
        @pytest.fixture(scope="session")
        def server():
            with open("server", "a") as log: log.write("(")
            yield
            with open("server", "a") as log: log.write(")")
        prepared, wedged = [], []
        def test_prepares(): prepared.append(1)
        def test_crashes(): os._exit(139)
        def test_disturbed(): assert not prepared, "state from an earlier test"
        def test_hangs(): time.sleep(600)
        @pytest.mark.parametrize("n", range(30))
        def test_kernel(n, server):
            wedged.extend([n] if n == 3 else [])
            if wedged: raise OSError("the driver is wedged")
            if n == 20: raise NotImplementedError("no kernel")
        """,
    )
    result = triage("--write", "--timeout=4")
    assert result.status == 0, result.err
    assert actions() == {
        **dict.fromkeys(["/test_aborts.py", "/test_exits.py", "test_crashes", "test_hangs"], "skip"),
        "test_kernel[3]": "skip",
        "test_kernel[20]": "xfail",
        "test_disturbed": "flaky",
    }
    assert "9 tests failed only in a ruined process" in result.out
    assert "test_x.py::test_hangs timed out" in result.err
    # Also the worker that was replaced over its failures has stopped the server.
    assert re.fullmatch(r"(\(\))+", Path("server").read_text())
    assert "most recent call first" not in capfd.readouterr().err + result.err
    assert plain_run(pytester) == (0, {"passed": 29, "skipped": 5, "xfailed": 2})
    # The reason names the frame, and the whole stack is in the log.
    reasons = " ".join(rule.reason for rule in rules())
    assert "Aborted in <module> (test_aborts.py:1)" in reasons and "in test_hangs (test_x.py:11)" in reasons
    [log] = Path(".rockskip-triage").glob("*.jsonl")
    assert log.with_name(".gitignore").read_text() == "*\n"
    assert log.name in result.out and "most recent call first" in log.read_text()


@in_workers
def test_the_device_names_the_test_whose_error_comes_late(pytester):
    pytester.makeconftest(FAKE_GPU)
    pytester.makepyfile(
        test_import="import torch; torch.cuda.launch(fault=True)",
        test_x="""
        import torch
        def test_before(): torch.cuda.launch()
        def test_only_says_so(): raise RuntimeError("CUDA error: device-side assert triggered")
        def test_guilty(): torch.cuda.launch(fault=True)
        def test_after(): torch.cuda.launch()
        """,
    )
    assert triage("--write").status == 0
    assert actions() == {"/test_import.py": "skip", "test_only_says_so": "xfail", "test_guilty": "skip"}
    assert "the engine has stalled" in Path("rockskip.toml").read_text()


@in_workers
def test_each_platform_gets_its_own_rules(pytester):
    pytester.makepyfile(
        test_x="""
        def test_a(rockskip_platform): assert rockskip_platform.gpu == "gfx942", "wrong rounding"
        def test_b(rockskip_platform): assert rockskip_platform.gpu == "gfx950", "wrong layout"
        """
    )
    workers = [f"--tx=popen//env:ROCKSKIP_PLATFORM={platform}" for platform in (GFX942, GFX942, GFX950)]
    assert rockskip("triage", "--write", "--repeat=1", "--", *workers).status == 0
    found = [action(f"test_x.py::test_{name}", platform) for name in "ab" for platform in (GFX942, GFX950)]
    assert found == [None, "xfail", "xfail", None]


@in_workers
@pytest.mark.parametrize(
    ("dist", "workers"), [("loadgroup", ["-n2"]), ("loadfile", ["--tx=2*popen"]), ("loadscope", ["-n2"])]
)
def test_the_tests_of_a_group_run_in_one_worker(pytester, dist, workers):
    pytester.makeini(f"[pytest]\naddopts = --dist={dist}")
    # The first test waits for both workers, so that the other could take the rest.
    pytester.makepyfile(
        test_x="""
        import glob, os, time, pytest
        open(f"ready-{os.getpid()}", "w").close()
        @pytest.mark.xdist_group("gpu")
        @pytest.mark.parametrize("n", range(8))
        def test_a(n):
            while len(glob.glob("ready-*")) < 2: time.sleep(0.05)
            time.sleep(0.1)
            open(f"ran-{os.getpid()}", "w").close()
        """
    )
    assert "8 passed" in triage("--", *workers).out
    assert len(list(Path().glob("ran-*"))) == 1


@in_workers
@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
def test_sigterm_to_a_worker_blames_only_a_test_that_meets_it_twice(pytester):
    """Also, two tests whose ids differ only in a secret both run, and the log holds neither."""
    pytester.makepyfile(
        test_x="""
        import os, signal, pytest
        def test_unlucky():
            if not os.path.exists("once"):
                open("once", "w").close()
                os.kill(os.getpid(), signal.SIGTERM)
        def test_guilty(): os.kill(os.getpid(), signal.SIGTERM)
        @pytest.mark.parametrize("token", ["hf_" + letter * 34 for letter in "ab"])
        def test_token(token): open("tokens", "a").write(token[-1])
        """
    )
    assert triage("--write", "--", "--rockskip-log=logs").status == 0
    assert (actions(), Path("tokens").read_text()[:2]) == ({"test_guilty": "skip"}, "ab")
    assert "hf_" not in next(Path("logs").iterdir()).read_text()


@in_process
def test_a_failure_that_is_no_platforms_fault_gets_no_rule_and_no_green(pytester):
    pytester.makepyfile(
        test_typo="def test_it(:", test_x="def test_a(): raise OSError(28, 'No space left on device')"
    )
    result = triage("--write")
    assert (result.status, Path("rockskip.toml").exists()) == (1, False)
    assert "syntax error" in result.err and "disk was full" in result.err
    assert result.out.splitlines()[-1].startswith("The last round was not green")


@in_process
def test_flaky_tests_that_the_first_run_missed_are_found(pytester):
    pytester.makepyfile(
        test_x="""
        import pathlib, pytest
        @pytest.mark.parametrize("n", [1, 2, 3, 5, None])
        def test_ranks(n):
            with open(f"runs-{n}", "a") as file: file.write(".")
            if len(pathlib.Path(f"runs-{n}").read_text()) == n: raise TimeoutError("the ranks did not meet")
        """
    )
    result = triage("--write", "--repeat=2")
    assert actions() == {f"test_ranks[{n}]": "flaky" for n in (1, 2, 3, 5)}
    assert result.out.splitlines()[-1].startswith("The last round was green")


@in_process
def test_a_fatal_error_is_traced_to_the_passing_test_before_it(pytester):
    pytester.makepyfile(
        test_x="""
        import pytest
        ruined = []
        @pytest.mark.parametrize("n", range(6))
        def test_kernel(n):
            if ruined: raise RuntimeError("HIP error: an illegal memory access was encountered")
            ruined.extend([n] if n == 2 else [])
        """
    )
    assert triage("--write").status == 0
    assert actions() == {"test_kernel[2]": "skip"}


@in_process
def test_failures_run_again_in_reverse_and_a_second_triage_changes_nothing(pytester):
    pytester.makepyfile(
        test_x="""
        import pathlib
        def note(name):
            with open("order", "a") as file: file.write(name)
            return pathlib.Path("order").read_text().count(name)
        def test_a(): note("a"); raise ValueError("unsupported layout")
        def test_b(): note("b")
        def test_c():
            if note("c") == 1: raise TimeoutError("the ranks did not meet")
        """
    )
    assert triage("--write", "--reason=Bring-up", "--issue=https://example.org/1").status == 0
    assert Path("order").read_text() == "abc" + "ca" + "abc"
    assert actions() == {"test_a": "xfail", "test_c": "flaky"}
    assert {(rule.reason, rule.issue) for rule in rules()} == {("Bring-up", "https://example.org/1")}
    assert rules()[1].error == ("TimeoutError: the ranks did not meet",)
    before = Path("rockskip.toml").read_text()
    again = triage("--write")
    assert (again.status, Path("rockskip.toml").read_text()) == (0, before)


@in_process
def test_a_test_that_failing_ones_rely_on_is_no_culprit(pytester):
    pytester.makepyfile(
        test_x="""
        import pytest
        models = {}
        def test_loads(): models["small"] = 1
        @pytest.mark.parametrize("n", range(4))
        def test_uses(n): raise NotImplementedError(f"no kernel for {models['small']}")
        """
    )
    triage("--write")
    assert actions() == {f"test_uses[{n}]": "xfail" for n in range(4)}


@in_process
def test_without_write_it_says_how_to_write_the_rules_without_another_run(pytester):
    pytester.makepyfile(test_x="def test_a(): raise ValueError('unsupported layout')")
    result = triage("--by=os")
    assert (result.status, Path("rockskip.toml").exists()) == (1, False)
    command = re.search("rockskip (record .*)", result.err)[1]
    assert rockskip(*command.split()).status == 0
    assert action("test_x.py::test_a", GFX950) == "xfail"


@in_process
def test_compact_rules_spare_the_tests_that_were_deselected(pytester):
    pytester.makepyfile(
        test_x="""
        import pytest
        @pytest.mark.parametrize("op", ["add", "mul", "div"])
        @pytest.mark.parametrize("dtype", ["complex", "sparse"])
        def test_op(dtype, op): raise NotImplementedError("no kernel")
        """
    )
    triage("--write", "--compact", "--", "-k", "complex or add")
    assert actions() == {"test_op[complex-*]": "xfail", "test_op[sparse-add]": "xfail"}


@in_process
def test_a_shared_fixture_is_excused_only_where_a_plain_run_reports_it(pytester):
    pytester.makepyfile(
        test_x="""
        import pytest
        @pytest.fixture(scope="session")
        def pool():
            yield
            raise OSError("the pool leaks")
        def test_a(pool): raise ValueError("unsupported layout")
        def test_b(): pass
        """
    )
    triage("--write")
    assert [(rule.action, *rule.errors) for rule in rules()] == [
        ("xfail", "ValueError: unsupported layout"),
        ("flaky", "OSError: the pool leaks"),
    ]
    assert plain_run(pytester)[0] == 0


@in_process
def test_rules_go_to_the_table_that_pytest_reads_and_later_rounds_leave_reports_alone(pytester):
    pytester.makeini("[pytest]\nrockskip_tables = ci/skips.toml")
    table('tests = ["test_c"]', name="ci/skips.toml")
    pytester.makepyfile(test_x="def test_a(): raise OSError('no driver')\ndef test_b(): pass")
    assert triage("--write", "--", "--junitxml=all.xml", "--rockskip-log=logs").status == 0
    assert "test_a" in Path("ci/skips.toml").read_text() and not Path("rockskip.toml").exists()
    assert 'tests="2"' in Path("all.xml").read_text()
    [log] = Path("logs").iterdir()
    assert json.loads(log.read_text().splitlines()[0])["command"] == "triage"


@in_process
def test_the_first_table_may_be_new(pytester):
    pytester.makepyfile(test_x="def test_a(): raise OSError('no driver')")
    assert triage("--write", "--table=new.toml").status == 0
    assert "test_a" in Path("new.toml").read_text()


@in_process
def test_a_green_suite_gets_no_table_and_an_empty_one_is_an_error(pytester):
    assert "no test" in triage("--write").err
    pytester.makepyfile(test_x="def test_a(): pass")
    result = triage("--write")
    assert (result.status, "no test failed" in result.out) == (0, True)
    assert not Path("rockskip.toml").exists() and not Path(".rockskip-triage").exists()


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--timeout=-1", "--timeout"),
        ("--repeat=0", "--repeat"),
        ("--by=gpus", "gpus"),
        ("--reason=", "--reason"),
        ("--table=bad.toml", "bad.toml:1"),
    ],
)
def test_bad_usage_is_reported_before_any_test_runs(pytester, argument, cause):
    write("bad.toml", "version = ")
    pytester.makepyfile(test_x="open('imported', 'w')")
    result = triage(argument)
    assert (result.status, cause in result.err, Path("imported").exists()) == (2, True, False)
