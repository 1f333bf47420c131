"""Patterns that another pattern repeats or overrules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from pytest_rockskip.skips.expected_error import error_matches
from pytest_rockskip.skips.index import Match, RuleIndex
from pytest_rockskip.skips.pattern import Pattern
from pytest_rockskip.skips.rule import ACTIONS, Rule
from pytest_rockskip.upkeep.check.finding import Finding
from pytest_rockskip.upkeep.fleet import ways_to_apply

# Keeps the work linear when one pattern stands in thousands of rules.
_MAX_RIVALS = 64
# No real path holds this, so only a wildcard matches it.
_ANYTHING = "\0"


def overlaps(rules: Sequence[Rule]) -> Iterator[Finding]:
    """At most one finding a pattern."""
    index = RuleIndex(rules)
    covering = cache(lambda node_id: index.matches(node_id)[:_MAX_RIVALS])
    passed: set[int] = set()
    for rule in rules:
        for pattern in rule.patterns:
            rivals = (rival for rival in covering(_widest_test(pattern)) if rival.pattern is not pattern)
            own = Match(rule, pattern)
            findings = [_compare(own, rival, id(rival.pattern) in passed) for rival in rivals]
            passed.add(id(pattern))
            if finding := max(filter(None, findings), key=lambda found: found.is_fault, default=None):
                yield finding


def _widest_test(pattern: Pattern) -> str:
    """A node id such that whatever matches it covers all of the pattern. Its `*` are plain letters."""
    path = pattern.path
    if path is None:
        components = [_ANYTHING]
    else:
        components = [*[_ANYTHING] * (not path.is_pinned), *path.components, *[_ANYTHING] * path.is_folder]
    return "::".join(["/".join(components), *(pattern.names or [_ANYTHING])])


def _compare(own: Match, rival: Match, rival_is_earlier: bool) -> Finding | None:
    """What it means for `own` that the rival's pattern covers all of its tests."""
    rule, other = own.rule, rival.rule
    # A project may well repeat or overrule the bundled table, whose entries come and go.
    if rule.bundled != other.bundled or rival.pattern.is_anchored > own.pattern.is_anchored:
        return None
    ways = ways_to_apply(rule, other)
    if ways is None or (True, True) not in ways:
        return None
    is_enclosed, is_wider = (True, False) not in ways, (False, True) in ways
    is_same = (own.pattern.path, own.pattern.names) == (rival.pattern.path, rival.pattern.names)
    is_same = is_same and own.pattern.is_anchored == rival.pattern.is_anchored
    place = f"{other.file}:{rival.pattern.line}"

    def finding(kind: str, text: str, is_fault: bool = True) -> Finding:
        return Finding(rule.file, own.pattern.line, kind, f"{own.pattern} {text}", is_fault)

    if rule.action == other.action:
        if not is_enclosed or not _accepts_errors_of(other, rule):
            return None
        if is_same and not is_wider and _accepts_errors_of(rule, other):
            return finding("duplicate", f"is also at {place}") if rival_is_earlier else None
        return finding("redundant", f"is covered by {rival.pattern} at {place}", is_fault=False)
    if ACTIONS.index(other.action) > ACTIONS.index(rule.action):
        return None
    winner = f"{other.action} at {place}"
    if is_enclosed:
        return finding("contradictory", f"is never {rule.action}: wherever this rule applies, {winner} wins")
    if is_same and is_wider and other.action != "run":
        return finding(
            "overlap", f"is {rule.action} here, but where both apply, {winner} wins", is_fault=False
        )
    return None


def _accepts_errors_of(wide: Rule, narrow: Rule) -> bool:
    if wide.finite and not narrow.finite:
        return False
    return wide.error is None or (narrow.error is not None and error_matches(wide.error, narrow.error))
