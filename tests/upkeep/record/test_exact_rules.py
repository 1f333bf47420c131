"""Rules recorded from a real run are green for the same bugs, and red for new ones."""

import json
from pathlib import Path

import pytest

from tests.command import rockskip, write
from tests.skips.project import HAS_SUBTESTS
from tests.upkeep.record.results import CRASH, GFX942, GFX950, action, junit, rules

HERE = f"--rockskip-platform={GFX942}"
A, B = "test_x.py::test_a", "test_x.py::test_b"
ERROR = "RuntimeError: no kernel"

both_formats = pytest.mark.parametrize("output", ["--junitxml=out/a.xml", "--rockskip-log=out"])

# Every test fails, and with NEW it fails for a new bug that has the same words.
NEW_BUGS = """
    import os, unittest, pytest
    NEW = bool(os.environ.get("NEW"))

    def check(first, second):
        assert first
        assert second
    def close(difference):
        raise AssertionError(f"Tensor-likes are not close!\\n\\nGreatest absolute difference: {difference}")

    def test_another_call():
        check(True, not NEW)
        check(
            True,  # Comments and line breaks are no part of a statement.
            False,
        )
    def test_another_check(): check(not NEW, False)
    def test_larger(): close(812.5 if NEW else 0.0002)
    def test_status():
        status = 139 if NEW else 1
        assert status == 0, "the child failed"
    def test_another_expectation():
        with pytest.raises(KeyError):
            NEW or {}[1]
        with pytest.raises(KeyError):
            len("")
    def test_wrapped():
        try:
            assert not NEW or False
            assert False
        except AssertionError as error:
            raise Exception("Caused by sample input at index 0") from error
"""
SUBTESTS = """
    def test_fixture(subtests):
        for op in "*+":
            with subtests.test("operators", op=op):
                assert op == "+" and not NEW

    class TestUnit(unittest.TestCase):
        def test_nested(self):
            for dtype in ("f32", "f16"):
                with self.subTest(op="sin"), self.subTest(dtype=dtype):
                    self.assertFalse(NEW or dtype == "f16")
"""


@both_formats
def test_a_new_bug_with_the_same_words_is_red(pytester, monkeypatch, output):
    source = NEW_BUGS + SUBTESTS * HAS_SUBTESTS
    pytester.makepyfile(test_x=source)
    pytester.runpytest(HERE, output)
    assert rockskip("record", "out", "--write").status == 0
    assert ("check( True, False, ) -> assert second",) in [rule.at for rule in rules()]
    subtests = sorted(name for rule in rules() for name in rule.subtests)
    assert subtests == ["dtype='f16', op='sin'", r"operators, op='\x2a'"] * HAS_SUBTESTS

    pytester.makepyfile(test_x="\n    # Every line moves.\n\n" + source)
    assert pytester.runpytest(HERE).ret == 0
    monkeypatch.setenv("NEW", "1")
    failed = {report.nodeid for report in pytester.inline_run(HERE).getfailures()}
    assert len(failed) == source.count("def test_")


def test_an_xfailed_test_shows_what_it_raised_this_time(pytester, monkeypatch):
    pytester.makepyfile("import os\ndef test_a(): raise MemoryError(f\"only {os.environ['FREE']} is free\")")
    monkeypatch.setenv("FREE", "1.20 GiB")
    pytester.runpytest(HERE, "--rockskip-log=out")
    rockskip("record", "out", "--write")
    monkeypatch.setenv("FREE", "980.00 MiB")
    result = pytester.runpytest(HERE, "-rx", "--junitxml=later/a.xml", "--rockskip-log=later")
    result.assert_outcomes(xfailed=1)
    for text in (result.stdout.str(), *(path.read_text() for path in Path("later").iterdir())):
        assert "only 980.00 MiB is free" in text and "1.20 GiB" not in text


@both_formats
def test_a_rule_holds_no_secret_and_outlives_its_rotation(pytester, monkeypatch, output):
    pytester.makepyfile(
        test_x="""
        import os, pytest
        KEY = os.environ["HUB_KEY"]
        def test_error(): raise OSError(f"{KEY} may not read {os.environ['FOLDER']}/model.bin")
        @pytest.mark.parametrize("key", [KEY, "public"])
        def test_id(key):
            if key == KEY: raise OSError("refused")
        """
    )
    # Each case has values of its own, since this process remembers a secret.
    first, second = (f"{word}-{len(output)}-value" for word in ("first", "second"))
    monkeypatch.setenv("FOLDER", "/home/ann")
    monkeypatch.setenv("HUB_KEY", first)
    pytester.runpytest_subprocess(HERE, output)
    monkeypatch.delenv("HUB_KEY")
    assert rockskip("record", "out", "--write").status == 0
    written = Path("rockskip.toml").read_text()
    assert first not in written and "ann" not in written
    monkeypatch.setenv("FOLDER", "/Users/bob")
    monkeypatch.setenv("HUB_KEY", second)
    pytester.runpytest(HERE).assert_outcomes(xfailed=2, passed=1)


def test_what_a_plain_junit_file_holds_is_masked():
    token = "hf_" + "madeUp0123" * 4
    failures = [
        (f"{A}[{token}]", CRASH),
        (B, f"OSError: 403 for https://ci:correct-horse@hub.org/a?t={token}"),
    ]
    result = rockskip(
        "record", junit("a.xml", GFX942, *failures, f"{A}[public]"), "--write", f"--reason={token}"
    )
    assert result.status == 0
    assert not any(secret in Path("rockskip.toml").read_text() for secret in (token, "correct-horse"))
    assert [action(f"{A}[{key}]", GFX942) for key in (token[:-1] + "x", "public", "later")] == [
        "skip",
        None,
        None,
    ]


def test_a_test_that_differs_from_a_healthy_one_only_in_a_secret_gets_no_rule():
    failing, passing = (f"{A}[hf_{word * 8}]" for word in ("aaa1", "bbb2"))
    result = rockskip("record", junit("a.xml", GFX942, (failing, ERROR), passing), "--write")
    assert result.status == 1 and "give the parameters ids" in result.err and "aaa1" not in result.err
    assert not Path("rockskip.toml").exists()


def log(name, *lines, **header):
    """A line is a dictionary, a test that passed, or a test and its error."""
    events = [
        {"end": line, "outcome": "passed"}
        if isinstance(line, str)
        else {"end": line[0], "outcome": "failed", "errors": [line[1]]}
        if isinstance(line, tuple)
        else line
        for line in lines
    ]
    first = {"rockskip_log": 2, "platform": GFX942, **header}
    return write(f"out/{name}.jsonl", "".join(f"{json.dumps(event)}\n" for event in (first, *events)))


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ([(A, "SnapshotError: over budget: breaks 0 -> 1"), B], "budget"),
        ([(A, "OSError: [Errno 28] No space left on device"), B], "disk"),
        ([{"end": "test_x.py", "outcome": "not collected", "errors": ["SyntaxError: invalid"]}], "syntax"),
        ([(f"{A}[{n}]", "RuntimeError: Found no NPU driver") for n in range(20)], "driver"),
        ([{"start": A}, {"cancelled": True}], "cancelled"),
    ],
)
def test_what_is_no_platforms_fault_gets_a_rule_only_on_demand(lines, why):
    result = rockskip("record", log("a", *lines), "--write")
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert why in result.err and "--action" in result.err
    assert not Path("rockskip.toml").exists()
    assert rockskip("record", "out", "--write", "--action=skip").status == 0
    assert len(rules()) == 1


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ("a+ b-", "xfail"),
        ("a- b+", None),
        ("a+ b- c+", None),
        ("a- b+ c-", "xfail"),
        ("a- a+", "flaky"),
        ("a- a+ b+", "flaky"),
        ("a+ b- a+", "xfail"),
        ("- +", "flaky"),
    ],
)
def test_only_both_outcomes_on_one_commit_are_flaky(history, expected):
    write("rockskip.toml", "version = 1\n")
    for day, run in enumerate(history.split(), 1):
        # The files' names run against time.
        log(9 - day, A if run[-1] == "+" else (A, ERROR), commit=run[:-1], time=f"2027-01-0{day}T00:00:00Z")
    assert rockskip("record", "out", "--write").status == 0
    assert action(A, GFX942) == expected


def test_one_platforms_large_mismatch_excuses_none_on_another():
    for name, platform, size in (("a", GFX942, 0.001), ("b", GFX950, 50)):
        log(name, (A, f"AssertionError: not close!\nGreatest absolute difference: {size}"), platform=platform)
    rockskip("record", "out", "--write")
    assert {(str(rule.when)[-6:], rule.within) for rule in rules()} == {("gfx942", 0.01), ("gfx950", 500)}
