"""What an audit has seen on one platform, in the form in which a log keeps it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.keys import Version, key_named
from pytest_rockskip.platform.value import Platform, keys_of, with_values
from pytest_rockskip.platform.versions import series_of
from pytest_rockskip.runs.result import Result
from pytest_rockskip.secrecy import digest
from pytest_rockskip.skips.condition import Vocabulary
from pytest_rockskip.skips.index import Match
from pytest_rockskip.skips.rule import Rule, parse_rule
from pytest_rockskip.skips.toml_lines import TomlPosition

# The kind of the round that runs tests among the others of their file.
NEIGHBOURS = "neighbours"
# How the reason begins for a test that counts as skipped, since its rule's failure was not looked for.
NEEDS_PARITY = "needs --rockskip-parity="
# So many ordinary runs in a row stand for an audit of a flaky test.
ORDINARY_RUNS = 50


@dataclass(frozen=True)
class Inventory:
    """The collected tests that rules cover. Patterns and rules go by digests, as they may hold a secret."""

    # By pattern, also the tests that were deselected. A file that could not be imported stands for its tests.
    covered: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    complete: frozenset[str] = frozenset()  # The patterns that can cover no further test.
    # The patterns under each `meaning_of` a rule. A table may be edited before the results are judged.
    rules: Mapping[str, frozenset[str]] = field(default_factory=dict)
    markers: Mapping[Rule, tuple[str, ...]] = field(default_factory=dict)
    tables: tuple[str, ...] = ()  # As shown to the user, without the bundled one.
    has_bundled: bool = False

    def to_json(self) -> dict[str, Any]:
        return {
            "covered": {pattern: list(tests) for pattern, tests in self.covered.items()},
            "complete": sorted(self.complete),
            "rules": {meaning: sorted(patterns) for meaning, patterns in self.rules.items()},
            "markers": [_marker_as_json(rule, tests) for rule, tests in self.markers.items()],
            "tables": list(self.tables),
            "bundled": self.has_bundled,
        }

    @classmethod
    def from_json(cls, given: Mapping[str, Any]) -> Inventory:
        try:
            return cls(
                {pattern: _texts(tests) for pattern, tests in given["covered"].items()},
                frozenset(_texts(given["complete"])),
                {meaning: frozenset(_texts(patterns)) for meaning, patterns in given["rules"].items()},
                {_marker_in(marker): _texts(marker["tests"]) for marker in given["markers"]},
                _texts(given["tables"]),
                bool(given["bundled"]),
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise RockskipError("the `audit` in the log's first line is not as an audit writes it") from None


@dataclass(frozen=True)
class Observations:
    platform: Platform
    inventory: Inventory
    results: dict[str, list[Result]]  # By test, those that can be trusted.
    is_ordinary: bool = False  # From ordinary runs, and not from an audit.


def series_of_platform(platform: Platform) -> Platform:
    """With only the series of each version, which all its nightlies and patch releases share."""
    versions = (key for key in keys_of(platform) if isinstance(key_named(key), Version))
    return with_values(platform, {key: tuple(map(series_of, platform.values(key))) for key in versions})


def meaning_of(rule: Rule) -> str:
    """Equal for rules that treat a test alike."""
    failures = sorted(rule.errors), sorted(rule.at), sorted(rule.subtests), rule.within, rule.finite
    return digest(repr((rule.action, rule.audit, *failures)))


def inventory_of(covered: Mapping[Match, Iterable[str]], complete: Iterable[Match]) -> Inventory:
    """`covered` has every pattern that applies on the platform, also those without a test."""
    patterns: dict[Rule, set[str]] = {}
    for rule, pattern in covered:
        patterns.setdefault(rule, set()).add(digest(pattern.text))
    return Inventory(
        {digest(match.pattern.text): tuple(dict.fromkeys(tests)) for match, tests in covered.items()},
        frozenset(digest(match.pattern.text) for match in complete),
        _united((meaning_of(rule), own) for rule, own in patterns.items()),
    )


def joined(inventories: Sequence[Inventory]) -> Inventory:
    """One inventory from those of the shards of an audit."""
    covered: dict[str, dict[str, None]] = {}
    markers: dict[Rule, dict[str, None]] = {}
    for one in inventories:
        for pattern, tests in one.covered.items():
            covered.setdefault(pattern, {}).update(dict.fromkeys(tests))
        for rule, tests in one.markers.items():
            markers.setdefault(rule, {}).update(dict.fromkeys(tests))
    return Inventory(
        {pattern: tuple(tests) for pattern, tests in covered.items()},
        frozenset().union(*(one.complete for one in inventories)),
        _united(pair for one in inventories for pair in one.rules.items()),
        {rule: tuple(tests) for rule, tests in markers.items()},
        tuple(dict.fromkeys(table for one in inventories for table in one.tables)),
        any(one.has_bundled for one in inventories),
    )


def _united(pairs: Iterable[tuple[str, Iterable[str]]]) -> dict[str, frozenset[str]]:
    united: dict[str, set[str]] = {}
    for key, values in pairs:
        united.setdefault(key, set()).update(values)
    return {key: frozenset(values) for key, values in united.items()}


def _marker_as_json(rule: Rule, tests: Sequence[str]) -> dict[str, Any]:
    """The marker's rule without its conditions, which are known to hold."""
    named = {"action": rule.action, "reason": rule.reason, "issue": rule.issue, "audit": rule.audit}
    fields = {
        key: value for key, value in (vars(rule.expectation) | named).items() if value not in (None, ())
    }
    return {"file": rule.file, "line": rule.line, "rule": fields, "tests": list(tests)}


def _marker_in(given: Mapping[str, Any]) -> Rule:
    return parse_rule(given["rule"], TomlPosition(str(given["file"]), {(): int(given["line"])}), Vocabulary())


def _texts(given: object) -> tuple[str, ...]:
    if not isinstance(given, list) or not all(isinstance(one, str) for one in given):
        raise TypeError
    return tuple(given)
