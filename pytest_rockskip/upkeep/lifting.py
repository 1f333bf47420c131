"""Lifting rules from the tests that passed repeatedly, on the audited platform and no other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from pytest_rockskip.skips.index import Match, RuleIndex
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit import Survey
from pytest_rockskip.upkeep.conditions import lifted, struck_out
from pytest_rockskip.upkeep.record.exact import ExactPatterns
from pytest_rockskip.upkeep.record.regions import this_platform
from pytest_rockskip.upkeep.table_editor import TableEditor
from pytest_rockskip.upkeep.table_writer import RuleDraft

_REASON = "Passed repeatedly in an audit on this platform"


def lift_fixed(surveys: Sequence[Survey], warn: Callable[[str], None]) -> list[TableEditor]:
    """The edits, unsaved."""
    editors: dict[str, TableEditor] = {}
    machines = [(survey.platform.os, survey.platform.gpu) for survey in surveys]
    for survey, machine in zip(surveys, machines, strict=True):
        _Lifting(survey, editors, warn, versions_differ=machines.count(machine) > 1).edit()
    return list(editors.values())


class _Lifting:
    """On one platform."""

    def __init__(
        self,
        survey: Survey,
        editors: dict[str, TableEditor],
        warn: Callable[[str], None],
        *,
        versions_differ: bool,
    ) -> None:
        """With `versions_differ`, this OS and GPU were also audited as another platform."""
        self._survey, self._editors, self._warn = survey, editors, warn
        self._platform, self._versions_differ = survey.platform, versions_differ
        self._proven = {test for test, owed in survey.passes_owed().items() if not owed}
        self._tables = {table.file: table for table in survey.tables if not table.bundled}
        self._rules = [rule for table in survey.tables for rule in table.rules]
        tags = {tag for table in self._tables.values() for tag in table.tags}
        self._other_tags = sorted(tags - self._platform.tags)
        self._here = this_platform(self._platform, self._rules)

    def edit(self) -> None:
        whole: dict[Rule, set[str]] = defaultdict(set)
        partial: dict[str, set[str]] = defaultdict(set)
        for claim in self._survey.claims:
            rule, passed = claim.rule, self._proven.intersection(claim.tests)
            place = f"{rule.file}:{claim.line}"
            if not passed:
                continue
            if rule.file not in self._tables or not rule.patterns:
                kind = "the bundled table" if rule.bundled else "a marker"
                self._warn(f"{place}: {claim.pattern} has tests that pass, but {kind} is never edited")
            elif claim.is_complete and passed.issuperset(claim.tests) and self._without_here(rule) != [rule]:
                whole[rule].add(claim.pattern)
            elif len(self._here) > 1:
                self._warn(f"{place}: {claim.pattern} stays: a `run` rule cannot ask for several tags")
            else:
                partial[rule.file] |= passed

        for rule, patterns in (whole | self._needless_exemptions(whole)).items():
            self._editor(rule.file).revise(rule, patterns, self._without_here)
        for file, tests in partial.items():
            self._exempt(file, sorted(tests))

    def _editor(self, file: str) -> TableEditor:
        if file not in self._editors:
            self._editors[file] = TableEditor.of(self._tables[file])
        return self._editors[file]

    def _without_here(self, rule: Rule) -> list[Rule]:
        """The rule itself if no condition can leave out just this platform."""
        if not rule.applies_on(self._platform):
            return [rule]
        rest = None if self._versions_differ else struck_out(rule, self._platform, self._other_tags)
        if rest is not None:
            return rest
        # An `unless` has no way to say "and no other tag".
        tagged = (replace(self._platform, tags=self._platform.tags | {tag}) for tag in self._other_tags)
        if len(self._platform.tags) <= 1 and any(map(rule.applies_on, tagged)):
            return [rule]
        return lifted(rule, self._here)

    def _needless_exemptions(self, whole: dict[Rule, set[str]]) -> dict[Rule, set[str]]:
        """Those that earlier audits wrote, for tests that no rule covers here once `whole` is lifted."""
        index = RuleIndex(rule for rule in self._rules if rule.applies_on(self._platform))
        is_needed: dict[Match, bool] = defaultdict(bool)
        for test, is_marked in self._survey.exempted.items():
            matches = index.matches(test)
            is_covered = is_marked or any(
                rule.action != "run" and pattern.text not in whole.get(rule, ()) for rule, pattern in matches
            )
            for match in matches:
                is_needed[match] |= is_covered
        needless = defaultdict(set)
        for (rule, pattern), needed in is_needed.items():
            if not needed and rule.audit and (rule.action, rule.reason) == ("run", _REASON):
                needless[rule].add(pattern.text)
        return needless

    def _exempt(self, file: str, tests: Collection[str]) -> None:
        """A pattern cannot leave tests out, so those that passed get a rule that exempts them."""
        unproven = {test for claim in self._survey.claims for test in claim.tests} - self._proven
        exact = ExactPatterns(tests)
        bystanders = exact.bystanders(sorted(unproven))
        for test in tests:
            if test in bystanders:
                self._warn(f"{test} stays covered: a pattern for it would also lift {bystanders[test][0]}")
            elif test not in exact.patterns:
                self._warn(f"{test} stays covered: no pattern can name it")
        if named := [pattern for test, pattern in exact.patterns.items() if test not in bystanders]:
            unless = [{"tag": self._other_tags}] if self._other_tags else []
            self._editor(file).add(RuleDraft(sorted(named), _REASON, self._here, unless, "run"))
