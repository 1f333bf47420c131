"""A rule: which tests, on which platforms, and what happens to them. Tables and markers give its fields."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.value import KEYS, Platform
from pytest_rockskip.skips.condition import ALWAYS, NEVER, Clause, Condition, parse_clause
from pytest_rockskip.skips.pattern import Pattern, parse_pattern
from pytest_rockskip.skips.toml_lines import Place
from pytest_rockskip.wording import unknown

# Where rules overlap, the earlier action wins.
ACTIONS = ("run", "skip", "flaky", "xfail")
FIELDS = ("tests", "when", "unless", "action", "error", "reason", "issue", "expires", "audit")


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


def parse_rule(
    fields: Mapping[str, object], place: Place, tags: Collection[str] | None, *, bundled: bool = False
) -> Rule:
    """`tags` are those that conditions may name, or None for any."""
    values: dict[str, Any] = {}
    for key, value in fields.items():
        here = place / key
        if key in ("when", "unless"):
            values[key] = _parse_condition(key, value, here, tags)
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
        here = place / index
        if not isinstance(text, str):
            raise here.error(f"a pattern must be a string, not {text!r}")
        patterns.append(here.parse(parse_pattern, text, here.line))
    return tuple(patterns)


def _parse_condition(name: str, given: object, place: Place, tags: Collection[str] | None) -> Condition:
    if not isinstance(given, list | tuple):
        return Condition((_parse_clauses(name, given, place, tags),))
    if not given:
        raise place.error(f"{name} is an empty list; leave it out")
    return Condition(tuple(_parse_clauses(name, one, place / index, tags) for index, one in enumerate(given)))


def _parse_clauses(
    name: str, given: object, place: Place, tags: Collection[str] | None
) -> tuple[Clause, ...]:
    if not isinstance(given, Mapping):
        raise place.error(f'{name} must be a table such as {{ gpu = "gfx942" }}, or a list of tables')
    if name == "unless" and not given:
        raise place.error("an empty unless would lift the rule everywhere; leave it out")
    return tuple((place / key).parse(parse_clause, str(key), value, tags) for key, value in given.items())


def _parse_scalar(key: str, value: object) -> object:
    if key in KEYS:
        raise RockskipError(f"{key} is a condition; did you mean when = {{ {key} = ... }}?")
    if key in ("tags", "version"):
        raise RockskipError(f"{key} belongs at the top of the table, before the first [[rule]]")
    if key not in FIELDS:
        raise RockskipError(unknown("key", key, FIELDS))
    if key == "expires":
        return _parse_date(value)
    if key == "audit":
        if not isinstance(value, bool):
            raise RockskipError(f"audit must be true or false, not {value!r}")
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
