"""Which rules the evidence leads to."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_rockskip.cli.main import main
from pytest_rockskip.files import write_atomically
from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.policy import accepting_rule
from pytest_rockskip.skips.unwrapping import raised_by
from pytest_rockskip.upkeep import table_editor
from tests.command import rockskip, table, write
from tests.upkeep.record.results import CRASH, GFX942, GFX950, action, junit, rules

A, B = "test_x.py::test_a", "test_x.py::test_b"
ERROR = "RuntimeError: no kernel image is available"


def record(*arguments, status=0):
    """Also checks that doing it again changes nothing."""
    result = rockskip("record", "--write", *arguments)
    assert result.status == status, result.err
    before = [path.read_bytes() for path in Path().glob("*.toml")]
    assert rockskip("record", "--write", *arguments).status == status
    assert [path.read_bytes() for path in Path().glob("*.toml")] == before
    return result


def test_without_write_it_only_prints_the_change():
    result = rockskip("record", junit("a.xml", GFX942, (A, ERROR)))
    assert result.status == 1
    assert f'+error = ["{ERROR}"]' in result.out
    assert not Path("rockskip.toml").exists()


def test_a_green_run_writes_nothing():
    assert record(junit("a.xml", GFX942, A)).out == "Nothing to record: no test failed.\n"
    assert not Path("rockskip.toml").exists()


def test_a_failure_is_hidden_only_where_it_was_seen():
    record(junit("a.xml", GFX942, (A, ERROR), B))
    assert action(A, GFX942) == "xfail"
    for platform in (GFX950, "os=linux,gpu=sm_90", "os=windows,gpu=gfx942", "os=linux,backend=cpu"):
        assert action(A, platform) is None
    for test in (B, f"{A}b", f"sub/{A}"):
        assert action(test, GFX942) is None


def test_a_failure_without_a_gpu_is_not_hidden_on_one():
    record(junit("a.xml", "os=linux,backend=cpu", (A, ERROR)))
    assert (action(A, "os=linux,backend=cpu"), action(A, GFX942)) == ("xfail", None)


def test_failures_with_one_cause_share_a_rule_and_its_condition():
    failures = [
        (A, "RuntimeError: aten.add.Tensor wrote past buffer 0x7f3a of 128 bytes"),
        (B, "RuntimeError: aten.mul.Scalar wrote past buffer 0x11c0 of 64 bytes"),
    ]
    record(junit("out/a.xml", GFX942, *failures), junit("out/deep/b.xml", GFX950, *failures))
    (rule,) = rules()
    assert len(rule.patterns) == 2
    assert str(rule.when) == "os is linux and gpu is gfx942 or gfx950"


def test_conditions_do_not_merge_into_platforms_never_seen():
    record(junit("a.xml", GFX942, (A, ERROR)), junit("b.xml", "os=windows,gpu=gfx1151", (A, ERROR)))
    assert len(rules()) == 1
    assert action(A, "os=windows,gpu=gfx942") is action(A, "os=linux,gpu=gfx1151") is None


def test_an_error_is_expected_only_on_its_own_platform():
    record(junit("a.xml", GFX942, (A, ERROR)), junit("b.xml", GFX950, (A, "OSError: the queue is closed")))
    assert {(*rule.errors, str(rule.when)[-6:]) for rule in rules()} == {
        (ERROR, "gfx942"),
        ("OSError: the queue is closed", "gfx950"),
    }


def test_a_later_failure_joins_the_rule_for_its_cause():
    record(junit("a.xml", GFX942, (A, ERROR)))
    record(junit("b.xml", GFX942, (B, ERROR)))
    assert [len(rule.patterns) for rule in rules()] == [2]


def test_the_same_failure_on_a_further_platform_widens_its_rule():
    record(junit("a.xml", GFX942, (A, ERROR)))
    record(junit("b.xml", GFX950, (A, ERROR), (B, ERROR)))
    assert [str(rule.when).partition("gpu is ")[2] for rule in rules()] == ["gfx942 or gfx950", "gfx950"]
    assert (action(B, GFX942), action(B, GFX950)) == (None, "xfail")


@pytest.mark.parametrize(
    "error", [CRASH, "Failed: Timeout >3.0s", "Failed: Timeout (>3.0s) from pytest-timeout."]
)
def test_a_crash_or_timeout_is_skipped_whatever_else_is_seen_or_asked(error):
    record(junit("a.xml", GFX942, (A, error), (B, ERROR)), junit("b.xml", GFX942, A), "--action=flaky")
    assert (action(A, GFX942), action(B, GFX942)) == ("skip", "flaky")


def test_both_outcomes_on_one_platform_are_flaky():
    record(junit("a.xml", GFX942, (A, ERROR)), junit("b.xml", GFX942, A))
    assert [(rule.action, *rule.errors) for rule in rules()] == [("flaky", ERROR)]


@pytest.mark.parametrize(
    ("failing", "passing"),
    [
        ("tag=asan", ""),
        ("", "tag=asan"),
        ("tag=asan,tag=nightly", "tag=asan"),
        ("tag=asan", "tag=asan,tag=nightly"),
        ("torch=2.14.0", "torch=2.13.0"),
        ("torch=2.13.1", "torch=2.13.0"),
        ("", "rocm=7.2"),
    ],
)
@pytest.mark.parametrize("by", ["os,gpu,tag", "os"])
def test_platforms_that_differ_in_any_key_are_told_apart(failing, passing, by):
    failing, passing = f"{GFX942},{failing}", f"{GFX942},{passing}"
    record(junit("a.xml", failing, (A, ERROR)), junit("b.xml", passing, A), f"--by={by}")
    assert (action(A, failing), action(A, passing)) == ("xfail", None)


def test_platforms_that_no_condition_tells_apart_are_reported():
    failing = junit("a.xml", f"{GFX942},torch=2.14.0.dev1", (A, ERROR))
    result = record(failing, junit("b.xml", f"{GFX942},torch=2.14.0.dev2", A), status=1)
    assert "no condition can tell" in result.err


def test_a_failure_without_tags_is_not_hidden_under_a_declared_tag():
    table()
    record(junit("a.xml", GFX942, (A, ERROR)))
    assert (action(A, GFX942), action(A, f"{GFX942},tag=asan")) == ("xfail", None)


def test_a_failure_under_every_tag_needs_no_tag():
    record(junit("a.xml", GFX942, (A, ERROR)), junit("b.xml", f"{GFX942},tag=asan", (A, ERROR)))
    assert [(str(rule.when), str(rule.unless)) for rule in rules()] == [
        ("os is linux and gpu is gfx942", "never")
    ]


def test_by_chooses_the_keys():
    record(junit("a.xml", f"{GFX942},torch=2.13.0a0+rocm7", (A, ERROR)), "--by=backend,torch")
    assert str(rules()[0].when) == "backend is rocm and torch is 2.13"
    assert "did you mean 'gpu'" in rockskip("record", "a.xml", "--by=gpus").err


@pytest.mark.parametrize(
    ("failing", "passing"),
    [
        (f"{A}[a*]", f"{A}[ab]"),
        (f"{A}[x::y]", f"{A}[x::z]"),
        (f"{A}[1]", f"{A}[10]"),
        (A, "test_x.py::TestC::test_a"),
        ("test_x.py::TestC::test_a", "test_x.py::TestD::test_a"),
        ("test_x.py::TestC::test_a", "test_x.py::TestOuter::TestC::test_a"),
        (A, f"sub/{A}"),
        (f"v1.2/{A}", A),
    ],
)
def test_a_rule_spares_the_tests_with_similar_names(failing, passing):
    record(junit("a.xml", GFX942, (failing, CRASH), passing))
    assert (action(failing, GFX942), action(passing, GFX942)) == ("skip", None)


def test_a_failure_that_cannot_be_named_apart_is_reported_instead_of_hiding_another():
    result = record(junit("a.xml", GFX942, (f"{A}[*]", CRASH), (f"{A}[b]", ERROR)), status=1)
    assert f"would also cover {A}[b]" in result.err
    assert action(f"{A}[b]", GFX942) == "xfail"


def test_quotes_newlines_and_escape_codes_stay_text():
    test = f"{A}[\"'\\n\n[[rule]]#x1B[2J é]"
    result = record(junit("a.xml", GFX942, (test, 'ValueError: #x1B[31mbad "quote" \\ here\n[[rule]]')))
    assert action(test.replace("#x1B", "\x1b"), GFX942) == "xfail"
    assert len(rules()) == 1
    assert "\x1b" not in result.out + Path("rockskip.toml").read_text(encoding="utf-8")


def test_failures_that_rules_cover_already_add_nothing():
    table('tests = ["test_a"]', 'tests = ["test_b"]; action = "xfail"; error = "no kernel"')
    assert "already cover" in record(junit("a.xml", GFX942, (A, CRASH), (B, ERROR))).out


def test_a_test_that_an_audit_exempted_and_that_fails_again_is_covered_again():
    when = 'when = { os = "linux", gpu = "gfx942" }'
    table('tests = ["test_x.py"]', f'tests = ["/{A}", "/{B}"]; {when}; action = "run"')
    record(junit("a.xml", GFX942, (A, ERROR), B))
    assert (action(A, GFX942), action(B, GFX942)) == ("skip", None)


def test_a_broad_run_rule_is_left_to_its_author():
    table('tests = ["test_x.py"]; action = "run"')
    assert "`run` rule at rockskip.toml:3" in record(junit("a.xml", GFX942, (A, ERROR)), status=1).err


def test_rules_go_to_the_first_table_and_the_others_are_heeded():
    table('tests = ["test_a"]', name="other.toml")
    record(junit("a.xml", GFX942, (A, ERROR), (B, ERROR)), "--table=rockskip.toml", "--table=other.toml")
    assert (action(A, GFX942), action(B, GFX942)) == (None, "xfail")


def test_platform_serves_only_files_that_name_none():
    files = junit("a.xml", None, (A, ERROR)), junit("b.xml", GFX950, (B, ERROR))
    refused = rockskip("record", *files)
    assert refused.status == 2
    assert "a.xml: " in refused.err and "--platform" in refused.err
    assert "overridden" in record(*files, f"--platform={GFX942}").err
    assert [action(test, GFX942) for test in (A, B)] == ["xfail", None]


def test_a_bad_table_is_not_touched():
    write("rockskip.toml", "version = 1\n[[rule]]\n")
    result = rockskip("record", junit("a.xml", GFX942, (A, ERROR)), "--write")
    assert (result.status, Path("rockskip.toml").read_text()) == (2, "version = 1\n[[rule]]\n")


PLATFORMS = [
    f"os={system},gpu={gpu},torch={torch}{tag}"
    for system in ("linux", "windows")
    for gpu in ("gfx942", "gfx950", "sm_90")
    for torch in ("2.13.0", "2.14.1")
    for tag in ("", ",tag=asan", ",tag=nightly")
]
EXPECTED = {"pass": None, "fail": "xfail", "both": "flaky", "crash": "skip"}


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(PLATFORMS), st.sampled_from(list(EXPECTED)), min_size=1, max_size=9))
def test_any_matrix_gets_exactly_the_actions_that_it_needs(matrix):
    cases = {"pass": [A], "fail": [(A, ERROR)], "both": [A, (A, ERROR)], "crash": [(A, CRASH)]}
    os.chdir(tempfile.mkdtemp(dir=Path.cwd().parent))
    write("rockskip.toml", "version = 1\n")
    for number, (platform, outcome) in enumerate(matrix.items()):
        for shard, one in enumerate(cases[outcome]):
            junit(f"out/{number}-{shard}.xml", platform, one)
    record("out")
    assert {platform: action(A, platform) for platform in matrix} == {
        p: EXPECTED[o] for p, o in matrix.items()
    }
    machines = {platform.partition(",torch")[0] for platform, outcome in matrix.items() if outcome != "pass"}
    assert not any(action(A, p) for p in PLATFORMS if p.partition(",torch")[0] not in machines)


def test_a_crash_spares_a_namesake_that_only_the_source_shows():
    write("test_x.py", "def test_a(): ...\nclass TestC:\n    def test_a(self): ...")
    record(junit("a.xml", GFX942, (A, CRASH)))
    assert (action(A, GFX942), action("test_x.py::TestC::test_a", GFX942)) == ("skip", None)


def test_a_mismatch_with_nan_gets_a_rule_of_its_own():
    mismatch = "AssertionError: Tensor-likes are not close!\n\nGreatest absolute difference: {} at index (0,)"
    record(junit("a.xml", GFX942, (A, mismatch.format(0.01))))
    record(junit("a.xml", GFX942, (A, mismatch.format(0.02)), (B, mismatch.format("nan"))))
    assert [(rule.within, *map(str, rule.patterns)) for rule in rules()] == [
        (0.1, f"/{A}"),
        (None, f"/{B}"),
    ]


CUT_OFF = (
    'RuntimeError: Process 0 exited with:\nTraceback (most recent call last):\n  File "a.py", line 1, in f'
)


@pytest.mark.parametrize("error", ["None", "...", CUT_OFF])
def test_a_failure_that_says_nothing_gets_no_rule(error):
    assert "do not say how it failed" in record(junit("a.xml", GFX942, (A, error)), status=1).err


def test_in_a_file_that_names_no_culprit_the_order_decides():
    fatal = "RuntimeError: HIP error: an illegal memory access was encountered"
    tests = [f"{A}[{n}]" for n in range(4)]
    first = junit("a.xml", GFX942, *zip(tests, [ERROR, fatal, fatal, ERROR], strict=True))
    assert "1 test failed on" in record(first, junit("b.xml", GFX942, (tests[3], ERROR)), status=1).err
    assert [action(test, GFX942) for test in tests] == ["xfail", "skip", None, "xfail"]


def test_reason_and_issue_are_those_of_the_new_rules_alone():
    record(junit("a.xml", GFX942, (A, ERROR)))
    crashes = [(f"{A}1", CRASH), (f"{A}2", "Failed: Timeout >3.0s")]
    record(
        junit("b.xml", GFX942, (B, ERROR), *crashes), '--reason=The "MI300"', "--issue=https://example.org/1"
    )
    assert [(rule.reason, rule.issue, len(rule.patterns)) for rule in rules()] == [
        (ERROR, None, 1),
        ('The "MI300"', "https://example.org/1", 2),
        ('The "MI300"', "https://example.org/1", 1),
    ]
    assert "--reason is empty" in rockskip("record", "b.xml", "--reason= ").err


OPS = [
    f"test_x.py::test_op[{op}-{dtype}-{layout}]"
    for op in "abc"
    for dtype in ("c64", "f32")
    for layout in "xy"
]
NAMED = [
    f"test_x.py::TestC::test_{op}_cuda_{dtype}" for op in ("add", "max_pool") for dtype in ("c64", "f32")
]


@pytest.mark.parametrize(
    ("tests", "word", "error", "patterns"),
    [
        (OPS, "c64", ERROR, ["test_op[*-c64-*]"]),
        (OPS, "test", ERROR, ["test_op[*]"]),
        (OPS, "[b", ERROR, ["test_op[b-*]"]),
        (NAMED, "c64", ERROR, ["TestC::test_*_cuda_c64"]),
        (NAMED, "c64", CRASH, ["TestC::test_add_cuda_c64", "TestC::test_max_pool_cuda_c64"]),
    ],
)
def test_compact(tests, word, error, patterns):
    record(junit("a.xml", GFX942, *((test, error) if word in test else test for test in tests)), "--compact")
    assert [pattern.text for pattern in rules()[0].patterns] == [f"/test_x.py::{one}" for one in patterns]


@settings(max_examples=25)
@given(st.lists(st.sampled_from([None, ERROR, ERROR, "OSError: disk full"]), min_size=16, max_size=16))
def test_compact_rules_cover_what_exact_ones_do(errors):
    os.chdir(tempfile.mkdtemp(dir=Path.cwd().parent))
    write("rockskip.toml", "version = 1\n")
    cases = dict(zip(OPS + NAMED, errors, strict=True))
    record(
        junit("a.xml", GFX942, *((test, one) if one else test for test, one in cases.items())), "--compact"
    )
    index = RuleIndex(rules())
    assert {test: {match.rule.errors[0] for match in index.matches(test)} for test in cases} == {
        test: {error} - {None} for test, error in cases.items()
    }


def test_results_without_the_later_keys_merge_with_those_that_have_them():
    later = ",gpu_count=8,gpu_memory=192,machine=x86_64,package.triton=3.5.0"
    record(junit("a.xml", GFX942 + later, (A, ERROR)), junit("b.xml", GFX942, A))
    assert [(rule.action, str(rule.when)) for rule in rules()] == [("flaky", "os is linux and gpu is gfx942")]


def test_by_takes_the_later_keys_and_a_new_backend_is_declared():
    here = "os=linux,backend=mlu,gpu=mlu590,gpu_count=2,package.triton=3.5.0"
    record(junit("a.xml", here, (A, ERROR)), "--by=gpu,gpu_count,packages")
    others = [here.replace("=2", "=4"), here.replace("3.5", "3.6"), here.replace("590", "370")]
    assert [action(A, platform) for platform in (here, *others)] == ["xfail", None, None, None]


def test_commands_that_write_at_once_lose_no_rule(monkeypatch):
    # Each is slow between reading the table and writing it, where the others would come in.
    monkeypatch.setattr(
        table_editor, "write_atomically", lambda *both: (time.sleep(0.05), write_atomically(*both))
    )
    files = [junit(f"{n}.xml", GFX942, (f"{A}[{n}]", ERROR)) for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda file: main(["record", file, "--write"]), files)) == [0] * 4
    assert [action(f"{A}[{n}]", GFX942) for n in range(4)] == ["xfail"] * 4
    assert sorted(os.listdir()) == [*files, "rockskip.toml"]


@pytest.mark.parametrize("printed", ["AssertionError", "AssertionError: \n\nTo execute this test, run: x"])
def test_an_error_without_a_message_accepts_none_with_one(printed):
    record(junit("a.xml", GFX942, (A, printed)))
    assert accepting_rule(rules(), raised_by(AssertionError()))
    assert not accepting_rule(rules(), raised_by(AssertionError("a new bug")))


def test_a_package_that_one_job_lacks_tells_it_apart():
    without = f"{GFX942},machine=x86_64"
    installed = f"{without},package.triton=3.5.0"
    record(junit("a.xml", installed, (A, ERROR)), junit("b.xml", without, A))
    assert (action(A, installed), action(A, without)) == ("xfail", None)


def test_a_nightlys_results_join_those_that_lack_its_date():
    nightly = f"{GFX942},rocm=7.14.0a20260801,machine=x86_64"
    record(junit("a.xml", nightly, (A, ERROR)), junit("b.xml", f"{GFX942},rocm=7.14.0", A))
    assert action(A, nightly) == "flaky"


def test_a_version_is_blamed_before_the_number_of_gpus():
    old, new = f"{GFX942},torch=2.12", f"{GFX942},torch=2.13"
    record(junit("a.xml", f"{new},gpu_count=8", (A, ERROR)), junit("b.xml", f"{old},gpu_count=1", A))
    assert (action(A, f"{new},gpu_count=1"), action(A, f"{old},gpu_count=8")) == ("xfail", None)


def test_by_a_package_that_the_results_lack_warns():
    assert "narrows no rule" in record(junit("a.xml", GFX942, (A, ERROR)), "--by=gpu,package.triton").err
