"""What `rockskip check` finds in rules: expired, broad, dead, repeated and contradictory ones."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pytest_rockskip.messages import counted, did_you_mean
from pytest_rockskip.skips.dead import Seen, dead_patterns
from pytest_rockskip.skips.index import Match, RuleIndex
from pytest_rockskip.skips.pattern import Pattern, split_node_id
from pytest_rockskip.skips.policy import accepts_all_of
from pytest_rockskip.skips.rule import ACTIONS, Rule
from pytest_rockskip.skips.table import FleetEntry
from pytest_rockskip.upkeep.fleet import could_apply, ways_to_apply

_SAYS_NOTHING = re.compile(r"\*?(?:[Tt]|[Tt]e|[Tt]es|[Tt]ests?)?[*_.]*(?:py)?")
# A wildcard in a name is suspicious from this many test functions on, or from this many files.
_MANY_FUNCTIONS = 100
_MANY_FILES = 3
_MAX_SUGGESTIONS = 20
# Keeps the work linear when one pattern stands in thousands of rules.
_MAX_RIVALS = 64
# No real path holds this, so only a wildcard matches it.
_ANYTHING = "\0"


class Finding(NamedTuple):
    file: str
    line: int
    kind: str
    text: str
    is_fault: bool = True  # False for what is worth a look, but may be meant.

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind}: {self.text}"


def faults_of(rule: Rule, fleet: Sequence[FleetEntry]) -> Iterator[Finding]:
    if rule.is_expired():
        advice = "run `rockskip audit`, or set a later date"
        yield Finding(rule.file, rule.line, "expired", f"on {rule.expires} ({rule.reason}); {advice}")
    condition = f"when {rule.when}" + (f", unless {rule.unless}" if rule.unless.alternatives else "")
    if ways_to_apply(rule) == frozenset({(False,)}):
        yield Finding(rule.file, rule.line, "contradictory", f"never applies: {condition}")
    elif fleet and not rule.bundled and not any(could_apply(rule, entry) for entry in fleet):
        names = ", ".join(entry.name for entry in fleet)
        yield Finding(
            rule.file, rule.line, "unused", f"applies on none of the [platforms] ({names}): {condition}"
        )
    for error in rule.errors:
        if not error.strip("*: "):
            yield Finding(rule.file, rule.line, "broad", f"error = {error!r} accepts any failure")
    for pattern in filter(_covers_nearly_everything, rule.patterns):
        yield Finding(rule.file, pattern.line, "broad", f"{pattern} covers nearly every test")


def _covers_nearly_everything(pattern: Pattern) -> bool:
    components = pattern.path.components if pattern.path else ()
    if components and not any("*" in component for component in components):
        return False  # A file or folder that is named in full is meant.
    if any("*" not in name for name in pattern.names):
        return False
    return all(map(_SAYS_NOTHING.fullmatch, (*components, *pattern.names)))


def faults_against(rules: Sequence[Rule], collected: Sequence[str]) -> Iterator[Finding]:
    """Patterns that match none of the tests, or surprisingly many."""
    index = RuleIndex(rules)
    functions: defaultdict[Pattern, set[str]] = defaultdict(set)
    for node_id in collected:
        for match in index.matches(node_id):
            functions[match.pattern].add(_without_parameters(node_id))
    files = dict.fromkeys(split_node_id(node_id)[0] for node_id in collected)
    file_names = {file.rpartition("/")[2] for file in files}
    has_a_file = {match.pattern for match in index.pointing_into(files)}

    roots = {Path(), *(Path(rule.file).parent for rule in rules if not rule.bundled)}
    alive = {match for match in index.all() if match.pattern in functions}
    dead = {match.pattern for match in dead_patterns(index, alive, Seen(files, (), sorted(roots)))}

    suggestions_left = _MAX_SUGGESTIONS  # Each compares with every file's name.
    for rule in rules:
        for pattern in rule.patterns:
            if pattern in functions:
                if excess := _excess(pattern, functions[pattern]):
                    yield Finding(rule.file, pattern.line, "broad", f"{pattern} covers {excess}")
            elif pattern.path is None or pattern in has_a_file:
                yield Finding(rule.file, pattern.line, "dead", f"{pattern} matches no collected test")
            elif pattern not in dead:
                text = f"{pattern} names a file that {'' if rule.bundled else 'exists but '}was not collected"
                yield Finding(rule.file, pattern.line, "unchecked", text, is_fault=False)
            else:
                suggestions_left -= 1
                name = pattern.path.components[-1] if pattern.path.components else ""
                advice = did_you_mean(name, file_names) if suggestions_left >= 0 else ""
                yield Finding(rule.file, pattern.line, "dead", f"{pattern} matches no collected file{advice}")


def _without_parameters(node_id: str) -> str:
    path, names = split_node_id(node_id)
    return "::".join([path, *names[:-1], names[-1].partition("[")[0]])


def _excess(pattern: Pattern, functions: set[str]) -> str | None:
    """What is suspicious about the reach of a wildcard in a test's name."""
    if not pattern.names or "*" not in pattern.names[-1] or _covers_nearly_everything(pattern):
        return None
    files = {function.partition("::")[0] for function in functions}
    if len(functions) >= _MANY_FUNCTIONS or (pattern.path is None and len(files) >= _MANY_FILES):
        return f"{counted(len(functions), 'test')} in {counted(len(files), 'file')}"
    return None


def overlaps(rules: Sequence[Rule]) -> Iterator[Finding]:
    """The patterns that another repeats, covers or overrules, with at most one finding each."""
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
        if not is_enclosed or not accepts_all_of(other, rule):
            return None
        if is_same and not is_wider and accepts_all_of(rule, other):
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
