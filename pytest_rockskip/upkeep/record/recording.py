"""From the evidence to edits of the tables: rules that cover what failed, and no more."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.index import Match, RuleIndex, winning_rule
from pytest_rockskip.skips.pattern import split_node_id
from pytest_rockskip.skips.rule import ACTIONS, Rule
from pytest_rockskip.upkeep.conditions import lifted
from pytest_rockskip.upkeep.record.evidence import Evidence
from pytest_rockskip.upkeep.record.exact import ExactPatterns
from pytest_rockskip.upkeep.record.needs import Cause, Need, need_of
from pytest_rockskip.upkeep.record.regions import Region, conditions_for, region_for, this_platform
from pytest_rockskip.upkeep.record.result import Outcome
from pytest_rockskip.upkeep.table_editor import TableEditor
from pytest_rockskip.upkeep.table_writer import RuleDraft

_EXEMPTION = Cause("run", "", None, "Does not fail, but the pattern of a test that does matches it too")


def record(
    evidence: Evidence,
    editors: Sequence[TableEditor],
    bundled: Sequence[Rule],
    by: Collection[str],
    action: str | None,
    warn: Callable[[str], None],
) -> list[str]:
    """New rules go to the first editor. Returns why any failure is left without a rule."""
    for editor in editors:
        _end_exemptions(evidence, editor)
    tables = [editor.edited() for editor in editors]
    tags = set().union(*(table.tags for table in tables), *(platform.tags for platform in evidence.platforms))
    # Also those that no condition names: an audit without a tag must know that the rule holds under it too.
    editors[0].declare(tag for platform in evidence.platforms for tag in platform.tags)
    plan = _Plan(evidence, RuleIndex([*(rule for table in tables for rule in table.rules), *bundled]), action)
    for draft in plan.drafts(by, tags):
        editors[0].add(draft)
        for pattern in (pattern for pattern in draft.tests if "*" in pattern):
            warn(f"the * in {pattern} is a wildcard, so it may cover tests that the results do not name")
    return sorted(plan.left_out)


def _exemptions(index: RuleIndex, test: str, platform: Platform) -> list[Match]:
    """The `run` patterns that would defeat a rule for this test, or get this file imported."""
    matches = index.matches(test) if "::" in test else [*index.pointing_into([test]), *index.without_path()]
    return [match for match in matches if match.rule.action == "run" and match.rule.applies_on(platform)]


def _end_exemptions(evidence: Evidence, editor: TableEditor) -> None:
    """Where a test fails that a `run` rule names by itself, as an audit writes them."""
    rules = editor.table.rules
    index = RuleIndex(rule for rule in rules if rule.action == "run" and rule.audit)
    ended: dict[tuple[Rule, Platform], set[str]] = defaultdict(set)
    for test, failures in sorted(evidence.failures.items()):
        names = split_node_id(test)[1]
        for platform in failures:
            for rule, pattern in _exemptions(index, test, platform):
                if pattern.path and pattern.names and (not names or pattern.names[-1] == names[-1]):
                    ended[rule, platform].add(pattern.text)
    for (rule, platform), patterns in ended.items():
        editor.revise(rule, patterns, partial(lifted, where=this_platform(platform, rules)))


class _Plan:
    def __init__(self, evidence: Evidence, index: RuleIndex, action: str | None) -> None:
        self._evidence, self._index = evidence, index
        self.left_out: set[str] = set()
        self._needs: dict[str, dict[Platform, Need]] = defaultdict(dict)
        for test, failures in evidence.failures.items():
            passed_on = evidence.passed_on(test)
            for platform, failure in failures.items():
                need = need_of(failure, platform in passed_on, self._rules(test, platform), action)
                if exemptions := _exemptions(index, test, platform):
                    self._leave_out(
                        test, platform, f"the `run` rule at {exemptions[0].rule.place} exempts it"
                    )
                elif test.startswith("::"):
                    self._leave_out(test, platform, "the results do not say which file it is in")
                elif not _can_have_rule(test, failure.outcomes):
                    self._leave_out(test, platform, "rules can keep only a whole file from being collected")
                elif need is not None:
                    self._needs[test][platform] = need

    def drafts(self, by: Collection[str], tags: Collection[str]) -> Iterator[RuleDraft]:
        unpinned = self._evidence.guessed_paths
        self._spare_bystanders(ExactPatterns(self._wanting_rules(), unpinned))
        patterns = ExactPatterns(self._wanting_rules(), unpinned).patterns
        groups: dict[tuple[str, str, frozenset[Region]], tuple[Cause, list[str]]] = {}
        for test in self._wanting_rules():
            regions = self._regions(test, by, tags) if test in patterns else {}
            for (action, kind), (cause, where) in regions.items():
                groups.setdefault((action, kind, frozenset(where)), (cause, []))[1].append(patterns[test])
            if test not in patterns:
                self.left_out.add(f"{test} is not recorded: no pattern can name it")
        for (_, _, where_all), (cause, tests) in groups.items():
            for when, unless in conditions_for(where_all):
                yield RuleDraft(tests, cause.reason, when, unless, cause.action, cause.error)

    def _wanting_rules(self) -> list[str]:
        return sorted(test for test, needs in self._needs.items() if any(n.missing for n in needs.values()))

    def _rules(self, test: str, platform: Platform) -> list[Rule]:
        return [match.rule for match in self._index.matches(test) if match.rule.applies_on(platform)]

    def _leave_out(self, test: str, platform: Platform, why: str) -> None:
        self.left_out.add(f"{test} on {platform} is not recorded: {why}")

    def _spare_bystanders(self, exact: ExactPatterns) -> None:
        """Exempt the other tests that a failing test's pattern covers, or else do without its rule."""
        if not exact.patterns:
            return
        found = {
            test: others for test, others in exact.bystanders(self._evidence.passes).items() if "::" in test
        }
        candidates = ExactPatterns(
            {other for others in found.values() for other in others}, exact.unpinned_paths
        )
        unsafe = candidates.bystanders(self._evidence.failures)
        for test, others in sorted(found.items()):
            for platform, need in list(self._needs[test].items()):
                actions = {other: self._action_on(other, platform) for other in others if need.missing}
                harmed = [
                    other
                    for other, action in sorted(actions.items())
                    if (ACTIONS.index(action) > ACTIONS.index(need.action) if action else other in unsafe)
                ]
                if harmed:
                    self._leave_out(test, platform, f"its pattern would also cover {harmed[0]}")
                    del self._needs[test][platform]
                    continue
                for other in (other for other, action in actions.items() if action is None):
                    self._needs[other][platform] = Need("run", (_EXEMPTION,))

    def _action_on(self, test: str, platform: Platform) -> str | None:
        outcome = self._needs[test].get(platform) or winning_rule(self._rules(test, platform))
        return outcome.action if outcome else None

    def _regions(
        self, test: str, by: Collection[str], tags: Collection[str]
    ) -> dict[tuple[str, str], tuple[Cause, set[Region]]]:
        needs = self._needs[test]
        ran_on = self._evidence.passed_on(test) if "::" in test else self._evidence.imported_on(test)
        regions: dict[tuple[str, str], tuple[Cause, set[Region]]] = {}
        # Fewest tags first, since the region of such a platform may take in the tagged ones.
        for platform in sorted(needs, key=lambda platform: (len(platform.tags), str(platform))):
            action = needs[platform].action
            others = {other for other, need in needs.items() if need.action != action}
            others |= set() if action == "run" else ran_on.difference(needs)
            for cause in needs[platform].missing:
                where = regions.setdefault((action, cause.kind), (cause, set()))[1]
                if any(region.holds(platform) for region in where):
                    continue
                alike = [
                    one for one, need in needs.items() if any(c.kind == cause.kind for c in need.missing)
                ]
                if region := region_for(platform, by, tags, set(alike) - others, others):
                    where.add(region)
                else:
                    why = "it did otherwise on a platform that no condition can tell from this one"
                    self._leave_out(test, platform, why)
        return regions


def _can_have_rule(name: str, outcomes: Collection[Outcome]) -> bool:
    """Not a class or a folder that could not be collected."""
    if "::" in name:
        return Outcome.NOT_COLLECTED not in outcomes
    return bool(PurePosixPath(name).suffix) and not name.endswith("/")
