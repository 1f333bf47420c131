"""A rule: which tests, on which platforms, and what happens to them. Tables and markers give its fields."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from pytest_rockskip.messages import RockskipError, unknown
from pytest_rockskip.platform.keys import KEYS
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.condition import (
    ALWAYS,
    NEVER,
    Clause,
    Condition,
    Vocabulary,
    check_gpu_names,
    keys_in,
    parse_clauses,
)
from pytest_rockskip.skips.pattern import Pattern, parse_pattern
from pytest_rockskip.skips.toml_lines import Place

# Where rules overlap, the earlier action wins.
ACTIONS = ("run", "skip", "flaky", "xfail")
FIELDS = ("tests", "when", "unless", "action", "error", "finite", "reason", "issue", "expires", "audit")


@dataclass(frozen=True, kw_only=True)
class Rule:
    patterns: tuple[Pattern, ...]  # Empty for a marker.
    reason: str
    file: str  # As shown to the user.
    line: int  # Of `[[rule]]`, or of the marked test.
    when: Condition = ALWAYS
    unless: Condition = NEVER
    action: str = "skip"
    error: str | None = None
    finite: bool = False
    issue: str | None = None
    expires: date | None = None
    audit: bool = True
    bundled: bool = False

    def __hash__(self) -> int:
        # Rules serve as keys once a test, and may have thousands of patterns.
        return hash((self.file, self.line))

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def reported_reason(self) -> str:
        """One line that ends with the rule's place."""
        link = f" ({self.issue})" if self.issue else ""
        return " ".join(f"{self.reason}{link}".split()) + f" - {self.place}"

    def applies_on(self, platform: Platform) -> bool:
        return self.when.holds(platform) and not self.unless.holds(platform)

    def is_expired(self, today: date | None = None) -> bool:
        """Whether the day of `expires` has passed."""
        return self.expires is not None and self.expires < (today or date.today())


def keys_named_by(rules: Iterable[Rule]) -> set[str]:
    return keys_in(condition for rule in rules for condition in (rule.when, rule.unless))


def parse_rule(
    fields: Mapping[str, object], place: Place, vocabulary: Vocabulary, *, bundled: bool = False
) -> Rule:
    values: dict[str, Any] = {}
    for key, value in fields.items():
        here = place / key
        if key in ("when", "unless"):
            values[key] = _parse_condition(key, value, here, vocabulary)
        elif key == "tests":
            values[key] = _parse_patterns(value, here)
        else:
            values[key] = here.parse(_parse_scalar, key, value)
    if "reason" not in values:
        raise place.error("the rule has no reason; say why it is needed")
    return Rule(patterns=values.pop("tests", ()), file=place.file, line=place.line, bundled=bundled, **values)


def _parse_patterns(given: object, place: Place) -> tuple[Pattern, ...]:
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list) or not texts:
        raise place.error("tests must be a list of one or more patterns")
    patterns = []
    for index, text in enumerate(texts):
        # Without a `Place` for each, as a table may have thousands.
        line = place.lines.get((*place.keys, index)) or place.line
        try:
            if not isinstance(text, str):
                raise RockskipError(f"a pattern must be a string, not {text!r}")
            patterns.append(parse_pattern(text, line))
        except RockskipError as error:
            raise RockskipError(error.cause, place.file, line) from None
    return tuple(patterns)


def _parse_condition(name: str, given: object, place: Place, vocabulary: Vocabulary) -> Condition:
    if not isinstance(given, list | tuple):
        return Condition((_parse_alternative(name, given, place, vocabulary),))
    if not given:
        raise place.error(f"{name} is an empty list; leave it out")
    return Condition(
        tuple(_parse_alternative(name, one, place / index, vocabulary) for index, one in enumerate(given))
    )


def _parse_alternative(name: str, given: object, place: Place, vocabulary: Vocabulary) -> tuple[Clause, ...]:
    if not isinstance(given, Mapping):
        raise place.error(f'{name} must be a table such as {{ gpu = "gfx942" }}, or a list of tables')
    if name == "unless" and not given:
        raise place.error("an empty unless would lift the rule everywhere; leave it out")
    parsed = ((place / key).parse(parse_clauses, str(key), value, vocabulary) for key, value in given.items())
    clauses = tuple(clause for some in parsed for clause in some)
    (place / "gpu").parse(check_gpu_names, clauses)
    return clauses


def _parse_scalar(key: str, value: object) -> object:
    if key in KEYS:
        raise RockskipError(f"{key} is a condition; did you mean when = {{ {key} = ... }}?")
    if key in ("tags", "backends", "version"):
        raise RockskipError(f"{key} belongs at the top of the table, before the first [[rule]]")
    if key not in FIELDS:
        raise RockskipError(unknown("key", key, FIELDS))
    if key == "expires":
        return _parse_date(value)
    if key in ("audit", "finite"):
        if not isinstance(value, bool):
            raise RockskipError(f"{key} must be true or false, not {value!r}")
        return value
    if not isinstance(value, str) or not value.strip():
        raise RockskipError(f"{key} must be a string that is not empty, not {value!r}")
    if key == "action":
        if value.strip().lower() not in ACTIONS:
            raise RockskipError(unknown("action", value, ACTIONS))
        return value.strip().lower()
    return value.strip()


def _parse_date(value: object) -> date:
    if isinstance(value, date) and not isinstance(value, datetime):
        return value
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return date.fromisoformat(value.strip())
    raise RockskipError(f"expires must be a date such as 2027-03-01, not {str(value)!r}")
