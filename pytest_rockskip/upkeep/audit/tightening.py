"""Narrowing the failures that rules accept to those that still occur."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.pattern import Pattern, parse_pattern
from pytest_rockskip.skips.policy import accepting_errors, accepts, accepts_all_of
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.rule import Expectation, Rule
from pytest_rockskip.upkeep.audit.observations import series_of_platform
from pytest_rockskip.upkeep.audit.reach import AuditedFleet, LiftSite
from pytest_rockskip.upkeep.audit.survey import Claim, Survey
from pytest_rockskip.upkeep.record.needs import FATAL_REASONS
from pytest_rockskip.upkeep.record.new_patterns import ExactPatterns
from pytest_rockskip.upkeep.table_editor import TableEditor
from pytest_rockskip.upkeep.tightest import expectation_for, kind_of, tightest_rules

# The bounds of one rule's tests lie within a power of ten, and a mismatch varies a little from run to run.
_SLACK_OF_A_BOUND = 20
_STAYS = -1  # In place of a cause's number.

# For each test of a pattern, the failures that need the rule. None for a test that needs it as it is.
_Needs = dict[str, list[Raised] | None]


def tighten_rules(surveys: Sequence[Survey], editors: Mapping[str, TableEditor]) -> None:
    """Make `skip` and `xfail` rules as `record` would write them, if all their platforms were audited."""
    fleet = AuditedFleet(surveys)
    for rule in _rules_to_tighten(surveys):
        if _speak_for(rule, surveys, fleet) and (loose := _loose_patterns(rule, surveys)):
            change = partial(_tightened, loose=loose)
            editors[rule.file].revise(rule, (pattern.text for pattern in rule.patterns), change)


def lift_errors(surveys: Sequence[Survey], editors: Mapping[str, TableEditor]) -> None:
    """An error that none of a rule's tests raises any more is lifted from its list, as a pattern is."""
    fleet = AuditedFleet(surveys)
    sites = {survey: LiftSite(survey, fleet) for survey in surveys}
    for rule in _rules_to_tighten(surveys):
        under_it = [survey for survey in surveys if rule in survey.claims_of]
        used = {survey: _errors_in_use(rule, survey) for survey in under_it}
        shown = {survey: _patterns_with_errors_known(rule, survey) for survey in under_it}
        audited = [set(shown[survey]) for survey in under_it if not survey.is_ordinary]
        if any(audited) and _speak_for(rule, surveys, fleet):
            everywhere = partial(_without_errors, used=set().union(*used.values()), site=None)
            editors[rule.file].revise(rule, set.intersection(*audited), everywhere)
        for survey in (survey for survey in under_it if shown[survey]):
            dissenters = [other.platform for other in under_it if not used[other] <= used[survey]]
            here = partial(_without_errors, used=used[survey], site=sites[survey], dissenters=dissenters)
            editors[rule.file].revise(rule, shown[survey], here)


def tests_that_could_change(survey: Survey, fleet: AuditedFleet, *, is_shared: bool) -> set[str]:
    """The failing tests whose rules would change, should they go on failing as they have.

    `is_shared`: the results may be judged together with those of other machines.
    """
    tests = {
        test
        for claim in survey.claims
        if claim.rule.action == "xfail" and survey.is_needless(claim)
        for test in claim.tests
    }
    for rule in _rules_to_tighten([survey]):
        may_be_tightened = fleet.is_audited_everywhere(rule) or (
            is_shared and fleet.could_be_audited_everywhere(rule, survey.platform)
        )
        patterns = list(_loose_patterns(rule, [survey])) if may_be_tightened else []
        if not _errors_in_use(rule, survey).issuperset(rule.errors):
            patterns += _patterns_with_errors_known(rule, survey)
        tests.update(test for pattern in patterns for test in survey.claims_of[rule][pattern].tests)
    return tests & survey.failing


def _rules_to_tighten(surveys: Iterable[Survey]) -> list[Rule]:
    claims = (claim for survey in surveys if not survey.is_ordinary for claim in survey.claims)
    rules = dict.fromkeys(claim.rule for claim in claims if claim.is_editable)
    return [rule for rule in rules if rule.audit and rule.action != "flaky"]


def _speak_for(rule: Rule, surveys: Sequence[Survey], fleet: AuditedFleet) -> bool:
    """Whether the audits cover all the rule's platforms, also those that only ordinary runs show."""
    audited = {series_of_platform(survey.platform) for survey in surveys if not survey.is_ordinary}
    in_use = {series_of_platform(survey.platform) for survey in surveys if rule in survey.claims_of}
    return in_use <= audited and fleet.is_audited_everywhere(rule)


def _was_run_whole(claim: Claim, survey: Survey) -> bool:
    return claim.is_complete and not claim.is_new and all(survey.results.get(test) for test in claim.tests)


def _loose_patterns(rule: Rule, surveys: Sequence[Survey]) -> dict[str, _Needs]:
    """The patterns with a test whose failure is narrower than the rule."""
    under_it = [survey for survey in surveys if rule in survey.claims_of]
    audits = [survey for survey in under_it if not survey.is_ordinary]
    loose, listed = {}, frozenset(rule.error if isinstance(rule.error, tuple) else ())
    for pattern in rule.patterns:
        claims = {survey: survey.claims_of[rule][pattern.text] for survey in audits}
        if all(_was_run_whole(claim, survey) for survey, claim in claims.items()):
            tests = dict.fromkeys(test for claim in claims.values() for test in claim.tests)
            needs = {test: _need(rule, test, under_it) for test in tests}
            if any(errors and _is_loose(rule, listed, errors) for errors in needs.values()):
                loose[pattern.text] = needs
    return loose


def _need(rule: Rule, test: str, surveys: Sequence[Survey]) -> list[Raised] | None:
    needed: dict[Raised, None] = {}
    for survey in sorted(surveys, key=lambda survey: survey.is_ordinary):
        if test not in survey.rules_of or test in survey.exempted:
            continue
        errors = [error for error in survey.errors_of(test) if survey.accepted_as(rule, error) is not None]
        if survey.is_ordinary:
            is_known = set(map(kind_of, errors)) <= set(map(kind_of, needed))
        elif rule.action == "skip" and test in survey.failing:
            is_known = len(errors) == len(survey.errors_of(test))
        else:
            # Dropped from a `skip`, it would be left to an `xfail` rule that may stay.
            passes = test in survey.passing and all(one is rule for one in survey.rules_of[test])
            is_known = passes or (test in survey.failing and bool(errors))
        if not is_known:
            return None
        needed |= dict.fromkeys(errors)
    return list(needed)


def _is_loose(rule: Rule, listed: Collection[str], errors: Sequence[Raised]) -> bool:
    """Whether `record` would write a tighter rule. Any of the `listed` errors may serve any test."""
    if rule.action == "skip":
        return True
    for cause in tightest_rules({"": errors}):
        tight = _no_looser(cause.expectation, rule, errors)
        if not all(entry in listed for entry in tight.errors) or _rest_of(tight) != _rest_of(rule):
            return True
    return False


def _rest_of(expected: Expectation) -> object:
    is_finite = expected.finite or expected.within is not None
    return set(expected.at), set(expected.subtests), expected.within, is_finite


def _no_looser(new: Expectation, old: Expectation, errors: Iterable[Raised]) -> Expectation:
    """What `record` would write, but with all that the old rule demands beyond that."""
    own = [error for error in errors if accepts(new, error)]
    within = new.within
    if old.within is not None and (within is None or within * _SLACK_OF_A_BOUND >= old.within):
        within = old.within
    at = new.at
    if not accepts_all_of(Expectation(at=old.at), Expectation(at=at)):
        at = tuple(one for one in old.at if any(accepts(Expectation(at=(one,)), error) for error in own))
    tight = Expectation(
        error=tuple(sorted({_entry_for(error, old) for error in own})),
        at=at,
        subtests=new.subtests or old.subtests,
        within=within,
        finite=within is None and (old.finite or new.finite),
    )
    return tight if own and all(accepts(tight, error) for error in own) else new


def _entry_for(raised: Raised, old: Expectation) -> str:
    """A person may have named words that come after those which `record` takes."""
    expected = expectation_for(raised)
    assert expected is not None
    (entry,) = expected.errors
    named = accepting_errors(old, raised) or ()
    if entry in named or any(accepts_all_of(Expectation(error=one), expected) for one in named):
        return entry
    candidates = [one for one in named if accepts_all_of(Expectation(error=entry), Expectation(error=one))]
    candidates += [f"{entry}*{one}" for one in named]
    return next((one for one in candidates if accepts(Expectation(error=(one,)), raised)), entry)


def _tightened(rule: Rule, loose: Mapping[str, _Needs]) -> list[Rule]:
    """A pattern whose tests need different rules gives way to one for each test that needs any."""
    failures = {test: errors for needs in loose.values() for test, errors in needs.items() if errors}
    causes = tightest_rules(failures)
    causes_of: dict[str, list[int]] = defaultdict(list)
    for number, cause in enumerate(causes):
        for test in cause.tests:
            causes_of[test].append(number)
    mixed = {
        text
        for text, needs in loose.items()
        if not all(needs.values()) or len({tuple(causes_of[test]) for test in needs}) > 1
    }
    named = [test for text in mixed for test, errors in loose[text].items() if errors != []]
    known = [test for text in mixed for test in loose[text]]
    exact = ExactPatterns(named, known=known)
    unsafe = exact.bystanders(known)

    # By the number of their cause.
    patterns: dict[int, dict[str, Pattern]] = defaultdict(dict)
    for pattern, numbers in _placed(rule, loose, mixed, causes_of, exact, unsafe):
        for number in numbers or [_STAYS]:
            patterns[number][pattern.text] = pattern
    rules = [replace(rule, patterns=tuple(patterns[_STAYS].values()))] if _STAYS in patterns else []
    # A reason such as "Crashes the test process" would now be untrue.
    is_outdated = rule.action == "skip" and rule.reason.startswith(tuple(FATAL_REASONS.values()))
    for number, cause in enumerate(causes):
        if number in patterns:
            errors = dict.fromkeys(error for test in cause.tests for error in failures[test])
            fields = vars(_no_looser(cause.expectation, rule, errors))
            reason = cause.reason if is_outdated else rule.reason
            own = tuple(patterns[number].values())
            rules.append(replace(rule, patterns=own, action="xfail", reason=reason, **fields))
    return rules


def _placed(
    rule: Rule,
    loose: Mapping[str, _Needs],
    mixed: Collection[str],
    causes_of: Mapping[str, Sequence[int]],
    exact: ExactPatterns,
    unsafe: Collection[str],
) -> Iterator[tuple[Pattern, Sequence[int]]]:
    """Each pattern with the numbers of its causes. Without any, it stays in the rule as it is."""
    for pattern in rule.patterns:
        needs = loose.get(pattern.text, {})
        tests = [test for test, errors in needs.items() if errors != []]
        if needs and pattern.text not in mixed:
            yield pattern, causes_of[tests[0]]
        elif needs and all(test in exact.patterns and test not in unsafe for test in tests):
            yield from ((parse_pattern(exact.patterns[test]), causes_of.get(test, ())) for test in tests)
        else:
            yield pattern, ()


def _errors_in_use(rule: Rule, survey: Survey) -> set[str]:
    tests = dict.fromkeys(test for claim in survey.claims_of[rule].values() for test in claim.tests)
    errors = dict.fromkeys(error for test in tests for error in survey.errors_of(test))
    return {entry for error in errors for entry in survey.accepted_as(rule, error) or ()}


def _patterns_with_errors_known(rule: Rule, survey: Survey) -> list[str]:
    """Those of a rule with several errors whose tests all fail in a known way. None in a partial audit."""
    claims = survey.claims_of[rule].values()
    if rule.action != "xfail" or len(rule.errors) < 2 or survey.is_ordinary:
        return []
    if not all(_was_run_whole(claim, survey) for claim in claims):
        return []

    def is_known(test: str) -> bool:
        # A new error may be hiding the old one.
        accepted = (
            any(survey.accepted_as(one, error) is not None for one in survey.rules_of[test])
            for error in survey.errors_of(test)
        )
        return test in survey.failing and all(accepted)

    known = [claim for claim in claims if all(map(is_known, claim.tests))]
    return [claim.pattern for claim in known] if any(claim.tests for claim in known) else []


def _without_errors(
    rule: Rule, used: Collection[str], site: LiftSite | None, dissenters: Collection[Platform] = ()
) -> list[Rule]:
    """What is left of the rule once its unused errors are lifted: at the site, or else everywhere."""
    kept = tuple(error for error in rule.errors if error in used)
    gone = replace(rule, error=tuple(error for error in rule.errors if error not in used))
    rest = site.without(gone, dissenters) if site and gone.error else []
    if not gone.error or rest == [gone]:
        return [rule]
    return [replace(rule, error=kept), *rest] if kept else rest
