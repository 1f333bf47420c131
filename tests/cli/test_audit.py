"""Audits from end to end. pytest runs in this process here, and in workers in test_controller.py."""

import importlib.util
from pathlib import Path

import pytest

from tests.command import rockskip, table, write
from tests.supervised import findings, pytest_in_this_process  # noqa: F401
from tests.upkeep.record.results import action, rules

pytestmark = pytest.mark.usefixtures("pytest_in_this_process")

HERE = "os=linux,gpu=gfx942,torch=2.13.0,rocm=7.2.0"
ELSEWHERE = [
    HERE.replace(*change)
    for change in [
        ("942", "950"),
        ("linux", "windows"),
        ("2.13", "2.12"),
        ("7.2", "7.1"),
        ("os=", "tag=asan,os="),
    ]
]
A, B = "test_x.py::test_a", "test_x.py::test_b"

# Counts a test's runs across the rounds.
COUNTED = """
    import pathlib
    def count(name):
        path = pathlib.Path(name)
        path.write_text(path.read_text() + "." if path.exists() else ".")
        return len(path.read_text())
"""


def audit(*arguments, platform=HERE):
    return rockskip("audit", "--repeat=1", f"--platform={platform}", *arguments)


def untagged(*rules):
    table(*rules)
    write("rockskip.toml", Path("rockskip.toml").read_text().replace('tags = ["asan"]\n', ""))


def test_the_mode_runs_only_covered_tests_and_reports_each_pattern(pytester):
    pytester.makepyfile(
        test_broken="import no_such_module",
        test_exits="raise SystemExit(0)",
        test_costly="open('imported', 'w').close()",
        test_x="""
        import pytest, unittest
        def test_uncovered(): assert False
        def test_elsewhere(): assert False
        def test_fixed(): pass
        def test_same(): raise ValueError("old")
        def test_other(): raise ValueError("new")
        def test_skips(): pytest.skip("no device")
        def test_held(): assert False
        def test_exempt(): assert False
        def test_flaky(): pass
        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.skip)])
        def test_some(n): pass
        @pytest.fixture
        def leaky():
            yield
            raise OSError("leak")
        def test_teardown(leaky): pass
        @pytest.mark.rockskip(gpu="gfx942", reason="why")
        def test_marked(): pass
        class TestUnit(unittest.TestCase):
            def test_subtest(self):
                with self.subTest(): self.fail("no")
            def test_subskip(self):
                with self.subTest(): pass
                with self.subTest(): self.skipTest("no device")
        """,
    )
    table(
        'tests = ["test_fixed", "test_skips", "test_some", "test_teardown", "test_subtest", "test_exempt"]',
        'tests = ["test_x.py::test_gone", "test_gone.py", "test_broken.py", "test_broken.py::test_a"]',
        'tests = ["test_same", "test_other"]; action = "xfail"; error = "old"',
        'tests = ["test_held", "test_costly.py"]; audit = false',
        'tests = ["test_x.py::test_exempt"]; action = "run"',
        'tests = ["test_exits.py", "test_subskip"]',
        'tests = ["test_flaky"]; action = "flaky"',
        'tests = ["test_elsewhere"]; when = { os = "windows" }',
    )
    result = pytester.runpytest("--rockskip-mode=audit", f"--rockskip-platform={HERE}")
    assert findings(result.stdout.str()) == {
        "test_fixed": "fixed",
        "test_exits.py": "still needed",
        "test_x.py::test_marked": "fixed",
        "test_some": "partly fixed",
        "test_other": "failing differently",
        **dict.fromkeys(["test_same", "test_teardown", "test_subtest", "test_broken.py"], "still needed"),
        **dict.fromkeys(["test_x.py::test_gone", "test_gone.py"], "dead"),
        **dict.fromkeys(
            ["test_skips", "test_subskip", "test_flaky", "test_broken.py::test_a"], "no evidence"
        ),
        **dict.fromkeys(["test_held", "test_costly.py", "test_exempt"], "not audited"),
    }
    result.stdout.fnmatch_lines(["On os=linux,backend=rocm,gpu=gfx942,*:", "*test_other: ValueError: new*"])
    outcomes = result.parseoutcomes()
    assert (outcomes["failed"], outcomes["deselected"], result.ret) == (1, 4, 1)
    assert not Path("imported").exists()


def test_nothing_to_audit_is_fine(pytester):
    pytester.makepyfile(test_x="def test_a(): assert False")
    assert "no rockskip.toml" in audit().err
    table('tests = ["test_a"]; when = { os = "macos" }')
    assert pytester.runpytest("--rockskip-mode=audit", f"--rockskip-platform={HERE}").ret == 0
    result = audit()
    assert result.status == 0
    assert "No rule applies here" in result.out


@pytest.mark.parametrize("make_table", [table, untagged])
def test_write_lifts_on_this_platform_only(pytester, make_table):
    pytester.makepyfile(test_x="def test_a(): pass\ndef test_b(): assert False")
    make_table(f'tests = ["{A}", "{B}"]')
    before = Path("rockskip.toml").read_text()
    assert (audit().status, Path("rockskip.toml").read_text()) == (1, before)

    result = audit("--write")
    assert result.status == 0
    assert "overridden" in result.err
    assert (action(A, HERE), action(B, HERE)) == (None, "skip")
    others = ELSEWHERE if make_table is table else ELSEWHERE[:-1]
    assert {action(A, platform) for platform in others} == {"skip"}
    assert any(rule.action == "run" for rule in rules()) == (make_table is table)

    after = Path("rockskip.toml").read_text()
    assert (audit("--write").status, Path("rockskip.toml").read_text()) == (0, after)


@pytest.mark.parametrize("tags", ["tag=asan", "tag=asan,tag=nightly"])
def test_a_lift_under_tags_keeps_the_rule_without_them(pytester, tags):
    pytester.makepyfile(test_x="def test_a(): pass")
    untagged('tests = ["test_a"]')
    audit("--write", platform=f"{HERE},{tags}")
    assert action(A, f"{HERE},{tags}") is None
    assert action(A, HERE) == action(A, f"{HERE},tag=nightly") == "skip"


def test_a_rule_for_this_platform_alone_is_deleted(pytester):
    pytester.makepyfile(test_x="def test_a(): pass")
    untagged('tests = ["test_a"]; when = { os = "linux", gpu = "gfx942", torch = "2.13", rocm = "7.2" }')
    audit("--write")
    assert rules() == ()


@pytest.mark.parametrize(
    ("kind", "options", "failing_run", "kept"),
    [
        ("skip", [], 11, True),
        ("flaky", [], 12, False),
        ("flaky", ["--repeat=2"], 2, True),
        ("skip", ["--repeat=2"], 4, False),
    ],
)
def test_only_repeated_passes_lift(pytester, kind, options, failing_run, kept):
    pytester.makepyfile(test_x=f"{COUNTED}\n    def test_a(): assert count('runs') != {failing_run}")
    untagged(f'tests = ["test_a"]; action = "{kind}"')
    result = rockskip("audit", "--write", f"--platform={HERE}", *options)
    assert findings(result.out) == {"test_a": "still needed" if kept else "fixed"}
    assert action(A, HERE) == (kind if kept else None)


@pytest.mark.parametrize("pattern", ["test_x.py", "TestC", "TestC::test_*", "test_x.py::*"])
def test_a_broad_pattern_is_lifted_only_from_the_tests_that_passed(pytester, pattern):
    pytester.makepyfile(
        test_x="""
        import pytest
        class TestC:
            @pytest.mark.parametrize("n", ["passes", "fails", "skips", "deselected"])
            def test_n(self, n):
                if n == "skips": pytest.skip()
                assert n != "fails"
        """
    )
    untagged(f'tests = ["{pattern}"]')
    audit("--write", "--", "-k", "not deselected")
    ids = {n: f"test_x.py::TestC::test_n[{n}]" for n in ("passes", "fails", "skips", "deselected", "future")}
    assert [name for name, test in ids.items() if not action(test, HERE)] == ["passes"]
    assert {action(ids["passes"], platform) for platform in ELSEWHERE[:-1]} == {"skip"}


@pytest.mark.parametrize("selection", [["one"], ["--ignore=two"], ["one/test_x.py::test_a"]])
def test_tests_that_were_not_collected_keep_the_rule(pytester, selection):
    pytester.makepyfile(**{"one/test_x": "def test_a(): pass", "two/test_x": "def test_a(): pass"})
    pytester.makeini("[pytest]")
    untagged(f'tests = ["{A}", "test_x.py::test_unseen"]')
    assert findings(audit("--write", "--", *selection).out)["test_x.py::test_unseen"] == "no evidence"
    assert (action(f"one/{A}", HERE), action(f"two/{A}", HERE)) == (None, "skip")


def test_a_pass_whose_pattern_would_lift_a_failure_is_reported(pytester):
    pytester.makepyfile(
        test_x="import pytest\n@pytest.mark.parametrize('n', ['*', 'b'])\ndef test_a(n): assert n == '*'"
    )
    untagged('tests = ["test_a"]')
    result = audit("--write")
    assert f"would also lift {A}[b]" in result.err
    assert (result.status, action(f"{A}[b]", HERE)) == (1, "skip")


def test_every_rule_on_a_test_is_lifted_unless_one_forbids_the_audit(pytester):
    pytester.makepyfile(test_x="def test_a(): pass\ndef test_b(): open('ran', 'w').close()")
    untagged(
        'tests = ["test_*"]', 'tests = ["test_a"]; action = "xfail"', 'tests = ["test_b"]; audit = false'
    )
    audit("--write")
    assert (action(A, HERE), action(B, HERE), Path("ran").exists()) == (None, "skip", False)


def test_markers_and_the_bundled_table_are_reported_but_never_edited(pytester, monkeypatch):
    bundled = Path(table('tests = ["test_x.py::test_b", "test_absent.py"]', name="bundled.toml")).resolve()
    monkeypatch.setattr("pytest_rockskip.skips.table.BUNDLED_PATH", bundled)
    pytester.makepyfile(
        test_x="import pytest\n@pytest.mark.rockskip(reason='why')\ndef test_a(): pass\ndef test_b(): pass"
    )
    before = bundled.read_text()
    result = audit("--write", "--bundled")
    assert findings(result.out) == {A: "fixed", B: "fixed", "test_absent.py": "no evidence"}
    assert "a marker is never edited" in result.err and "the bundled table is never edited" in result.err
    assert (bundled.read_text(), Path("rockskip.toml").exists()) == (before, False)


def test_table_and_bundled_mean_what_pytests_options_mean(pytester):
    pytester.makepyfile(test_x="def test_a(): assert False")
    pytester.makeini("[pytest]\nrockskip_bundled = on")
    table('tests = ["test_a"]', name="in_home.toml")
    assert findings(audit("--table=~/in_home.toml", "--bundled=off").out) == {"test_a": "still needed"}


def test_an_interrupted_audit_writes_nothing(pytester):
    pytester.makepyfile(test_x="def test_a(): pass\ndef test_b(): raise KeyboardInterrupt")
    table('tests = ["test_a", "test_b"]')
    result = audit("--write")
    assert "nothing was changed" in result.err
    assert (result.status, action(A, HERE)) == (2, "skip")


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("--timeout=0", "--timeout"),
        ("--table=none.toml", "none.toml"),
        ("--platform=os=beos", "beos"),
        ("--repeat=0", "--repeat"),
        ("--from=absent", "rockskip.toml"),
    ],
)
def test_bad_usage(argument, cause):
    result = rockskip("audit", argument)
    assert result.status == 2
    assert cause in result.err


def test_without_xdist_the_command_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    result = rockskip("audit")
    assert result.status == 2
    assert "pip install pytest-xdist" in result.err


@pytest.mark.parametrize(
    "error", ["HIP error: an illegal memory access was encountered", "the driver is wedged"]
)
@pytest.mark.parametrize("culprit_passes", [False, True])
def test_the_victims_of_a_ruined_process_are_lifted_and_its_culprit_is_not(pytester, error, culprit_passes):
    pytester.makepyfile(
        test_x=f"""
        import pytest
        ruined = []
        @pytest.mark.parametrize("n", range(5))
        def test_k(n):
            ruined.extend([n] if n == 1 else [])
            if ruined and not (n == 1 and {culprit_passes}): raise RuntimeError("{error}")
        """
    )
    tests = [f"test_x.py::test_k[{n}]" for n in range(5)]
    untagged(f"tests = {tests[:2]}", f'tests = {tests[2:]}; action = "xfail"; error = "{error}"')
    assert "test_k[1]  (1 ruined the process)" in audit("--write").out
    assert [action(test, HERE) for test in tests] == [None, "skip", None, None, None]


def test_inside_pytest_a_ruined_process_runs_nothing_more(pytester):
    pytester.makepyfile(
        test_x="def test_a(): raise RuntimeError('device-side assert triggered')\ndef test_b(): pass"
    )
    table('tests = ["test_a", "test_b"]; action = "xfail"')
    result = pytester.runpytest("--rockskip-mode=audit", f"--rockskip-platform={HERE}")
    assert findings(result.stdout.str()) == {"test_a": "failing differently", "test_b": "no evidence"}
    assert result.ret == 1


@pytest.mark.parametrize("fixture", ['scope="session"', 'scope="module", params=[1, 2]'])
@pytest.mark.parametrize("autouse", [False, True])
def test_a_shared_fixture_that_fails_in_teardown_keeps_the_rule_of_the_test_to_blame(
    pytester, fixture, autouse
):
    pytester.makepyfile(
        test_x=f"""
        import pytest
        @pytest.fixture({fixture}, autouse={autouse})
        def pool():
            leaked = []
            yield leaked
            if leaked: raise OSError("the pool leaks")
        def test_a(pool): pool.append(1)
        def test_b(): pass
        def test_c(): pass
        """
    )
    untagged('tests = ["test_a"]', 'tests = ["test_b", "test_c"]; action = "xfail"; error = "other"')
    result = audit("--write")
    assert findings(result.out) == {"test_a": "still needed", "test_b": "fixed", "test_c": "fixed"}
    assert "failed in teardown" in result.out


def test_an_entry_may_name_a_package_that_no_rule_does(pytester):
    pytester.makepyfile(test_x="def test_a(): pass")
    fleet = f'[platforms]\nci = "gpu=gfx942,package.pytest={pytest.version_tuple[0]}"'
    write("rockskip.toml", f'version = 1\n{fleet}\n[[rule]]\ntests = ["{A}"]\nreason = "why"')
    assert audit("--write").status == 0
    assert not rules()


SPELLED_OUT = 'when = { os = "linux", gpu = "gfx942" }'


def test_a_test_keeps_its_skip_if_it_fails_behind_a_neighbour_or_makes_one_fail(pytester):
    pytester.makeconftest(
        """
        class Shuffling:
            def pytest_collection_modifyitems(self, items): items.reverse()
        def pytest_configure(config):
            config.option.random_order_enabled = True
            config.pluginmanager.register(Shuffling())
        """
    )
    pytester.makepyfile(
        test_x="""
        state = set()
        def test_first(): state.add("used")
        def test_sensitive(): assert "used" not in state
        def test_harmless(): pass
        def test_careless(): state.add("dirty")
        def test_victim(): assert "dirty" not in state
        def test_broken_anyway(): assert False
        def test_costly(): open("ran", "w").close()
        """,
        test_y="""
        state = []
        def test_set_up(): state.append(1)
        def test_reliant(): state.pop()
        """,
    )
    names = ["test_sensitive", "test_harmless", "test_careless", "test_reliant"]
    untagged(f"tests = {names}; {SPELLED_OUT}", 'tests = ["test_costly"]; audit = false')
    result = audit("--write")
    assert [([str(one) for one in rule.patterns], rule.action) for rule in rules()] == [
        (["test_sensitive", "test_careless", "test_reliant"], "skip"),
        (["test_costly"], "skip"),
    ]
    assert "test_careless  (1 passed only at times)" in result.out
    assert not Path("ran").exists()


def test_a_rule_is_tightened_once_and_then_costs_one_run(pytester, monkeypatch):
    pytester.makepyfile(
        test_x=f"""{COUNTED}
    import os
    def test_a():
        count("runs")
        assert not os.environ.get("NEW")
        assert sorted([2, 1]) == [2, 1]
    import pytest
    def test_fine(): pass
    @pytest.mark.parametrize("n", range(20))
    def test_b(n):
        raise RuntimeError("cannot fetch https://bot:hunter2secret@example.org/" + os.environ.get("NEW", "a"))
    """
    )
    untagged(f'tests = ["{A}", "{B}"]; {SPELLED_OUT}')
    assert audit("--write", "--repeat=4", "--", "--rockskip-log=results").status == 0
    assert Path("runs").read_text() == "." * 5
    assert all(
        "hunter2" not in path.read_text() for path in [Path("rockskip.toml"), *Path("results").iterdir()]
    )

    Path("runs").unlink()
    assert audit("--repeat=4").status == 0
    assert Path("runs").read_text() == ".."  # Failures are confirmed in reverse order.
    pytester.runpytest(f"--rockskip-platform={HERE}").assert_outcomes(passed=1, xfailed=21)
    monkeypatch.setenv("NEW", "b")
    pytester.runpytest(f"--rockskip-platform={HERE}").assert_outcomes(passed=1, failed=21)


def test_the_page_shows_the_verdicts_of_the_last_round(pytester):
    pytester.makepyfile(
        test_x=f"{COUNTED}\n    def test_a(): assert count('runs') != 2\n    def test_b(): pass"
    )
    untagged('tests = ["test_a", "test_b"]')
    audit("--repeat=2", "--", "--rockskip-report=audit.md")
    page = Path("audit.md").read_text(encoding="utf-8")
    assert "- still needed: `test_a`" in page and "**fixed**: `test_b`" in page
    assert f"rockskip audit --write --platform={HERE} --repeat=2 --" in page


def test_on_the_page_a_test_counts_for_the_rule_that_won(pytester):
    pytester.makepyfile(
        test_x="import pytest\n@pytest.mark.rockskip(action='flaky', reason='marked')\ndef test_a(): pass"
    )
    untagged('tests = ["test_a"]; action = "xfail"', 'tests = ["test_a"]')
    pytester.runpytest("--rockskip-report=run.md")
    page = Path("run.md").read_text(encoding="utf-8")
    assert "rockskip.toml:6" in page and "rockskip.toml:2" not in page and "marked" not in page
