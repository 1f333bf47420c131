"""Lifting rules from the tests that passed repeatedly: on the audited platform, or at last on the fleet."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.files import read_text
from pytest_rockskip.platform.keys import Version, key_named
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.platform.versions import release_of, series_of
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.skips.condition import Condition
from pytest_rockskip.skips.index import Match, RuleIndex
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import MAX_MEGABYTES, FleetEntry, Table, parse_table
from pytest_rockskip.upkeep.conditions import (
    clauses_for,
    condition_of,
    lifted,
    names_machines,
    struck_out,
    tables_of,
    this_platform,
)
from pytest_rockskip.upkeep.fleet import could_apply, could_hold, fleet_of
from pytest_rockskip.upkeep.record.new_patterns import ExactPatterns
from pytest_rockskip.upkeep.table_editor import TableEditor, locked
from pytest_rockskip.upkeep.table_writer import RuleDraft
from pytest_rockskip.upkeep.verdicts import Claim, Survey

_REASON = "Passed repeatedly in an audit on this platform"

_Patterns = dict[Rule, set[str]]


def lift_fixed(surveys: Sequence[Survey], warn: Callable[[str], None]) -> list[TableEditor]:
    """The edits, unsaved."""
    editors: dict[str, TableEditor] = {}
    fleet = _Fleet(surveys)
    machines = [(survey.platform.os, survey.platform.backend, survey.platform.gpu) for survey in surveys]
    for survey, machine in zip(surveys, machines, strict=True):
        _Lifting(survey, fleet, editors, warn, versions_differ=machines.count(machine) > 1).edit()
    return list(editors.values())


@contextlib.contextmanager
def holding_tables(surveys: Sequence[Survey], *, lock: bool) -> Iterator[list[Survey]]:
    """The surveys for their tables as they are now, since another command may have edited them meanwhile."""
    passing = {
        claim.rule.file for one in surveys for claim in one.claims if any(map(one.passes, claim.tests))
    }
    tables = (table for one in surveys for table in one.tables if table.file in passing and not table.bundled)
    # A worker on another machine has paths of its own.
    paths = {one.file: one.path if one.path and one.path.exists() else Path(one.file) for one in tables}
    with contextlib.ExitStack() as stack:
        for path in sorted(paths.values()) if lock else ():
            stack.enter_context(locked(path))
        current = {
            file: parse_table(read_text(path, max_megabytes=MAX_MEGABYTES), file, path=path)
            for file, path in paths.items()
        }
        yield [
            _under(survey, tuple(current.get(one.file, one) for one in survey.tables)) for survey in surveys
        ]


def _under(survey: Survey, tables: tuple[Table, ...]) -> Survey:
    """A pattern keeps its results wherever it has moved, as long as it still says the same of its tests."""
    if [table.rules for table in tables] == [table.rules for table in survey.tables]:
        return replace(survey, tables=tables)

    def saying(rule: Rule, pattern: str) -> tuple[object, ...]:
        return rule.file, pattern, rule.action, rule.expectation, rule.audit

    index = RuleIndex(rule for table in tables for rule in table.rules if rule.applies_on(survey.platform))
    covered: dict[Match, list[str]] = defaultdict(list)
    for test in dict.fromkeys([*(test for claim in survey.claims for test in claim.tests), *survey.exempted]):
        matches = index.matches(test)
        for match in matches if all(rule.action != "run" for rule, _ in matches) else ():
            covered[match].append(test)
    earlier = {saying(claim.rule, claim.pattern): claim for claim in survey.claims}
    claims, attempts = [claim for claim in survey.claims if not claim.rule.patterns], dict(survey.attempts)
    for (rule, pattern), tests in covered.items():
        claim = earlier.get(saying(rule, pattern.text))
        claims.append(
            Claim(rule, pattern.text, pattern.line, tuple(tests), bool(claim and claim.is_complete))
        )
        # Somebody has seen these fail here since the audit began.
        attempts |= {} if claim else {test: [Result(test, Outcome.FAILED)] for test in tests}
    return replace(survey, tables=tables, claims=tuple(claims), attempts=attempts)


def _proven(survey: Survey) -> set[str]:
    return {test for test, owed in survey.passes_owed().items() if not owed}


def _is_exemption(rule: Rule) -> bool:
    """One that an audit wrote."""
    return rule.audit and (rule.action, rule.reason) == ("run", _REASON)


class _Fleet:
    """Which entries of `[platforms]` still wait for a pattern to be lifted. The table is the only record."""

    def __init__(self, surveys: Sequence[Survey]) -> None:
        self.entries = fleet_of(table for survey in surveys for table in survey.tables)
        self._tags = {tag for entry in self.entries for tag in dict(entry.keys).get("tag", ())}
        self._passed_on: dict[tuple[Rule, str], set[FleetEntry]] = defaultdict(set)
        self._failed: set[tuple[Rule, str]] = set()
        for survey in surveys if self.entries else ():
            proven, platform = _proven(survey), survey.platform
            own = {one for one in self.entries if one.takes_in(platform) and self._fits(one, platform.tags)}
            for claim in survey.claims:
                if claim.tests and claim.is_complete and proven.issuperset(claim.tests):
                    self._passed_on[claim.rule, claim.pattern] |= own
                elif any(one.failed for test in claim.tests for one in survey.attempts.get(test, ())):
                    self._failed.add((claim.rule, claim.pattern))

    def waiting(self, claim: Claim, exemptions: Sequence[Collection[Rule]]) -> list[FleetEntry]:
        """`exemptions` are those that earlier audits wrote, on any platform, for each of its tests."""
        return [
            entry
            for entry in self.entries
            if could_apply(claim.rule, entry)
            and entry not in self._passed_on[claim.rule, claim.pattern]
            and not self._names(claim.rule.unless, entry)
            and not all(any(self._names(rule.when, entry) for rule in rules) for rules in exemptions)
        ]

    def patch_releases_of(self, platform: Platform) -> dict[str, tuple[str, ...]]:
        """Its versions in full, where their series would take in an entry for another patch release."""
        named = ((key, value) for entry in self.entries for key, values in entry.keys for value in values)
        return {
            key: (release_of(own) or own,)
            for key, value in named
            if isinstance(key_named(key), Version)
            for own in platform.values(key)
            if series_of(own) == series_of(value) and not key_named(key).admits(value, own)
        }

    def has_passed(self, claim: Claim) -> bool:
        """On some entry in this audit, with no failure on another platform of it."""
        pattern = claim.rule, claim.pattern
        return bool(self._passed_on[pattern]) and pattern not in self._failed

    def _names(self, condition: Condition, entry: FleetEntry) -> bool:
        """Whether the condition records a lift on a platform of the entry."""
        return any(
            names_machines(table, needs_gpu="gpu" in dict(entry.keys))
            and self._fits(entry, table.get("tag", ()))
            and could_hold(condition_of([table]), entry)
            for table in tables_of(condition)
        )

    def _fits(self, entry: FleetEntry, tags: Iterable[str]) -> bool:
        """A job with a tag that has an entry of its own does not speak for the job without it."""
        return "tag" in dict(entry.keys) or self._tags.isdisjoint(tags)


class _Lifting:
    """On one platform."""

    def __init__(
        self,
        survey: Survey,
        fleet: _Fleet,
        editors: dict[str, TableEditor],
        warn: Callable[[str], None],
        *,
        versions_differ: bool,
    ) -> None:
        """With `versions_differ`, this OS and GPU were also audited as another platform."""
        self._survey, self._fleet, self._editors, self._warn = survey, fleet, editors, warn
        self._platform, self._versions_differ = survey.platform, versions_differ
        self._proven = _proven(survey)
        self._tables = {table.file: table for table in survey.tables if not table.bundled}
        self._rules = [rule for table in survey.tables for rule in table.rules]
        self._index = RuleIndex(self._rules)
        tags = {tag for table in self._tables.values() for tag in table.tags}
        self._other_tags = sorted(tags - self._platform.tags)
        # What tells the fleet's entries apart has to tell their lifts apart too.
        fleet_keys = {key for entry in fleet.entries for key, _ in entry.keys}
        fleet_keys -= {"backend", "gpu", "rocm", "cuda"}
        further = {clause.key: clause.values for clause in clauses_for(self._platform, fleet_keys)}
        further |= fleet.patch_releases_of(self._platform)
        self._here = [{**table, **further} for table in this_platform(self._platform, self._rules)]
        self._exempt_under: dict[tuple[Rule, str], list[str]] = defaultdict(list)
        for test in survey.exempted:
            for rule, pattern in self._index.matches(test):
                self._exempt_under[rule, pattern.text].append(test)

    def edit(self) -> None:
        deleted: _Patterns = defaultdict(set)
        freed: set[str] = set()
        # By the entries that still need the rule.
        whole: dict[tuple[FleetEntry, ...], _Patterns] = defaultdict(lambda: defaultdict(set))
        partial: dict[str, set[str]] = defaultdict(set)
        for claim in self._survey.claims:
            rule, passed = claim.rule, self._proven.intersection(claim.tests)
            place = f"{rule.file}:{claim.line}"
            if not passed:
                continue
            if rule.file not in self._tables or not rule.patterns:
                kind = "the bundled table" if rule.bundled else "a marker"
                self._warn(f"{place}: {claim.pattern} has tests that pass, but {kind} is never edited")
                continue
            is_whole = claim.is_complete and passed.issuperset(claim.tests)
            tests = [*claim.tests, *self._exempt_under[rule, claim.pattern]]
            waiting = self._waiting(claim, tests) if is_whole else ()
            if is_whole and not waiting and self._fleet.has_passed(claim):
                deleted[rule].add(claim.pattern)
                freed.update(tests)
            elif is_whole and self._without_here(rule, waiting) != [rule]:
                whole[waiting][rule].add(claim.pattern)
            elif len(self._here) > 1:
                self._warn(f"{place}: {claim.pattern} stays: a `run` rule cannot ask for several tags")
            else:
                partial[rule.file] |= passed

        for gone in (deleted, self._needless_exemptions(freed, [deleted], is_everywhere=True)):
            self._revise(gone, lambda rule: [])
        for waiting, patterns in whole.items():
            self._revise(patterns, functools.partial(self._without_here, waiting=waiting))
        needless = self._needless_exemptions(self._survey.exempted, [deleted, *whole.values()])
        self._revise(needless, self._without_here)
        for file, passed in partial.items():
            self._exempt(file, sorted(passed))

    def _waiting(self, claim: Claim, tests: Iterable[str]) -> tuple[FleetEntry, ...]:
        if not self._fleet.entries:
            return ()
        exemptions = {
            frozenset(rule for rule, _ in self._index.matches(test) if _is_exemption(rule)) for test in tests
        }
        return tuple(self._fleet.waiting(claim, list(exemptions)))

    def _revise(self, patterns: _Patterns, change: Callable[[Rule], Sequence[Rule]]) -> None:
        for rule, texts in patterns.items():
            self._editor(rule.file).revise(rule, texts, change)

    def _editor(self, file: str) -> TableEditor:
        if file not in self._editors:
            self._editors[file] = TableEditor.of(self._tables[file])
        return self._editors[file]

    def _without_here(self, rule: Rule, waiting: Sequence[FleetEntry] = ()) -> list[Rule]:
        """The rule itself if no condition can leave out just this platform."""
        if not rule.applies_on(self._platform):
            return [rule]
        rest = None if self._versions_differ else struck_out(rule, self._platform, self._other_tags)
        # Striking out this OS and GPU would also free an entry for another version on them.
        if rest is not None and all(any(could_apply(one, entry) for one in rest) for entry in waiting):
            return rest
        # An `unless` has no way to say "and no other tag".
        tagged = (replace(self._platform, tags=self._platform.tags | {tag}) for tag in self._other_tags)
        if len(self._platform.tags) <= 1 and any(map(rule.applies_on, tagged)):
            return [rule]
        return lifted(rule, self._here)

    def _needless_exemptions(
        self, tests: Iterable[str], lifts: Sequence[_Patterns], *, is_everywhere: bool = False
    ) -> _Patterns:
        """Those that earlier audits wrote, for tests that the lifts leave uncovered here, or anywhere."""
        is_needed: dict[Match, bool] = defaultdict(bool)
        for test in tests:
            matches = [
                m for m in self._index.matches(test) if is_everywhere or m.rule.applies_on(self._platform)
            ]
            is_covered = self._survey.exempted.get(test, False) or any(
                rule.action != "run" and not any(pattern.text in lift.get(rule, ()) for lift in lifts)
                for rule, pattern in matches
            )
            for match in matches:
                is_needed[match] |= is_covered
        needless = defaultdict(set)
        for (rule, pattern), needed in is_needed.items():
            if not needed and _is_exemption(rule):
                needless[rule].add(pattern.text)
        return needless

    def _exempt(self, file: str, tests: Collection[str]) -> None:
        """A pattern cannot leave tests out, so those that passed get a rule that exempts them."""
        unproven = sorted({test for claim in self._survey.claims for test in claim.tests} - self._proven)
        exact = ExactPatterns(tests, known=unproven)
        bystanders = exact.bystanders(unproven)
        for test in tests:
            if test in bystanders:
                self._warn(f"{test} stays covered: a pattern for it would also lift {bystanders[test][0]}")
            elif test not in exact.patterns:
                self._warn(f"{test} stays covered: no pattern can name it")
        if named := [pattern for test, pattern in exact.patterns.items() if test not in bystanders]:
            unless = [{"tag": self._other_tags}] if self._other_tags else []
            self._editor(file).add(RuleDraft(sorted(named), _REASON, self._here, unless, "run"))
