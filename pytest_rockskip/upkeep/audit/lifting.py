"""Lifting patterns that are no longer needed: on the audited platform, or at last on the whole fleet."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.condition import Condition
from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import FleetEntry
from pytest_rockskip.upkeep.audit.reach import AuditedFleet, LiftSite
from pytest_rockskip.upkeep.audit.survey import Claim, Survey
from pytest_rockskip.upkeep.conditions import condition_of, merged, tables_of, without_machine
from pytest_rockskip.upkeep.fleet import could_overlap
from pytest_rockskip.upkeep.record.new_patterns import ExactPatterns
from pytest_rockskip.upkeep.table_editor import Change, TableEditor
from pytest_rockskip.upkeep.table_writer import RuleDraft

_REASON = "Passed repeatedly in an audit on this platform"


def lift_patterns(
    surveys: Sequence[Survey], editors: Mapping[str, TableEditor], warn: Callable[[str], None]
) -> None:
    fleet = AuditedFleet(surveys)
    # By table, pattern and `unless`, the platforms that need an exemption.
    exemptions: dict[tuple[str, str, Condition], list[Condition]] = defaultdict(list)
    for survey in surveys:
        plan = _Lifting(survey, surveys, fleet).plan(warn)
        for rule, changes in plan.changes.items():
            editors[rule.file].revise_each(rule, changes)
        for file, _, pattern, when, unless in plan.exemptions:
            exemptions[file, pattern, unless].append(when)
    drafts: dict[tuple[str, frozenset[Condition], Condition], list[str]] = defaultdict(list)
    for (file, pattern, unless), whens in exemptions.items():
        drafts[file, frozenset(whens), unless].append(pattern)
    for (file, some, unless), patterns in drafts.items():
        tables = merged([table for when in sorted(some, key=str) for table in tables_of(when)])
        editors[file].add(RuleDraft(sorted(patterns), _REASON, tables, tables_of(unless), "run"))


def drop_needless_exemptions(surveys: Sequence[Survey], editors: Mapping[str, TableEditor]) -> None:
    """Drop earlier audits' `run` patterns whose tests no rule covers any more: here, or anywhere."""
    overlap = cache(could_overlap)
    for survey in (survey for survey in surveys if not survey.is_ordinary):
        index, platform = RuleIndex(survey.rules), survey.platform
        keys = ((key, platform.values(key)) for key in ("os", "backend", "gpu", "tag"))
        machine = FleetEntry("", tuple((key, values) for key, values in keys if values or key == "tag"))
        covering: dict[tuple[Rule, str], set[Rule]] = defaultdict(set)
        for test in survey.known_tests:
            matches = index.matches(test)
            rules = [*(match.rule for match in matches), *survey.rules_of.get(test, ())]
            for rule, pattern in (match for match in matches if _is_exemption(match.rule)):
                covering[rule, pattern.text].update(other for other in rules if other.action != "run")
        changes: dict[Rule, dict[str, Change]] = defaultdict(dict)
        not_here = partial(without_machine, platform=platform)
        for (rule, text), others in covering.items():
            if not any(overlap(rule, other) for other in others):
                changes[rule][text] = _nowhere
            elif not any(overlap(rule, other, machine) for other in others):
                changes[rule][text] = not_here
        for rule, own in changes.items():
            editors[rule.file].revise_each(rule, own)


def _is_exemption(rule: Rule) -> bool:
    """Whether it is a `run` rule that an audit wrote."""
    return rule.audit and not rule.bundled and (rule.action, rule.reason) == ("run", _REASON)


def _nowhere(rule: Rule) -> list[Rule]:
    return []


@dataclass
class _Lifts:
    changes: dict[Rule, dict[str, Change]] = field(default_factory=lambda: defaultdict(dict))
    # The table, the test, its pattern, and the `when` and `unless` of its `run` rule.
    exemptions: list[tuple[str, str, str, Condition, Condition]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class _Lifting:
    """Plans the lifts on one platform."""

    def __init__(self, survey: Survey, surveys: Sequence[Survey], fleet: AuditedFleet) -> None:
        self._survey, self._surveys, self._fleet = survey, surveys, fleet
        self._site = LiftSite(survey, fleet)
        self._index = RuleIndex(survey.rules)
        self._needing, self._without = cache(fleet.needing), cache(self._site.without)
        self._change = cache(lambda *limits: lambda rule: self._site.without(rule, *limits))
        self._exemption_for = cache(self._conditions_of_exemption)

    def plan(self, warn: Callable[[str], None]) -> _Lifts:
        survey, held = self._survey, set[str]()
        while True:
            lifts = self._lifts_without(held)
            for problem in lifts.problems:
                warn(problem)
            # Under an `xfail` that stays, a pass would be red once the rule that won over it has gone.
            exempted = {test for _, test, *_ in lifts.exemptions}
            exposed = {
                test
                for claim in survey.claims
                if claim.rule.action == "xfail" and claim.pattern not in lifts.changes.get(claim.rule, ())
                for test in claim.tests
                if test in survey.passing and test not in exempted and survey.winner(test).action != "xfail"
            }
            if exposed <= held:
                return lifts
            held |= exposed

    def _lifts_without(self, held: Collection[str]) -> _Lifts:
        survey, lifts = self._survey, _Lifts()
        to_exempt: dict[str, str] = {}  # Each test with its table.
        for claim in survey.claims:
            rule, place = claim.rule, f"{claim.rule.file}:{claim.line}"
            passed = [test for test in claim.tests if test in survey.passing and test not in held]
            is_needless = survey.is_needless(claim) and not any(test in held for test in claim.tests)
            if not passed and not is_needless:
                continue
            if not claim.is_editable:
                kind = "the bundled table" if rule.bundled else "a marker"
                why = "has tests that pass" if passed else "expects an error that is gone"
                lifts.problems.append(f"{place}: {claim.pattern} {why}, but {kind} is never edited")
            elif is_needless and (change := self._lift_of(claim)):
                lifts.changes[rule][claim.pattern] = change
            elif len(survey.platform.tags) > 1:
                lifts.problems.append(
                    f"{place}: {claim.pattern} stays: a `run` rule cannot ask for several tags"
                )
            else:
                to_exempt |= {test: to_exempt.get(test, rule.file) for test in passed}
        self._exempt(to_exempt, lifts)
        return lifts

    def _lift_of(self, claim: Claim) -> Change | None:
        """The change that lifts the pattern. None if no condition can take it off this platform alone."""
        settled: set[FleetEntry] = set()
        dissenters: set[Platform] = set()
        for survey in self._surveys:
            if other := survey.claims_of.get(claim.rule, {}).get(claim.pattern):
                if survey.is_needless(other):
                    settled |= self._fleet.entries_of(survey.platform)
                elif any(map(survey.has_failed, other.tests)):
                    dissenters.add(survey.platform)
        waiting = tuple(entry for entry in self._waiting(claim) if entry not in settled)
        if settled and not waiting and not dissenters:
            return _nowhere
        limits = frozenset(dissenters), waiting
        return None if self._without(claim.rule, *limits) == [claim.rule] else self._change(*limits)

    def _waiting(self, claim: Claim) -> Iterable[FleetEntry]:
        """The entries where earlier audits have neither lifted the pattern nor exempted all its tests."""
        if not (needing := self._needing(claim.rule)):
            return ()
        exemptions = {
            frozenset(rule for rule, _ in self._index.matches(test) if _is_exemption(rule))
            for test in (*claim.tests, *claim.exempt)
        }
        return (
            entry
            for entry in needing
            if not all(any(self._fleet.is_lift(rule.when, entry) for rule in rules) for rules in exemptions)
        )

    def _exempt(self, tests: Mapping[str, str], lifts: _Lifts) -> None:
        """A pattern cannot leave tests out, so those that passed get a rule that exempts them."""
        unproven = sorted(self._survey.rules_of.keys() - self._survey.passing - self._survey.exempted)
        exact = ExactPatterns(tests, known=unproven)
        bystanders = exact.bystanders(unproven)
        for test, file in tests.items():
            dissenters = frozenset(one.platform for one in self._surveys if one.has_failed(test))
            rules = frozenset(match.rule for match in self._index.matches(test))
            if test in bystanders:
                why = f"a pattern for it would also lift {bystanders[test][0]}"
            elif test not in exact.patterns:
                why = "no pattern can name it"
            elif conditions := self._exemption_for(dissenters, rules):
                lifts.exemptions.append((file, test, exact.patterns[test], *conditions))
                continue
            else:
                why = "it failed on a platform that no condition can tell from this one"
            lifts.problems.append(f"{test} stays covered: {why}")

    def _conditions_of_exemption(
        self, dissenters: Collection[Platform], rules: Collection[Rule]
    ) -> tuple[Condition, Condition] | None:
        """`rules` are all that name the test. A `run` rule would win over those for later versions too."""
        if (here := self._site.tables(dissenters)) is None:
            return None
        tags = [{"tag": self._site.other_tags}] if self._site.other_tags else []
        when = condition_of(here)
        exemption = Rule(patterns=(), reason="", file="", line=0, when=when, unless=condition_of(tags))
        elsewhere = [
            table
            for rule in sorted(rules, key=lambda rule: rule.place)
            if rule.action != "run" and not rule.when.holds(self._survey.platform)
            for table in tables_of(rule.when)
            if could_overlap(exemption, replace(rule, when=condition_of([table])))
        ]
        return when, condition_of([*tags, *(merged(elsewhere) if elsewhere else ())])
