"""What a table looks like after many audits. The results are given here, so no pytest runs."""

import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.result import Result
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.conditions import condition_of, struck_out
from tests.command import rockskip, write
from tests.upkeep.audit.made_up import (
    CRASHES,
    PASSES,
    TESTS,
    A,
    B,
    C,
    observed,
    save,
    untagged,
    with_fleet,
)
from tests.upkeep.record.results import GFX942, GFX950, action, junit, rules

ERROR = "RuntimeError: no kernel"
YEAR = [f"torch=2.{13 + month // 3}.0,rocm=7.{month // 2}.0" for month in range(12)]


def marker(action):
    return Rule(patterns=(), reason="why", file="test_x.py", line=1, action=action)


def survey(platform, passing, marked=()):
    outcomes = {test: PASSES if test in passing else CRASHES for test in TESTS}
    return observed(platform, outcomes, markers={marker("skip"): marked} if marked else None)


def audit(platform, *passing):
    save(survey(platform, passing))


@pytest.mark.parametrize("tags", [[""], ["", ",tag=asan"], [",tag=asan", ",tag=nightly"]])
def test_what_record_wrote_goes_with_the_last_platform_that_needs_it(tags):
    platforms = [f"{gpu},{YEAR[0]}{tag}" for gpu in (GFX942, GFX950) for tag in tags]
    files = [junit(f"{n}.xml", platform, (A, ERROR), (B, ERROR)) for n, platform in enumerate(platforms)]
    rockskip("record", "--write", *files)
    for done, platform in enumerate(platforms, 1):
        audit(platform, A)
        audit(platform, B)
        assert [action(A, one) for one in platforms] == [None] * done + ["xfail"] * (len(platforms) - done)
        assert len(rules()) == (done < len(platforms))
    assert rules() == ()


@pytest.mark.parametrize(
    "condition",
    [
        'when = { gpu = "gfx942" }',
        'when = { os = "linux", gpu = "gfx94X" }',
        'when = { os = "linux", gpu = "gfx942", torch = ">=2.12" }',
        'when = { os = "linux", gpu = "gfx942", torch = ["2.13", "2.14"] }',
        'when = { os = "linux", gpu = "gfx942" }; unless = { torch = ">=2.15" }',
    ],
)
def test_a_wider_rule_or_one_about_versions_stays_for_other_versions(condition):
    untagged(f'tests = ["{A}"]; {condition}')
    audit(f"{GFX942},torch=2.14.0", A)
    assert [action(A, f"{GFX942},torch={torch}") for torch in ("2.13", "2.14")] == ["skip", None]


def test_a_rule_stays_for_a_version_that_fails_in_the_same_audit():
    untagged(f'tests = ["{A}"]; when = {{ os = "linux", gpu = "gfx942" }}')
    old, new = f"{GFX942},torch=2.13.0", f"{GFX942},torch=2.14.0"
    save(survey(new, [A]), survey(old, []))
    assert (action(A, old), action(A, new)) == ("skip", None)


@pytest.mark.parametrize("tests", [TESTS, ["test_x.py"]])
def test_a_year_of_audits_leaves_few_rules(tests):
    untagged(f'tests = {tests}; when = {{ backend = "rocm" }}')
    for versions, gpu in itertools.product(YEAR, (GFX942, GFX950)):
        audit(f"{gpu},{versions}", A)
        audit(f"{gpu},{versions}", A, B)
        assert [action(test, f"{gpu},{versions}") for test in TESTS] == [None, None, "skip"]
    assert len(rules()) <= 3
    assert len(Path("rockskip.toml").read_text().splitlines()) < 40
    assert action(A, f"{GFX942},torch=2.12,rocm=7.5") == action(A, f"os=linux,gpu=gfx90a,{YEAR[0]}") == "skip"


@pytest.mark.parametrize(("marked", "left"), [([], []), ([A], ["run"])])
def test_an_exemption_goes_with_the_rule_that_called_for_it(marked, left):
    untagged('tests = ["test_x.py"]; when = { os = "linux", gpu = "gfx942" }')
    here = f"{GFX942},{YEAR[0]}"
    audit(here, A)
    audit(here, A)
    assert [rule.action for rule in rules()] == ["skip", "run"]
    save(survey(here, TESTS, marked))
    assert [rule.action for rule in rules()] == left


VALUES = {
    "os": ["linux", "windows"],
    "gpu": ["gfx942", "gfx950"],
    "torch": ["2.13", "2.14"],
    "tag": ["a", "b"],
}
SOME = {key: st.lists(st.sampled_from(values), min_size=1, unique=True) for key, values in VALUES.items()}
TABLES = st.fixed_dictionaries({"os": SOME["os"]}, optional={k: SOME[k] for k in ("gpu", "torch", "tag")})
PLATFORMS = [
    Platform.parse(f"os={system},gpu={gpu},torch={torch},tag={tag}")
    for system, gpu, torch, tag in itertools.product(*list(VALUES.values())[:3], ["", "a", "b"])
]


@given(st.lists(TABLES, min_size=1, max_size=3))
def test_striking_out_changes_nothing_on_another_os_gpu_or_tag(when):
    rule = Rule(patterns=(), reason="", file="", line=0, when=condition_of(when))
    for here in filter(rule.applies_on, PLATFORMS):
        rest = struck_out(rule, here, sorted({"a", "b"} - here.tags))
        for other in PLATFORMS if rest is not None else ():
            applies = any(one.applies_on(other) for one in rest)
            if (other.os, other.gpu, other.tags) != (here.os, here.gpu, here.tags):
                assert applies == rule.applies_on(other)
            else:
                assert not applies or (other != here and rule.applies_on(other))


WIDE = f'tests = ["{A}"]; when = {{ backend = "rocm" }}'
RECORDED = f'tests = ["{A}"]; when = {{ os = "linux", gpu = "gfx942" }}'


@pytest.mark.parametrize(
    ("rule", "entries", "tags"),
    [
        (WIDE, [GFX942, GFX950, "os=windows,gpu=gfx1151"], "[]"),
        (WIDE, [GFX942, GFX950], '["asan"]'),
        (WIDE, [f"{GFX942},tag=asan", GFX942], '["asan"]'),
        (WIDE, [GFX942, f"{GFX942},tag=asan"], '["asan"]'),
        (WIDE, [f"{GFX942},gpu_count=1", f"{GFX942},gpu_count=8"], "[]"),
        (WIDE, [f"{GFX942},machine=x86_64", f"{GFX942},machine=aarch64"], "[]"),
        (RECORDED, [f"{GFX942},torch=2.13", f"{GFX942},torch=2.14"], "[]"),
        (f'tests = ["{A}"]', ["os=linux,backend=cpu", "os=linux,gpu=pvc", "os=linux,gpu=bmg"], "[]"),
    ],
)
def test_a_pattern_goes_once_each_entry_of_the_fleet_has_passed(rule, entries, tags):
    with_fleet(entries, rule, tags=tags)
    platforms = [entry if "torch" in entry else f"{entry},torch=2.13.0" for entry in entries]
    for done, platform in enumerate(platforms, 1):
        assert rules()
        audit(platform, A)
        assert [action(A, one) for one in platforms] == [None] * done + ["skip"] * (len(entries) - done)
    assert rules() == ()


def test_only_the_entries_where_a_pattern_applies_count_and_other_patterns_stay():
    with_fleet([GFX942, "os=linux,gpu=sm_90"], f'tests = ["{A}", "{B}"]; when = {{ backend = "rocm" }}')
    audit(f"{GFX942},{YEAR[0]}", A)
    assert [[pattern.text for pattern in rule.patterns] for rule in rules()] == [[B]]


def test_a_platform_outside_the_fleet_deletes_nothing():
    with_fleet(["os=linux,gpu=sm_90"], WIDE)
    audit(GFX942, A)
    assert (action(A, GFX942), action(A, GFX950)) == (None, "skip")


@pytest.mark.parametrize(
    "unless",
    ['os = "linux", gpu = "gfx950", torch = ">=2.15"', 'os = "linux", backend = "rocm", torch = "2.12"'],
)
def test_an_exception_that_no_audit_wrote_settles_no_entry(unless):
    with_fleet([GFX942, GFX950], f"{WIDE}; unless = {{ {unless} }}")
    audit(f"{GFX942},{YEAR[0]}", A)
    assert action(A, f"{GFX950},{YEAR[0]}") == "skip"


def test_a_pattern_stays_while_an_entry_has_lifted_only_some_of_its_tests():
    with_fleet([GFX942, GFX950], 'tests = ["test_x.py"]; when = { backend = "rocm" }')
    audit(f"{GFX942},{YEAR[0]}", A)
    audit(f"{GFX950},{YEAR[0]}", *TESTS)
    assert action(B, f"{GFX942},{YEAR[0]}") == "skip"
    audit(f"{GFX942},{YEAR[0]}", *TESTS)
    assert rules() == ()


@pytest.mark.parametrize(("second", "passing", "left"), [(GFX950, [A], 0), (f"{GFX942},torch=2.12", [], 1)])
def test_the_platforms_of_one_audit_count_together(second, passing, left):
    with_fleet({GFX942, second.partition(",torch")[0]}, WIDE)
    save(survey(f"{GFX942},torch=2.13", [A]), survey(second, passing))
    assert len(rules()) == left


@pytest.mark.parametrize(
    ("when", "here", "other"),
    [
        ('os = "linux", backend = "xpu"', "os=linux,gpu=bmg", "os=linux,gpu=pvc"),
        ('os = "linux", gpu = ["bmg", "pvc"]', "os=linux,gpu=bmg", "os=linux,gpu=pvc"),
        ('os = "linux", backend = "npu"', "os=linux,backend=npu,gpu=a1", "os=linux,backend=npu,gpu=a2"),
        ('os = "linux", gpu = "gfx942", gpu_count = "<8"', f"{GFX942},gpu_count=4", f"{GFX942},gpu_count=1"),
        ('gpu_memory = "<24"', f"{GFX942},gpu_memory=16", f"{GFX942},gpu_memory=8"),
        ('packages = { triton = "<4" }', f"{GFX942},package.triton=3.5", f"{GFX942},package.triton=3.4"),
    ],
)
def test_a_lift_keeps_the_rule_where_a_key_that_it_turns_on_differs(when, here, other):
    untagged(f'tests = ["{A}"]; when = {{ {when} }}')
    audit(here, A)
    assert (action(A, here), action(A, other)) == (None, "skip")


def test_an_audit_builds_on_what_record_wrote_meanwhile():
    rockskip("record", "--write", junit("a.xml", GFX942, (A, ERROR), (B, ERROR)))
    under_way = survey(GFX942, [A, B])
    elsewhere, here = (
        junit("b.xml", GFX950, (A, ERROR)),
        junit("c.xml", GFX942, (B, "OSError: disk"), (C, ERROR)),
    )
    rockskip("record", "--write", elsewhere, here)
    save(under_way)
    assert [action(test, GFX942) for test in TESTS] == [None, "xfail", "xfail"]
    assert action(A, GFX950) == "xfail"


def test_two_audits_at_once_settle_the_fleet():
    fleet = f'[platforms]\nmi300 = "{GFX942}"\nmi350 = "{GFX950}"'
    write("rockskip.toml", f'version = 1\n{fleet}\n[[rule]]\ntests = ["{A}", "{B}"]\nreason = "why"')
    for under_way in [survey(GFX942, [A]), survey(GFX950, [A])]:
        save(under_way)
    assert [pattern.text for rule in rules() for pattern in rule.patterns] == [B]


def test_entries_for_two_patch_releases_each_need_their_audit():
    first, second = f"{GFX942},torch=2.13.0", f"{GFX942},torch=2.13.1"
    fleet = f'[platforms]\nfirst = "{first}"\nsecond = "{second}"'
    write("rockskip.toml", f'version = 1\n{fleet}\n[[rule]]\ntests = ["{A}"]\nreason = "why"')
    audit(first, A)
    assert (action(A, first), action(A, second)) == (None, "skip")
    audit(second, A)
    assert not rules()


@pytest.mark.parametrize("tests", [[A], ["test_x.py"]])
@pytest.mark.parametrize("key", ["torch", "rocm", "python", "package.triton"])
def test_a_lift_holds_for_later_versions_and_not_for_earlier_ones(tests, key):
    untagged(f'tests = {tests}; when = {{ python = ">=3", packages = {{ triton = ">=3" }} }}')
    versions = dict.fromkeys(["torch", "rocm", "python", "package.triton"], "3.9.2")

    def on(version):
        return ",".join([GFX942, *(f"{name}={own}" for name, own in (versions | {key: version}).items())])

    audit(on("3.9.2"), A)
    assert [action(A, on(one)) for one in ("3.8.9", "3.9.0", "3.10.0", "4.0")] == ["skip", None, None, None]


@pytest.mark.parametrize("tests", [[A], ["test_x.py"]])
@pytest.mark.parametrize(
    "other", ["torch=2.14.0", "torch=2.13.1", "torch=2.13.0,python=3.14", "torch=2.13.0,gpu_count=8"]
)
def test_a_lift_stops_short_of_a_platform_that_failed_in_the_same_audit(tests, other):
    untagged(f'tests = {tests}; when = {{ os = "linux", gpu = "gfx942" }}')
    here, other = f"{GFX942},torch=2.13.0,python=3.12,gpu_count=1", f"{GFX942},{other}"
    save(survey(here, [A]), survey(other, []))
    assert (action(A, here), action(A, other)) == (None, "skip")


@pytest.mark.parametrize(
    "rules",
    [
        [f'tests = ["{A}"]; when = {{ backend = "rocm", torch = ["2.13", "2.15"] }}'],
        ['tests = ["test_x.py"]; when = { torch = "2.13" }', f'tests = ["{A}"]; when = {{ torch = "2.15" }}'],
    ],
)
def test_a_later_version_that_a_rule_spells_out_needs_its_own_audit(rules):
    untagged(*rules)
    audit(f"{GFX942},torch=2.13.0", A)
    assert [action(A, f"{GFX942},torch={one}") for one in ("2.13", "2.15")] == [None, "skip"]


def test_an_exception_of_an_earlier_release_settles_its_entry():
    with_fleet([GFX942, GFX950], f'{WIDE}; unless = {{ os = "linux", gpu = "gfx950", torch = "2.12" }}')
    audit(f"{GFX942},{YEAR[0]}", A)
    assert rules() == ()


def test_an_entry_with_a_later_torch_than_this_one_is_settled_by_its_audit():
    with_fleet([GFX942, GFX950], WIDE)
    audit(f"{GFX950},{YEAR[-1]}", A)
    audit(f"{GFX942},{YEAR[0]}", A)
    assert rules() == ()


@pytest.mark.parametrize(
    "rounds",
    [
        [PASSES] * 10,
        [PASSES] * 10 + [CRASHES],
        [PASSES] * 4 + [CRASHES] + [PASSES] * 6,
        Result("", PASSES, skipped_subtests=1),
    ],
)
def test_a_lift_takes_ten_whole_passes_and_one_among_the_neighbours(rounds):
    untagged(RECORDED)
    assert save(observed(GFX942, {A: rounds})) != ["fixed"]
    assert action(A, GFX942) == "skip"


def test_a_skip_stays_where_its_lift_would_leave_a_pass_to_a_strict_marker():
    untagged(f'tests = ["{A}", "{B}"]; when = {{ os = "linux", gpu = "gfx942" }}')
    problems = []
    save(observed(GFX942, {A: PASSES, B: PASSES}, markers={marker("xfail"): (A,)}), warn=problems.append)
    assert (action(A, GFX942), action(B, GFX942)) == ("skip", None)
    assert problems == [f"test_x.py:1: {A} has tests that pass, but a marker is never edited"]


def test_the_exemptions_of_several_platforms_share_a_rule():
    untagged('tests = ["test_x.py"]')
    save(survey(GFX942, [A]), survey(GFX950, [A]))
    assert [str(rule.when) for rule in rules()] == ["always", "os is linux and gpu is gfx942 or gfx950"]


def test_an_exemption_loses_the_machine_that_no_longer_needs_it():
    untagged('tests = ["test_x.py"]; when = { os = "linux", gpu = ["gfx942", "gfx950"] }')
    save(survey(f"{GFX942},{YEAR[0]}", [A]), survey(f"{GFX950},{YEAR[0]}", [A]))
    audit(f"{GFX942},{YEAR[-1]}", *TESTS)
    assert [rule.action for rule in rules()] == ["skip", "run"]
    assert "gfx942" not in Path("rockskip.toml").read_text()
