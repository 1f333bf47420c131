"""The faults of single rules, on their own and against the tests that exist."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.pattern import Pattern, split_node_id
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.check.finding import Finding
from pytest_rockskip.upkeep.fleet import ways_to_apply
from pytest_rockskip.wording import counted, did_you_mean

_SAYS_NOTHING = re.compile(r"\*?(?:[Tt]|[Tt]e|[Tt]es|[Tt]ests?)?[*_.]*(?:py)?")
# A wildcard in a name is suspicious from this many test functions on, or from this many files.
_MANY_FUNCTIONS = 100
_MANY_FILES = 3
_MAX_SUGGESTIONS = 20


def faults_of(rule: Rule) -> Iterator[Finding]:
    if rule.is_expired():
        advice = "run `rockskip audit`, or set a later date"
        yield Finding(rule.file, rule.line, "expired", f"on {rule.expires} ({rule.reason}); {advice}")
    if ways_to_apply(rule) == frozenset({(False,)}):
        lifted = f", unless {rule.unless}" if rule.unless.alternatives else ""
        yield Finding(rule.file, rule.line, "contradictory", f"never applies: when {rule.when}{lifted}")
    if rule.error is not None and not rule.error.strip("*: "):
        yield Finding(rule.file, rule.line, "broad", f"error = {rule.error!r} accepts any failure")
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
            functions[match.pattern].add(node_id.partition("[")[0])
    files = dict.fromkeys(split_node_id(node_id)[0] for node_id in collected)
    file_names = {file.rpartition("/")[2] for file in files}
    has_a_file = {match.pattern for match in index.pointing_into(files)}

    suggestions_left = _MAX_SUGGESTIONS  # Each compares with every file's name.
    for rule in rules:
        for pattern in rule.patterns:
            if pattern in functions:
                if excess := _excess(pattern, functions[pattern]):
                    yield Finding(rule.file, pattern.line, "broad", f"{pattern} covers {excess}")
            elif pattern.path is None or pattern in has_a_file:
                yield Finding(rule.file, pattern.line, "dead", f"{pattern} matches no collected test")
            elif _exists(pattern, rule):
                text = f"{pattern} names a file that exists but was not collected"
                yield Finding(rule.file, pattern.line, "unchecked", text, is_fault=False)
            else:
                suggestions_left -= 1
                name = pattern.path.components[-1] if pattern.path.components else ""
                advice = did_you_mean(name, file_names) if suggestions_left >= 0 else ""
                yield Finding(rule.file, pattern.line, "dead", f"{pattern} matches no collected file{advice}")


def _excess(pattern: Pattern, functions: set[str]) -> str | None:
    """What is suspicious about the reach of a wildcard in a test's name."""
    if not pattern.names or "*" not in pattern.names[-1] or _covers_nearly_everything(pattern):
        return None
    files = {function.partition("::")[0] for function in functions}
    if len(functions) >= _MANY_FUNCTIONS or (pattern.path is None and len(files) >= _MANY_FILES):
        return f"{counted(len(functions), 'test')} in {counted(len(files), 'file')}"
    return None


def _exists(pattern: Pattern, rule: Rule) -> bool:
    """Whether the pattern's path is in the current folder, the table's, or their folder of tests."""
    assert pattern.path is not None
    folders = (root / tests for root in (Path(), Path(rule.file).parent) for tests in ("", "test", "tests"))
    return any(os.path.exists(folder.joinpath(*pattern.path.components)) for folder in folders)
