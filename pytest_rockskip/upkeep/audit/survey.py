"""One platform's observations beside the tables: what each pattern covers, and what the results prove."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, takewhile

from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.runs.writing import masked_each
from pytest_rockskip.secrecy import digest
from pytest_rockskip.skips.index import Match, RuleIndex, winning_rule
from pytest_rockskip.skips.policy import accepting_errors
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import Table
from pytest_rockskip.upkeep.audit.observations import NEIGHBOURS, ORDINARY_RUNS, Observations, meaning_of
from pytest_rockskip.upkeep.blame import broken_machine, no_platforms_fault
from pytest_rockskip.upkeep.rounds import kind_of_result
from pytest_rockskip.upkeep.tightest import expectation_for


@dataclass(frozen=True)
class Claim:
    """A pattern or marker that applies on the platform, with the collected tests that it covers."""

    rule: Rule
    pattern: str  # For a marker, the test, class or file that carries it.
    line: int
    tests: tuple[str, ...]
    exempt: tuple[str, ...]  # Further tests that it matches, which a `run` rule exempts.
    is_complete: bool  # Whether it can cover no test beyond these.
    is_new: bool = False  # It was written or changed after the tests ran.

    @property
    def is_editable(self) -> bool:
        return bool(self.rule.patterns) and not self.rule.bundled


def has_only_passed(results: Sequence[Result]) -> bool:
    return bool(results) and all(result.wholly_passed for result in results)


def has_failed_alike(results: Sequence[Result]) -> bool:
    """Whether it always failed in the same way, skipped no subtest, and did the process no harm."""
    are_plain = all(result.outcome is Outcome.FAILED and not result.skipped_subtests for result in results)
    return are_plain and len(set(map(kind_of_result, results))) == 1


def rounds_in(results: Iterable[Result]) -> int:
    """How many rounds the results are from. A rerun by a plugin, or a log read twice, adds none."""
    return len({(result.run.id, result.round) for result in results if result.kind_of_round != NEIGHBOURS})


class Survey:
    def __init__(self, seen: Observations, tables: Sequence[Table], repeat: int | None) -> None:
        """`repeat` rounds are evidence. With None, one result is taken to hold for all that are to come."""
        self.platform, self.results, self.is_ordinary = seen.platform, seen.results, seen.is_ordinary
        self.repeat = ORDINARY_RUNS if seen.is_ordinary else repeat
        self._inventory = seen.inventory
        self.known_tests = list(dict.fromkeys(chain.from_iterable(seen.inventory.covered.values())))
        self._lay_out(tables, is_edited=False)
        # Whoever wrote a rule since has seen these fail.
        self._held = {test for claim in self.claims if claim.is_new for test in claim.tests}

    def after_edits(self, tables: Mapping[str, Table]) -> Survey:
        """Under the tables as this audit has edited them, by name. A pattern that it wrote names one test."""
        survey = copy.copy(self)
        survey._lay_out([tables.get(table.file, table) for table in self.tables], is_edited=True)
        for name in ("passing", "failing"):
            vars(survey).pop(name, None)
        return survey

    def _lay_out(self, tables: Sequence[Table], *, is_edited: bool) -> None:
        inventory, self.tables = self._inventory, tuple(tables)
        self._accepted: dict[tuple[Rule, Raised], tuple[str, ...] | None] = {}
        self._as_stored = cache(_as_stored)
        self.rules = [rule for table in tables for rule in table.rules]
        applying = [rule for rule in self.rules if rule.applies_on(self.platform)]
        covered = self._covered(applying)
        rules_of: dict[str, dict[Rule, None]] = defaultdict(dict)
        for rule, tests in (*((m.rule, tests) for m, tests in covered.items()), *inventory.markers.items()):
            for test in tests:
                rules_of[test][rule] = None
        self.rules_of = {test: list(rules) for test, rules in rules_of.items()}
        self.exempted = {test for test in rules_of if self.winner(test).action == "run"}

        def split(tests: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
            exempt = tuple(test for test in tests if test in self.exempted)
            return tuple(test for test in tests if test not in self.exempted), exempt

        known = {rule: inventory.rules.get(meaning_of(rule), frozenset()) for rule in applying}
        self.claims: list[Claim] = []
        for (rule, pattern), tests in covered.items():
            key = digest(pattern.text)
            is_complete = key in inventory.complete or (is_edited and key not in inventory.covered)
            is_new = not is_edited and key not in known[rule]
            self.claims.append(Claim(rule, pattern.text, pattern.line, *split(tests), is_complete, is_new))
        for rule, tests in inventory.markers.items():
            self.claims.append(Claim(rule, _common_start(tests), rule.line, *split(tests), is_complete=True))
        self.claims = [one for one in self.claims if one.rule.action != "run"]
        self.claims_of: dict[Rule, dict[str, Claim]] = defaultdict(dict)
        for one in self.claims:
            self.claims_of[one.rule][one.pattern] = one

    def _covered(self, rules: Sequence[Rule]) -> dict[Match, list[str]]:
        """The process that collected the tests has matched them, except against patterns that came later."""
        known = self._inventory.covered
        matches = [Match(rule, pattern) for rule in rules for pattern in rule.patterns]
        covered = {match: list(known.get(digest(match.pattern.text), ())) for match in matches}
        if later := {match for match in matches if digest(match.pattern.text) not in known}:
            index = RuleIndex(dict.fromkeys(match.rule for match in later))
            for test in self.known_tests:
                for match in later.intersection(index.matches(test)):
                    covered[match].append(test)
        return covered

    def winner(self, test: str) -> Rule:
        winner = winning_rule(self.rules_of[test])
        assert winner is not None
        return winner

    def errors_of(self, test: str) -> list[Raised]:
        return list(dict.fromkeys(error for result in self.results.get(test, ()) for error in result.errors))

    def accepted_as(self, rule: Rule, error: Raised) -> tuple[str, ...] | None:
        """`accepting_errors`, which every step asks again."""
        if (rule, error) not in self._accepted:
            expected, originals = self._as_stored(rule)
            found = accepting_errors(expected, error)
            self._accepted[rule, error] = found and tuple(originals[one] for one in found)
        return self._accepted[rule, error]

    def has_failed(self, test: str) -> bool:
        return any(result.failed for result in self.results.get(test, ()))

    def has_enough_results(self, test: str) -> bool:
        results = self.results.get(test, ())
        if not results or test in self._held or not all(rule.audit for rule in self.rules_of[test]):
            return False
        if self.repeat is None:
            return True
        if self.is_ordinary:
            return self.winner(test).action == "flaky" and rounds_in(results) >= self.repeat
        return rounds_in(results) >= self.repeat and any(one.kind_of_round == NEIGHBOURS for one in results)

    @cached_property
    def passing(self) -> set[str]:
        """The covered tests that are shown to pass."""
        return {test for test in self._with_enough_results() if has_only_passed(self.results[test])}

    @cached_property
    def failing(self) -> set[str]:
        """The covered tests that are shown to fail in one way, for which an `xfail` rule can be written."""
        failures = [self.errors_of(test) for test in self.results if self.has_failed(test)]
        has_pass = any(one.outcome is Outcome.PASSED for results in self.results.values() for one in results)
        # Until the neighbours have run, no pass is to be expected.
        is_broken = self.repeat is not None and not has_pass and broken_machine(failures)
        return {
            test
            for test in self._with_enough_results()
            if has_failed_alike(self.results[test])
            # A rule that names the error shows that it is the known one, and no missing driver.
            and (not is_broken or all(rule.error for rule in self.rules_of[test]))
            and all(rule.action != "flaky" for rule in self.rules_of[test])
            and (errors := self.errors_of(test))
            and all(expectation_for(one) and not no_platforms_fault(one.text, test) for one in errors)
        }

    def _with_enough_results(self) -> list[str]:
        return [test for test in self.rules_of if test not in self.exempted and self.has_enough_results(test)]

    def fails_for_other_rules(self, rule: Rule, test: str) -> bool:
        """Whether this rule's error no longer occurs, and other rules accept the ones that do."""
        return (
            test in self.failing
            and self.winner(test).action == "xfail"
            and all(
                self.accepted_as(rule, error) is None
                and any(self.accepted_as(other, error) is not None for other in self.rules_of[test])
                for error in self.errors_of(test)
            )
        )

    def is_needless(self, claim: Claim) -> bool:
        """Whether every test that the pattern can cover here is shown to do without it."""
        tests, rule = claim.tests, claim.rule
        are_free = all(test in self.passing or self.fails_for_other_rules(rule, test) for test in tests)
        return bool(tests) and claim.is_complete and are_free


def _as_stored(rule: Rule) -> tuple[Rule, dict[str, str]]:
    """The rule with its errors masked as those of results are, and the original of each."""
    originals = {stored: error for error, stored in masked_each(rule.errors).items()}
    if rule.errors != tuple(originals):
        rule = replace(rule, error=next(iter(originals)) if isinstance(rule.error, str) else tuple(originals))
    return rule, originals


def _common_start(tests: Sequence[str]) -> str:
    """The file, class or function that a marker is on."""
    if len(tests) == 1:
        return tests[0]
    levels = zip(*(test.partition("[")[0].split("::") for test in tests), strict=False)
    return "::".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
