"""`audit --from`. The logs are written here; tests/docs/test_upkeep_page.py has real ones."""

import itertools
import json
from pathlib import Path

import pytest

from pytest_rockskip.runs.log import FINISHED, encoded, first_line, line_of
from pytest_rockskip.runs.result import Excuse, Outcome, Result, Run
from pytest_rockskip.skips.raised import Raised
from tests.command import rockskip, write
from tests.upkeep.audit.made_up import CRASHES, PASSES, PATH, A, B, observed, untagged
from tests.upkeep.record.results import GFX942, GFX950, action, junit, rules

HERE = 'when = { os = "linux", gpu = "gfx942" }'
ERROR = "RuntimeError: the queue has stalled"
BY_RULE = Excuse(True, "rockskip.toml:2", "why")
SECONDS = itertools.count()


def log(platform, results, commit="", **fields):
    second = next(SECONDS)
    run = Run(platform, f"2027-01-01T00:00:00.{second:06}Z", commit, f"run{second}", **fields)
    lines = [first_line(run), *map(line_of, results), FINISHED]
    return Path(write(f"results/{second}.jsonl", b"".join(map(encoded, lines)).decode()))


def audited(platform, outcomes, commit="", **options):
    seen = observed(platform, outcomes, **options)
    results = itertools.chain(*seen.results.values())
    return log(platform, results, commit, command="audit", audit=seen.inventory.to_json())


def ordinary(platform, passes, commit=""):
    """One run of A for each truth value."""
    passed, failed = (
        Result(A, Outcome.PASSED, excuse=BY_RULE),
        Result(A, Outcome.XFAILED, (Raised(ERROR),), excuse=BY_RULE),
    )
    return [log(platform, [passed if one else failed], commit) for one in passes]


def merge(*options):
    return rockskip("audit", "--from=results", "--write", *options)


def test_the_shards_of_all_machines_make_one_change():
    untagged(f'tests = ["{A}", "{B}"]; when = {{ os = "linux", gpu = ["gfx942", "gfx950"] }}')
    audited(GFX942, {A: PASSES, B: None})
    audited(GFX942, {A: None, B: PASSES})
    audited(GFX950, {A: PASSES, B: ERROR})
    junit("results/junit.xml", GFX942, A, B)
    before = PATH.read_text()
    assert (rockskip("audit", "--from=results").status, PATH.read_text()) == (1, before)
    assert merge().status == 0
    assert [(str(*r.patterns), r.error, str(r.when)) for r in rules()] == [
        (B, (ERROR,), "os is linux and gpu is gfx950")
    ]
    after = PATH.read_text()
    assert (merge().status, PATH.read_text()) == (0, after)


@pytest.mark.parametrize(("first_commit", "left"), [("a" * 7, None), ("b" * 7, "skip")])
def test_the_audits_of_the_latest_commit_count_together(first_commit, left):
    untagged(f'tests = ["{A}"]; {HERE}')
    audited(f"{GFX942},torch=2.14.0.dev20270101", {A: CRASHES}, first_commit)
    audited(f"{GFX942},torch=2.14.0.dev20270108", {A: CRASHES if left else PASSES}, "b" * 7)
    audited(f"{GFX942},torch=2.14.0.dev20270108", {A: PASSES}, "b" * 7)
    merge()
    assert action(A, f"{GFX942},torch=2.14.0.dev20270108") == left


def test_too_few_rounds_lift_nothing_however_often_their_log_is_read():
    untagged(f'tests = ["{A}"]; {HERE}')
    path = audited(GFX942, {A: PASSES})
    write("results/copy.jsonl", path.read_text())
    assert "passed in 10 runs, which is no proof" in merge("--repeat=11").out
    assert action(A, GFX942) == "skip"


def test_a_rule_that_was_recorded_after_the_audit_stays():
    untagged(f'tests = ["{A}"]; {HERE}')
    audited(GFX942, {A: PASSES})
    untagged(f'tests = ["{A}"]; {HERE}; action = "xfail"; error = "new"')
    assert "the rule is newer than the results" in merge().out
    assert action(A, GFX942) == "xfail"


@pytest.mark.parametrize(
    ("kind", "passes", "is_lifted"),
    [
        ("flaky", [False] + [True] * 50, True),
        ("flaky", [True] * 49, False),
        ("flaky", [True] * 60 + [False] + [True] * 49, False),
        ("xfail", [True] * 50, False),
    ],
)
def test_fifty_ordinary_passes_lift_a_flaky_test(kind, passes, is_lifted):
    untagged(f'tests = ["test_a"]; {HERE}; action = "{kind}"')
    for day, one in enumerate(passes):
        ordinary(f"{GFX942},torch=2.14.0.dev{20270101 + day}", [one])
    assert merge().status == 0
    assert len(rules()) == (not is_lifted)


def test_ordinary_runs_lift_only_their_own_platform_and_files():
    untagged('tests = ["test_a"]; when = { os = "linux", gpu = ["gfx942", "gfx950"] }; action = "flaky"')
    write("test_nightly.py", "def test_a(): pass")
    ordinary(f"{GFX942},python=3.14", [False])
    ordinary(f"{GFX942},python=3.12", [True] * 50)
    ordinary(GFX950, [True] * 30)
    merge()
    assert action(A, f"{GFX942},python=3.12") is None
    assert action(A, f"{GFX942},python=3.14") == action(A, GFX950) == "flaky"
    assert action("test_nightly.py::test_a", f"{GFX942},python=3.12") == "flaky"


@pytest.mark.parametrize(
    ("kind", "commit", "is_later", "is_lifted"),
    [
        ("xfail", "b", False, True),
        ("xfail", "b", True, False),
        ("flaky", "a", False, True),
        ("flaky", "b", False, False),
    ],
)
def test_a_failure_in_an_ordinary_run_counts_against_an_audit(kind, commit, is_later, is_lifted):
    untagged(f'tests = ["{A}"]; {HERE}; action = "{kind}"')
    ordinary(GFX942, [False] * (not is_later), commit * 7)
    audited(GFX942, {A: PASSES}, "b" * 7)
    ordinary(GFX942, [False] * is_later, commit * 7)
    result = merge()
    assert action(A, GFX942) == (None if is_lifted else kind)
    assert ("stays covered: it failed" in result.err) != is_lifted


@pytest.mark.parametrize("damage", [{"covered": []}, {"complete": [1]}, {"markers": [{}]}, {"rules": None}])
def test_a_damaged_log_is_named(damage):
    untagged(f'tests = ["{A}"]')
    path = audited(GFX942, {A: PASSES})
    first, rest = path.read_text().split("\n", 1)
    header = json.loads(first)
    path.write_text(json.dumps(header | {"audit": header["audit"] | damage}) + "\n" + rest)
    result = merge()
    assert (result.status, action(A, GFX942)) == (2, "skip")
    assert f"{path.name}: the `audit` in the log's first line" in result.err


def test_results_without_a_log_and_arguments_for_pytest_are_refused():
    untagged(f'tests = ["{A}"]')
    junit("results/junit.xml", GFX942, A)
    assert "the results hold no log" in merge().err
    assert "--from runs no test" in merge("more").err
