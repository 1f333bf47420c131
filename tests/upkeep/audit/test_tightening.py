"""Which failures the rules accept after an audit."""

import itertools
import random

import pytest

from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.skips.raised import Raised
from tests.command import write
from tests.upkeep.audit.made_up import (
    CRASHES,
    PASSES,
    PATH,
    SKIPS,
    TESTS,
    A,
    B,
    C,
    is_green,
    observed,
    save,
    untagged,
    with_fleet,
)
from tests.upkeep.record.results import GFX942, GFX950, action, rules

HERE = 'when = { os = "linux", gpu = "gfx942" }'
BOTH = 'when = { os = "linux", gpu = ["gfx942", "gfx950"] }'
XFAIL = 'action = "xfail"'
SVD, FFT, ADD = (f"RuntimeError: aten.{op}.default has no kernel" for op in ("svd", "fft", "add"))
OTHER = "KeyError: 'weights'"


def mismatch(size, statement="assert_close(a, b)", subtest=None):
    text = f"AssertionError: Tensor-likes are not close!\n\nGreatest absolute difference: {size} at index 3"
    return Raised(text, (statement,), subtest, is_assertion=True)


def accepted(test, *failures, on=GFX942):
    return [one for one in failures if is_green(test, on, one)]


@pytest.mark.parametrize(
    "loose",
    ['action = "skip"', XFAIL, f'{XFAIL}; error = "aten.* has no kernel"', f'{XFAIL}; error = ["aten*"]'],
)
def test_a_loose_rule_comes_to_accept_only_what_occurs(loose):
    untagged(f'tests = ["{A}", "{B}"]; {HERE}; {loose}')
    assert save(observed(GFX942, {A: SVD, B: FFT})) == ["still needed"] * 2
    assert [(rule.action, rule.error, rule.reason) for rule in rules()] == [("xfail", (FFT, SVD), "why")]
    tight = PATH.read_text()
    save(observed(GFX942, {A: SVD, B: FFT}))
    assert PATH.read_text() == tight


def test_a_secret_in_a_rule_of_an_earlier_release_goes():
    error = "OSError: 403 for https://example.org/m?token=made-up"
    untagged(f'tests = ["{A}"]; {HERE}; {XFAIL}; error = "{error}"')
    assert save(observed(GFX942, {A: Raised(error).stored()})) == ["still needed"]
    assert [rule.error for rule in rules()] == [("OSError: 403 for https://example.org/m?*",)]


def test_a_mismatch_of_an_earlier_release_gets_a_statement_a_subtest_and_a_bound():
    untagged(f'tests = ["{A}"]; {HERE}; {XFAIL}; error = "Tensor-likes are not close!"; finite = true')
    save(observed(GFX942, {A: [mismatch(0.002, subtest="n=1"), *[mismatch(0.001, subtest="n=1")] * 10]}))
    (rule,) = rules()
    assert (rule.at, rule.subtests, rule.within) == (("assert_close(a, b)",), ("n=1",), 0.02)


@pytest.mark.parametrize(("size", "bound"), [(0.09, 0.1), (0.001, 0.1), (0.0001, 0.001)])
def test_a_bound_never_grows_and_shrinks_only_when_far_too_wide(size, bound):
    untagged(f'tests = ["{A}"]; {HERE}; {XFAIL}; within = 0.1')
    save(observed(GFX942, {A: mismatch(size)}))
    assert rules()[0].within == bound


def test_words_that_a_person_named_further_down_the_message_still_count():
    untagged(f'tests = ["{A}"]; {HERE}; {XFAIL}; error = "code 17"')
    known, other = (
        f"RuntimeError: the launch of the kernel failed\ndetails follow\ncode {n}" for n in (17, 9)
    )
    for _ in range(2):
        save(observed(GFX942, {A: known}))
        assert accepted(A, known, other, "OSError: code 17") == [known]


@pytest.mark.parametrize(
    ("when", "audited", "is_tightened"),
    [
        (BOTH, [GFX942], False),
        (BOTH, [GFX942, GFX950], True),
        ('when = { backend = "rocm" }', [GFX942, GFX950], False),
        ('when = { gpu = "gfx942" }', [GFX942], False),
        ('when = { os = "linux", gpu = "gfx942", torch = ">=2.12" }', [f"{GFX942},torch=2.13"], False),
        ('when = { os = "linux", gpu = "gfx942", torch = "2.13" }', [f"{GFX942},torch=2.13"], True),
        (HERE, [f"{GFX942},tag=asan"], False),
    ],
)
def test_only_evidence_from_every_platform_of_a_rule_tightens_it(when, audited, is_tightened):
    untagged(f'tests = ["{A}"]; {when}')
    save(*(observed(platform, {A: SVD}) for platform in audited))
    assert action(A, audited[0]) == ("xfail" if is_tightened else "skip")


@pytest.mark.parametrize(
    ("entries", "is_tightened"),
    [
        ([GFX942, "os=linux,gpu=sm_90"], True),
        ([GFX942, GFX950], False),
        ([GFX942, f"{GFX942},torch=2.14"], False),
    ],
)
def test_the_fleet_says_which_platforms_a_wide_rule_has(entries, is_tightened):
    with_fleet(entries, f'tests = ["{A}"]; when = {{ backend = "rocm" }}')
    save(observed(f"{GFX942},torch=2.13", {A: SVD}))
    assert action(A, GFX942) == ("xfail" if is_tightened else "skip")


@pytest.mark.parametrize(
    "rounds",
    [
        [SVD] * 10,
        [SVD] * 10 + [PASSES],
        [SVD] * 5 + [FFT] + [SVD] * 5,
        [SVD] * 5 + [CRASHES] + [SVD] * 5,
        Result("", Outcome.FAILED, (Raised(SVD),), skipped_subtests=1),
        Result("", Outcome.FAILED_IN_TEARDOWN, (Raised(SVD),)),
        "OSError: [Errno 28] No space left on device",
        "SnapshotError: breaks 0 -> 1",
    ],
)
def test_a_skip_stays_unless_its_test_fails_plainly_and_alike_every_time(rounds):
    untagged(f'tests = ["{A}"]; {HERE}')
    assert save(observed(GFX942, {A: rounds})) == ["still needed"]
    assert action(A, GFX942) == "skip"


@pytest.mark.parametrize(
    ("fields", "neighbour", "is_tightened"),
    [("", SVD, False), (XFAIL, SVD, False), ("", PASSES, True), (f'{XFAIL}; error = "aten.*"', SVD, True)],
)
def test_many_like_failures_and_no_pass_may_be_a_machine_without_its_driver(fields, neighbour, is_tightened):
    untagged(f'tests = ["{A}"]; {HERE}; {fields}')
    save(observed(GFX942, {B: neighbour} | {f"{A}[{n}]": SVD for n in range(20)}))
    assert (rules()[0].error == (SVD,)) == is_tightened


def test_the_errors_of_a_flaky_rule_are_left_alone():
    untagged(
        f'tests = ["{A}"]; {HERE}; action = "flaky"; error = ["aten*", "{OTHER}"]',
        f'tests = ["{A}"]; {HERE}; {XFAIL}',
    )
    before = PATH.read_text()
    assert save(observed(GFX942, {A: SVD})) == ["still needed", "not audited"]
    assert PATH.read_text() == before


def test_a_wide_pattern_gives_way_to_what_each_test_needs():
    write(
        PATH, f'version = 1\n[[rule]]\ntests = [\n  "test_x.py",  # bug 7\n]\n{HERE}\nreason = "Times out"\n'
    )
    d, e = "test_x.py::test_d", "test_x.py::test_e"
    save(observed(GFX942, {A: PASSES, B: CRASHES, C: SKIPS, d: SVD, e: mismatch(0.5)}))
    said = [([one.text[1:] for one in rule.patterns], rule.action, rule.reason[:9]) for rule in rules()]
    assert said == [([B, C], "skip", "Times out"), ([d], "xfail", "RuntimeEr"), ([e], "xfail", "Assertion")]
    assert "# bug 7" in PATH.read_text()


def test_a_wide_pattern_whose_tests_fail_alike_stays_whole():
    untagged(f'tests = ["test_*"]; {HERE}; {XFAIL}')
    save(observed(GFX942, {A: SVD, B: FFT}))
    assert [(str(*rule.patterns), rule.error) for rule in rules()] == [("test_*", (FFT, SVD))]


@pytest.mark.parametrize(("of_b", "complete"), [(None, True), (SVD, False)])
def test_a_pattern_with_tests_that_were_not_run_is_not_tightened(of_b, complete):
    untagged(f'tests = ["test_*"]; {HERE}; {XFAIL}')
    save(observed(GFX942, {A: SVD, B: of_b}, complete=complete))
    assert accepted(B, OTHER) == [OTHER]


def test_a_test_that_passes_on_one_platform_is_expected_to_fail_only_on_the_other():
    untagged(f'tests = ["test_x.py"]; {BOTH}')
    save(observed(GFX942, {A: PASSES, B: PASSES}), observed(GFX950, {A: SVD, B: PASSES}))
    assert [(rule.error, str(rule.when)) for rule in rules()] == [((SVD,), "os is linux and gpu is gfx950")]


@pytest.mark.parametrize("when", [BOTH, 'when = { backend = "rocm" }'])
@pytest.mark.parametrize("errors", [[[SVD], [FFT]], [[SVD, FFT]]])
def test_an_error_that_is_gone_is_lifted_on_this_platform_only(when, errors):
    untagged(*(f'tests = ["{A}"]; {when}; {XFAIL}; error = {some}' for some in errors))
    save(observed(GFX942, {A: FFT}))
    assert (accepted(A, SVD, FFT), accepted(A, SVD, FFT, on=GFX950)) == ([FFT], [SVD, FFT])


@pytest.mark.parametrize("of_b", [SVD, None, SKIPS, CRASHES, [FFT] * 10 + [SVD], OTHER])
def test_an_error_stays_for_another_test_of_the_rule_that_may_still_raise_it(of_b):
    untagged(f'tests = ["{A}", "{B}"]; {HERE}; {XFAIL}; error = {[SVD, FFT]}')
    save(observed(GFX942, {A: FFT, B: of_b}))
    assert accepted(B, SVD) == [SVD] and accepted(A, FFT) == [FFT]


def test_the_error_of_a_test_that_passes_goes_with_it():
    untagged(f'tests = ["{A}", "{B}"]; {HERE}; {XFAIL}; error = {[SVD, FFT]}')
    save(observed(GFX942, {A: PASSES, B: FFT}))
    assert [(str(*rule.patterns), rule.error) for rule in rules()] == [(B, (FFT,))]


def test_a_rule_stays_while_an_error_that_no_rule_accepts_may_be_hiding_its_own():
    untagged(f'tests = ["{A}"]; {HERE}; {XFAIL}; error = {[SVD, FFT]}')
    before = PATH.read_text()
    assert save(observed(GFX942, {A: OTHER})) == ["failing differently"]
    assert PATH.read_text() == before


@pytest.mark.parametrize(
    ("how", "verdicts"), [(CRASHES, ["not audited", "still needed"]), (PASSES, ["fixed", "fixed"])]
)
def test_a_failure_under_two_rules_counts_for_the_one_that_wins(how, verdicts):
    untagged(f'tests = ["{A}"]; {XFAIL}; error = "{SVD}"', f'tests = ["{A}"]')
    assert save(observed(GFX942, {A: how})) == verdicts


@pytest.mark.parametrize("seed", range(60))
def test_no_audit_turns_a_known_result_red_or_changes_another_machine(seed):
    choose = random.Random(seed).choice
    failures = [SVD, FFT, OTHER, mismatch(0.1), mismatch(50), mismatch(0.1, "check(y)")]
    ways = [PASSES, PASSES, CRASHES, SKIPS, *failures]
    patterns = [[A], [A, B], TESTS, ["test_x.py"], [B, "test_c"]]
    fields = [
        "",
        "",
        XFAIL,
        f'{XFAIL}; error = "aten"',
        f"{XFAIL}; error = {[SVD, FFT, OTHER]}",
        'action = "flaky"',
    ]
    whens = [HERE, BOTH, BOTH, 'when = { backend = "rocm" }']
    untagged(
        *(f"tests = {choose(patterns)}; {choose(whens)}; {choose(fields)}" for _ in range(choose([1, 2, 3])))
    )
    platforms = [f"{GFX942},torch=2.13", f"{GFX950},torch=2.13", f"{GFX942},torch=2.14"][: choose([1, 2, 3])]
    truth = {platform: {test: choose(ways) for test in TESTS} for platform in platforms}
    unaudited = ["os=linux,gpu=gfx90a,torch=2.13", *[f"{GFX950},torch=2.13"] * (len(platforms) == 1)]

    def green(on, hows):
        return {
            (one, test, how)
            for one in on
            for test in TESTS
            for how in hows(one, test)
            if is_green(test, one, how)
        }

    def states():
        return green(platforms, lambda one, test: [truth[one][test]]), green(unaudited, lambda *_: ways)

    known, elsewhere = states()
    save(*itertools.starmap(observed, truth.items()))
    assert known <= states()[0] and elsewhere == states()[1]
    assert all(
        is_green(test, one, PASSES) for one in platforms for test in TESTS if truth[one][test] is PASSES
    )


@pytest.mark.parametrize(("lift", "is_tightened"), [("2.13", False), (">=2.13", True)])
def test_an_entry_whose_lift_may_have_run_out_needs_an_audit_too(lift, is_tightened):
    unless = f'unless = {{ os = "linux", gpu = "gfx950", torch = "{lift}" }}'
    with_fleet([GFX942, GFX950], f'tests = ["{A}"]; when = {{ backend = "rocm" }}; {unless}')
    save(observed(f"{GFX942},torch=2.14", {A: SVD}))
    assert action(A, GFX942) == ("xfail" if is_tightened else "skip")
