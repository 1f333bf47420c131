import itertools

import pytest

from tests.docs_examples import blocks
from tests.skips.project import HAS_SUBTESTS, rule

THREE_OUTCOMES = {
    "functions": """
        def test_pass(): ...
        def test_known(): raise RuntimeError("no kernel 12 here")
        def test_other(): assert 1 == 2
    """,
    "unittest": """
        import unittest

        class TestA(unittest.TestCase):
            def test_pass(self): ...
            def test_other(self): self.assertEqual(1, 2)
            def test_known(self):
                try:
                    raise RuntimeError("no kernel 12 here")
                except RuntimeError as error:
                    raise Exception("Caused by sample input at index 3") from error
    """,
}
KNOWN = "RuntimeError: no kernel * here"


@pytest.mark.parametrize("style", THREE_OUTCOMES)
@pytest.mark.parametrize(
    ("fields", "outcomes"),
    [
        ({}, {"skipped": 3}),
        ({"action": "run"}, {"passed": 1, "failed": 2}),
        ({"action": "xfail"}, {"failed": 1, "xfailed": 2}),
        ({"action": "xfail", "error": KNOWN}, {"failed": 2, "xfailed": 1}),
        ({"action": "flaky"}, {"xpassed": 1, "xfailed": 2}),
        ({"action": "flaky", "error": KNOWN}, {"xpassed": 1, "xfailed": 1, "failed": 1}),
        ({"when": '{ gpu = "gfx942" }'}, {"passed": 1, "failed": 2}),
    ],
)
def test_each_action(project, style, fields, outcomes):
    project.write("test_a.py", THREE_OUTCOMES[style])
    project.table(rule("test_*", **fields))
    project.run().assert_outcomes(**outcomes)


def test_every_reason_ends_with_the_rules_place(project):
    project.write("test_a.py", THREE_OUTCOMES["functions"] + "\n        def test_skip(): ...")
    project.table(rule("test_skip", reason="hangs"), rule("test_*", action="xfail", error=KNOWN))
    project.run().stdout.fnmatch_lines(
        [
            "[[]XPASS(strict)] known - rockskip.toml:5",
            "*rockskip: this is not the expected error*",
            f"expected {KNOWN!r}: known - rockskip.toml:5",
            "rockskip: rockskip.toml skipped 1 test; 1 xfailed",
            "SKIPPED [[]1] test_a.py:*: hangs - rockskip.toml:2",
            "XFAIL test_a.py::test_known - *; known as: known - rockskip.toml:5",
        ]
    )


def test_the_order_of_actions_beats_the_order_of_rules(project):
    pairs = list(itertools.permutations(("run", "skip", "flaky", "xfail"), 2))
    project.write("test_a.py", "".join(f"def test_{first}_{second}(): ...\n" for first, second in pairs))
    project.table(*(rule(f"test_{'_'.join(pair)}", action=action) for pair in pairs for action in pair))
    project.run().assert_outcomes(passed=6, skipped=4, xpassed=2)


def test_overlapping_rules_accept_any_of_their_errors(project):
    project.write("test_a.py", THREE_OUTCOMES["functions"])
    project.table(
        rule("test_known", "test_other", action="xfail", error=KNOWN),
        rule("test_known", "test_other", action="xfail", error="assert 1 == 2", reason="second"),
    )
    result = project.run()
    result.assert_outcomes(passed=1, xfailed=2)
    result.stdout.fnmatch_lines(["XFAIL test_a.py::test_other - *; known as: second - rockskip.toml:7"])


def test_a_skip_sets_nothing_up(project):
    project.write(
        "test_a.py",
        """
        import unittest, pytest

        def setUpModule(): raise SystemError

        class TestA(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise SystemError
            def test_a(self): ...

        @pytest.fixture(scope="session", autouse=True)
        def gpu(): raise SystemError

        def test_a(): ...
        """,
    )
    project.table(rule("test_a"))
    project.run().assert_outcomes(skipped=2)


@pytest.mark.parametrize(
    ("fields", "phase", "outcomes"),
    [
        ({"action": "xfail"}, "setup", {"xfailed": 1}),
        ({"action": "xfail", "error": "in setup"}, "setup", {"xfailed": 1}),
        ({"action": "xfail", "error": "in call"}, "setup", {"errors": 1}),
        ({"action": "xfail"}, "call teardown", {"xfailed": 1, "errors": 1}),
        ({"action": "xfail", "error": "in call"}, "call teardown", {"xfailed": 1, "errors": 1}),
        ({"action": "xfail", "error": "OSError"}, "call teardown", {"xfailed": 2}),
        ({"action": "flaky", "error": "in teardown"}, "teardown", {"xpassed": 1, "xfailed": 1}),
    ],
)
def test_failures_of_fixtures(project, fields, phase, outcomes):
    project.write(
        "test_a.py",
        f"""
        import pytest

        def enter(phase):
            if phase in {phase!r}:
                raise OSError("in " + phase)

        @pytest.fixture
        def gpu():
            enter("setup")
            yield
            enter("teardown")

        def test_a(gpu): enter("call")
        """,
    )
    project.table(rule("test_a", **fields))
    project.run().assert_outcomes(**outcomes)


def test_an_unrelated_error_in_tear_down_of_a_test_case_shows(project):
    project.write(
        "test_a.py",
        """
        import unittest

        class TestA(unittest.TestCase):
            def tearDown(self): raise OSError("leak")
            def test_a(self): raise RuntimeError("known")
        """,
    )
    project.table(rule("test_a", action="xfail", error="known"))
    project.run().assert_outcomes(xfailed=1, errors=1)


SUBTESTS = {
    "unittest": """
        import unittest

        class TestA(unittest.TestCase):
            def test_a(self):
                for error in {errors!r}:
                    with self.subTest(error=error):
                        assert not error, error
    """,
    "fixture": """
        def test_a(subtests):
            for error in {errors!r}:
                with subtests.test(error=error):
                    assert not error, error
    """,
}


@pytest.mark.parametrize("style", SUBTESTS if HAS_SUBTESTS else ["unittest"])
@pytest.mark.parametrize(
    ("action", "errors", "shown"),
    [
        ("xfail", ["", "known", "", "known"], "XFAIL test_a.py*"),
        ("xfail", ["", ""], "[[]XPASS(strict)] known*"),
        ("xfail", ["other", "known"], "E *AssertionError: other"),
        ("flaky", ["", ""], "XPASS test_a.py*"),
        ("flaky", ["", "known"], "XFAIL test_a.py*"),
        ("flaky", ["other", ""], "E *AssertionError: other"),
    ],
)
def test_each_subtest_is_judged_by_itself(project, style, action, errors, shown):
    project.write("test_a.py", SUBTESTS[style].format(errors=errors))
    project.table(rule("test_a", action=action, error="known"))
    result = project.run()
    result.stdout.fnmatch_lines([shown])
    assert (result.ret == 0) == shown.startswith("X")
    assert ("XPASS(strict)" in result.stdout.str()) == ("strict" in shown)


@pytest.mark.skipif(not HAS_SUBTESTS, reason="the first failure ends the test")
@pytest.mark.parametrize("style", SUBTESTS)
def test_an_expected_subtest_hides_no_later_failure(project, style):
    project.write("test_a.py", SUBTESTS[style].format(errors=["known", "other"]))
    project.table(rule("test_a", action="xfail", error="known"))
    assert project.run().ret == pytest.ExitCode.TESTS_FAILED


def test_the_tests_own_skips_and_xfails_stand(project):
    project.write(
        "test_a.py",
        """
        import unittest, pytest

        def test_skips(): pytest.skip("own")

        @pytest.mark.xfail(reason="own")
        def test_xfails(): raise KeyError

        @pytest.mark.xfail(reason="own")
        def test_passes(): ...

        class TestA(unittest.TestCase):
            def test_skips(self): self.skipTest("own")

            @unittest.expectedFailure
            def test_xfails(self): raise KeyError
        """,
    )
    project.table(rule("test_*", action="xfail", error="known"))
    project.run().assert_outcomes(skipped=2, xfailed=2, failed=1)


def test_runxfail_shows_the_real_outcomes(project):
    project.write("test_a.py", THREE_OUTCOMES["functions"])
    project.table(rule("test_*", action="xfail"))
    project.run("--runxfail").assert_outcomes(passed=1, failed=2)


def test_ids_as_pytest_makes_them(project):
    project.write(
        "test_a.py",
        r"""
        import pytest

        @pytest.mark.parametrize("text", ["a::b", "a/b.py", "[", "a\\b", "other"])
        def test_a(text): assert text == "other"

        class TestOuter:
            def test_b(self): ...
            class TestInner:
                def test_b(self): assert False
        """,
    )
    ids = ("test_a[a::b]", "test_a[a/b.py]", "test_a.py::test_a[[]", r"test_a[a\\b]", "TestInner::test_b")
    project.table(rule(*ids))
    project.run().assert_outcomes(skipped=5, passed=2)


def test_tests_outside_the_root_directory_keep_their_paths(project):
    project.write("outside/test_a.py", "def test_a(): ...\ndef test_b(): ...\ndef test_c(): assert False")
    project.table(rule("outside/test_a.py::test_a", "/test_a.py"), name="root/rockskip.toml")
    project.run("--rootdir=root", "outside/test_a.py", "--junitxml=junit.xml").assert_outcomes(
        skipped=1, passed=1, failed=1
    )
    assert dict(project.junit()[1])["test_c"]["rockskip.nodeid"] == "../outside/test_a.py::test_c"


def test_the_manuals_markers(project):
    project.write("test_a.py", blocks("docs/skip-tables.md", "python")[0])
    result = project.run("--strict-markers", on="os=linux,gpu=gfx950,rocm=7.1")
    result.assert_outcomes(skipped=1, xfailed=1)
    result.stdout.fnmatch_lines(["SKIPPED*Hangs in hipBLASLt - test_a.py:4"])
    project.run(on="os=windows,gpu=gfx950,rocm=7.14").assert_outcomes(passed=1, failed=1)
    project.run("--rockskip-mode=off", on="os=linux,gpu=gfx950").assert_outcomes(passed=1, failed=1)


def test_markers_on_modules_classes_and_parameters_combine_with_tables(project):
    project.write(
        "test_a.py",
        """
        import unittest, pytest

        pytestmark = pytest.mark.rockskip(action="flaky", reason="module")

        @pytest.mark.rockskip(os=("linux", "macos"), reason="class")
        class TestA(unittest.TestCase):
            def test_skipped(self): ...
            def test_exempt(self): ...

        @pytest.mark.parametrize("n", [1, pytest.param(2, marks=pytest.mark.rockskip(reason="parameter"))])
        def test_n(n): ...
        """,
    )
    project.table(rule("test_exempt", action="run"))
    project.run(on="os=macos,backend=cpu").assert_outcomes(passed=1, xpassed=1, skipped=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'gfx942'", "only keywords"),
        ("gup='gfx942', reason='r'", "did you mean 'gpu'"),
        ("gpu='gfx942'", "no reason"),
        ("gpu=None, reason='r'", "gpu must be a string"),
        ("when=None, reason='r'", "when must be a table"),
        ("tag='asna', reason='r'", "did you mean 'asan'"),
        ("os='linux', when={'os': 'macos'}, reason='r'", "not both"),
    ],
)
def test_a_bad_marker_is_an_error_of_its_test(project, arguments, message):
    project.write("test_a.py", f"import pytest\n@pytest.mark.rockskip({arguments})\ndef test_a(): ...")
    project.table('tags = ["asan"]\n')
    result = project.run("--rockskip-strict")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([f"test_a.py:2: *{message}*"])
    result.stdout.no_fnmatch_line("*RockskipError*")


def test_a_marker_takes_sets_and_none(project):
    marker = "rockskip(gpu={'gfx942', 'gfx950'}, unless=None, issue=None, reason='r')"
    project.write("test_a.py", f"import pytest\n@pytest.mark.{marker}\ndef test_a(): ...")
    project.run(on="gpu=gfx950").assert_outcomes(skipped=1)


def test_the_summary_counts_each_test_once_under_what_its_rule_made_of_it(project):
    project.write("test_whole.py", "")
    project.write(
        "test_a.py",
        """
        import pytest

        @pytest.fixture
        def leak():
            yield
            raise OSError("known")

        def test_skip(): ...
        def test_xfail_twice(leak): raise OSError("known")
        def test_xfail_otherwise(leak): raise OSError("other")
        def test_xfail_passes(): ...
        def test_flaky_passes(): ...
        def test_flaky_fails(): raise OSError
        """,
    )
    project.table(
        rule("test_skip", "test_whole.py"),
        rule("test_xfail_*", action="xfail", error="known"),
        rule("test_flaky_*", action="flaky"),
    )
    line = "rockskip: rockskip.toml skipped 1 test and 1 whole file; 1 xfailed; 2 flaky"
    assert line in project.run().outlines
