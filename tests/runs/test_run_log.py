"""What a run leaves in its log and its JUnit file, and what reading them gives."""

import io
import json
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.log import encoded, first_line, line_of, read_log
from pytest_rockskip.runs.process import Suite
from pytest_rockskip.runs.result import Excuse, Outcome, Result, Run
from pytest_rockskip.runs.sources import read_results
from pytest_rockskip.runs.stack_dump import death_of
from pytest_rockskip.runs.writing import commit_of, masked_each
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.upkeep.kept_log import KeptLog
from tests.command import table
from tests.docs_examples import ROOT
from tests.upkeep.record.results import GFX942

COMMIT, SECRET = "0123abcd" * 5, "correct-horse-battery"

SUITE = """
    import os, time, unittest, pytest
    def test_passes(): time.sleep(0.02)
    @pytest.mark.skip(reason="to be written")
    def test_marked(): pass
    def test_gives_up():
        pytest.skip(f"{os.environ['HUB_TOKEN']} is refused")
    @pytest.mark.xfail(reason="known")
    def test_xfails(): raise KeyError("layout")
    @pytest.mark.xfail(reason="hangs", run=False)
    def test_never_starts(): pass
    def test_ruled_out(): pass
    def test_expected(): raise OSError("no kernel for float16")
    def test_lucky(): pass
    def test_deselected(): pass
    @pytest.mark.parametrize("token", [os.environ["HUB_TOKEN"]])
    def test_fails(token): raise OSError(f"{token} cannot read {os.path.expanduser('~/weights')}")
    class TestUnit(unittest.TestCase):
        def test_raises(self): raise unittest.SkipTest("not here")
        def test_subtests(self):
            for dtype in ("f32", "f16"):
                with self.subTest(dtype=dtype):
                    if dtype == "f16": self.skipTest("slow")
"""


def read(path):
    return [result for _, result in read_results([Path(path)], lambda warning: None)]


def test_a_run_says_what_became_of_each_test_and_who_excused_it(pytester, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", SECRET)
    monkeypatch.setenv("GITHUB_SHA", COMMIT)
    monkeypatch.setenv("GIT_DIR", "none")
    pytester.makepyfile(
        test_x=SUITE, test_ruled="1 / 0", test_absent="import pytest\npytest.importorskip('no_such_module')"
    )
    table(
        'tests = ["test_ruled_out", "test_ruled.py"]',
        'tests = ["test_expected"]; action = "xfail"; error = "no kernel"',
        'tests = ["test_lucky"]; action = "flaky"',
    )
    options = ["--rockskip-log=logs", "--junitxml=junit.xml", "-k", "not deselected"]
    pytester.runpytest(f"--rockskip-platform={GFX942}", *options)

    logged = {result.test.rpartition("::")[2]: result for result in read("logs")}
    by_rules = {
        "test_ruled.py": ("skipped", (True, "rockskip.toml:3", "why")),
        "test_ruled_out": ("skipped", (True, "rockskip.toml:3", "why")),
        "test_expected": ("xfailed", (True, "rockskip.toml:6", "why")),
    }
    expected = {
        **by_rules,
        "test_passes": ("passed", None),
        "test_marked": ("skipped", (False, "test_x.py:3", "to be written")),
        "test_gives_up": ("skipped", (False, "test_x.py:6", "*** is refused")),
        "test_xfails": ("xfailed", (False, "test_x.py:7", "known")),
        "test_never_starts": ("skipped", (False, "test_x.py:9", "[NOTRUN] hangs")),
        "test_raises": ("skipped", (False, "test_x.py:18", "not here")),
        "test_lucky": ("passed", (True, "rockskip.toml:11", "why")),
        "test_deselected": ("not run", None),
        "test_fails[***]": ("failed", None),
    }
    assert {name: (logged[name].outcome.value, logged[name].excuse) for name in expected} == expected
    assert logged["test_absent.py"].excuse[:2] == (False, "test_absent.py:2")
    assert {name: [error.text for error in one.errors] for name, one in logged.items() if one.errors} == {
        "test_xfails": ["KeyError: 'layout'"],
        "test_expected": ["OSError: no kernel for float16"],
        "test_fails[***]": [f"OSError: *** cannot read {Path('~/weights')}"],
    }
    assert logged["test_passes"].wholly_passed and not logged["test_subtests"].wholly_passed
    assert SECRET not in next(Path("logs").iterdir()).read_text()

    in_junit = {one.junit_name.name or f"{one.junit_name.dotted}.py": one for one in read("junit.xml")}
    assert {name: (in_junit[name].outcome.value, in_junit[name].excuse) for name in by_rules} == by_rules
    marked = in_junit["test_marked"].excuse
    assert (marked.by_rule, marked.place.endswith("test_x.py:3"), marked.reason) == (
        False,
        True,
        "to be written",
    )
    for passed in (logged["test_passes"], in_junit["test_passes"]):
        assert passed.duration >= 0.015 and passed.run.commit == COMMIT
        assert re.fullmatch(r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", passed.run.time)


def test_the_commit_is_gits_and_else_the_jobs(monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", "not a commit")
    monkeypatch.delenv("CI_COMMIT_SHA", raising=False)
    subprocess.run(["git", "init", "-q"], check=True)
    assert commit_of(Path()) == ""
    monkeypatch.setenv("GITHUB_SHA", COMMIT)
    assert commit_of(Path()) == commit_of(Path("missing")) == COMMIT
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *author, "commit", "-q", "--allow-empty", "-m", "First"], check=True)
    assert commit_of(Path()) == subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()


texts = st.text(max_size=10)
results = st.builds(
    Result,
    texts,
    st.sampled_from(Outcome),
    st.lists(st.builds(Raised, texts, st.tuples(texts), st.just("op='sin'")), max_size=2).map(tuple),
    duration=st.sampled_from([0.0, 0.25, 300.0]),
    excuse=st.none() | st.builds(Excuse, st.booleans(), texts, texts),
    skipped_subtests=st.integers(0, 3),
    ruined_by=st.none() | texts,
    is_proven=st.booleans(),
    round=st.integers(0, 3),
    kind_of_round=texts,
    stack=texts,
)


def read_lines(*lines):
    text = b"".join(map(encoded, [first_line(Run(GFX942)), *lines])).decode()
    return list(read_log(io.StringIO(text), Path("a.jsonl"), print))


@settings(max_examples=40)
@given(results)
def test_a_result_is_read_as_it_was_written(result):
    [again] = read_lines(line_of(result))
    assert (again, line_of(again)) == (result, line_of(result))


@pytest.mark.parametrize(
    "fields",
    [
        {"seconds": "long"},
        {"errors": "one"},
        {"errors": [1]},
        {"by": "rule", "at": 3},
        {"by": "Rule"},
        {"tests": [1]},
    ],
)
def test_a_bad_field_is_refused_with_its_line(fields):
    with pytest.raises(RockskipError, match=r"a\.jsonl:2: "):
        read_lines({"end": "a.py::test_a", "outcome": "failed", **fields})


def test_the_manuals_example_is_a_log():
    example = re.search("```json\n(.*?)```", (ROOT / "docs/run-log.md").read_text(encoding="utf-8"), re.S)[1]
    outcomes = [result.outcome.value for result in read_log(io.StringIO(example), Path("a.jsonl"), print)]
    assert outcomes == ["failed", "skipped"]


def test_a_commands_log_has_its_notes_masked_and_names_the_tests_without_a_result(monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", SECRET)
    suite = Suite(Platform.parse(GFX942), False, ("a.py::a", "a.py::b"), ("a.py::c",), {"why": [SECRET, 3]})
    log = KeptLog("logs", "audit")
    log.write([(suite, [Result("a.py::a", Outcome.PASSED, round=2, kind_of_round="alone")])])
    found = read(log.path)
    assert [one.outcome.value for one in found] == ["passed", "not run", "not run"]
    first = found[0]
    assert (first.round, first.kind_of_round, first.run.command) == (2, "alone", "audit")
    assert json.dumps(first.run.audit) == '{"why": ["***", 3]}'


PIECES = [
    "test_a[",
    "]",
    "\n",
    " ",
    "/home/ann/x",
    "https://u:p4ss@host/a?b=c",
    "-----BEGIN PRIVATE KEY-----",
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), max_size=4))
def test_masking_in_bulk_gives_what_masking_each_gives(some):
    assert masked_each(some) == {text: masked(text) for text in some}


@pytest.mark.parametrize(
    ("headline", "marker", "cause"),
    [
        ("Fatal Python error: Bus error\n", "Current thread", "Bus error in launch (ops.py:12)"),
        (
            "Windows fatal exception: access violation\n",
            "Current thread",
            "access violation in launch (ops.py:12)",
        ),
        ("Timeout (0:05:00)!", "Thread", "Stuck in test_a (test_x.py:3)"),
    ],
)
def test_a_death_names_its_frame(headline, marker, cause):
    dump = f"""{headline}
{marker} 0x01 (most recent call first):
  File "/home/ann/ops.py", line 12 in launch
  File "/home/ann/ops.py", line 40 in outer

Thread 0x02 (most recent call first):
  File "C:\\src\\test_x.py", line 3 in test_a
"""
    death = death_of("a.py::a", Outcome.CRASHED, 1, dump)
    assert (death.errors, "/home/ann" in death.stack, "outer" in death.stack) == (
        (Raised(cause),),
        False,
        True,
    )
