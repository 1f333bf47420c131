"""Lifting rules from the tests that passed repeatedly, on the audited platform and no other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit.verdicts import Claim, Survey
from pytest_rockskip.upkeep.record.exact import ExactPatterns
from pytest_rockskip.upkeep.record.regions import this_platform
from pytest_rockskip.upkeep.table_editor import TableEditor
from pytest_rockskip.upkeep.table_writer import RuleDraft

_REASON = "Passed repeatedly in an audit on this platform"


def lift_fixed(surveys: Iterable[Survey], warn: Callable[[str], None]) -> list[TableEditor]:
    """The edits, unsaved."""
    editors: dict[str, TableEditor] = {}
    for survey in surveys:
        _lift_on(survey, editors, warn)
    return list(editors.values())


def _lift_on(survey: Survey, editors: dict[str, TableEditor], warn: Callable[[str], None]) -> None:
    platform = survey.platform
    proven = {test for test, owed in survey.passes_owed().items() if not owed}
    tables = {table.file: table for table in survey.tables if not table.bundled}
    other_tags = sorted({tag for table in tables.values() for tag in table.tags} - platform.tags)
    here = this_platform(platform, (rule for table in survey.tables for rule in table.rules))

    whole: dict[Rule, set[str]] = defaultdict(set)
    partial: dict[str, dict[str, None]] = defaultdict(dict)
    for claim in survey.claims:
        rule, passed = claim.rule, [test for test in claim.tests if test in proven]
        if not passed:
            continue
        if rule.file not in tables or not rule.patterns:
            kind = "the bundled table" if rule.bundled else "a marker"
            warn(f"{rule.file}:{claim.line}: {claim.pattern} has tests that pass, but {kind} is never edited")
            continue
        if rule.file not in editors:
            editors[rule.file] = TableEditor.of(tables[rule.file])
        if len(passed) == len(claim.tests) and _is_liftable_whole(claim, platform, other_tags):
            whole[rule].add(claim.pattern)
        elif len(here) > 1:
            warn(f"{rule.place}: {claim.pattern} stays: a `run` rule cannot ask for several tags at once")
        else:
            partial[rule.file].update(dict.fromkeys(passed))

    for rule, patterns in whole.items():
        editors[rule.file].lift(rule, patterns, here)

    # A pattern cannot leave tests out, so those that passed get a rule that exempts them.
    unproven = {test for claim in survey.claims for test in claim.tests} - proven
    for file, tests in partial.items():
        exact = ExactPatterns(tests)
        bystanders = exact.bystanders(sorted(unproven))
        for test in tests:
            if test in bystanders:
                warn(f"{test} stays covered: a pattern for it would also lift {bystanders[test][0]}")
            elif test not in exact.patterns:
                warn(f"{test} stays covered: no pattern can name it")
        if named := [pattern for test, pattern in exact.patterns.items() if test not in bystanders]:
            unless = [{"tag": other_tags}] if other_tags else []
            editors[file].add(RuleDraft(sorted(named), _REASON, here, unless, "run"))


def _is_liftable_whole(claim: Claim, platform: Platform, other_tags: Collection[str]) -> bool:
    """Whether an `unless` can do it, which has no way to say "and no other tag"."""
    tagged = (replace(platform, tags=platform.tags | {tag}) for tag in other_tags)
    return claim.is_complete and (len(platform.tags) > 1 or not any(map(claim.rule.applies_on, tagged)))
