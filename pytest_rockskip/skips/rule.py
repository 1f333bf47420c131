"""A rule: which tests, on which platforms, and what happens to them. Tables and markers give its fields."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Mapping, Sequence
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
from pytest_rockskip.skips.toml_lines import TomlPosition

# Where rules overlap, the earlier action wins.
ACTIONS = ("run", "skip", "flaky", "xfail")
FIELDS = (
    *("tests", "when", "unless", "action"),
    *("error", "at", "subtests", "within", "finite"),
    *("reason", "issue", "expires", "audit"),
)
_MARKER_KEYWORDS = (*KEYS, *(field for field in FIELDS if field != "tests"))


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """The fields of a rule that say which failures it accepts. Without any, it accepts all."""

    error: str | tuple[str, ...] | None = None  # A string may end within a word, and a list's entry may not.
    at: tuple[str, ...] = ()
    subtests: tuple[str, ...] = ()
    within: float | None = None
    finite: bool = False

    @property
    def errors(self) -> tuple[str, ...]:
        return (self.error,) if isinstance(self.error, str) else self.error or ()

    @property
    def expectation(self) -> Expectation:
        """These fields alone. `replace(rule, **vars(expectation))` puts them into another rule."""
        return Expectation(
            error=self.error, at=self.at, subtests=self.subtests, within=self.within, finite=self.finite
        )


@dataclass(frozen=True, kw_only=True)
class Rule(Expectation):
    patterns: tuple[Pattern, ...]  # Empty for a marker.
    reason: str
    file: str  # As shown to the user.
    line: int  # Of `[[rule]]`, or of the marked test.
    when: Condition = ALWAYS
    unless: Condition = NEVER
    action: str = "skip"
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
    fields: Mapping[str, object], place: TomlPosition, vocabulary: Vocabulary, *, bundled: bool = False
) -> Rule:
    values: dict[str, Any] = {}
    for key, value in fields.items():
        here = place / key
        if key in ("when", "unless"):
            values[key] = _parse_condition(key, value, here, vocabulary)
        elif key == "tests":
            values[key] = _parse_patterns(value, here)
        elif key in ("at", "subtests") or (key == "error" and not isinstance(value, str)):
            values[key] = _parse_texts(key, value, here)
        else:
            values[key] = here.parse(_parse_scalar, key, value)
    if "reason" not in values:
        raise place.error("the rule has no reason; say why it is needed")
    return Rule(patterns=values.pop("tests", ()), file=place.file, line=place.line, bundled=bundled, **values)


def parse_marker(
    arguments: Sequence[object], keywords: Mapping[str, object], place: TomlPosition, vocabulary: Vocabulary
) -> Rule:
    if arguments:
        raise place.error('the rockskip marker takes only keywords, such as gpu="gfx942", reason="..."')
    for name in keywords:
        if name not in _MARKER_KEYWORDS:
            raise place.error(unknown("argument of the rockskip marker", name, _MARKER_KEYWORDS))
    # None is how Python leaves a field out. Not so for a condition, which would then hold everywhere.
    fields = {
        name: value
        for name, value in keywords.items()
        if name not in KEYS and (value is not None or name == "when")
    }
    if when := {name: value for name, value in keywords.items() if name in KEYS}:
        if "when" in fields:
            raise place.error("give the rockskip marker its condition as keywords or as when=, not both")
        fields["when"] = when
    return parse_rule(fields, place, vocabulary)


def _parse_patterns(given: object, place: TomlPosition) -> tuple[Pattern, ...]:
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list) or not texts:
        raise place.error("tests must be a list of one or more patterns")
    patterns = []
    for index, text in enumerate(texts):
        # Without a `TomlPosition` for each, as a table may have thousands.
        line = place.lines.get((*place.keys, index)) or place.line
        try:
            if not isinstance(text, str):
                raise RockskipError(f"a pattern must be a string, not {text!r}")
            patterns.append(parse_pattern(text, line))
        except RockskipError as error:
            raise RockskipError(error.cause, place.file, line) from None
    return tuple(patterns)


def _parse_texts(key: str, given: object, place: TomlPosition) -> tuple[str, ...]:
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not texts:
        raise place.error(f"{key} must be a string or a list of one or more strings, not {given!r}")
    for index, text in enumerate(texts):
        if not isinstance(text, str) or not text.strip():
            raise (place / index).error(f"{key} must hold strings that are not empty, not {text!r}")
    return tuple(text.strip() for text in texts)


def _parse_condition(name: str, given: object, place: TomlPosition, vocabulary: Vocabulary) -> Condition:
    if not isinstance(given, list | tuple):
        return Condition((_parse_alternative(name, given, place, vocabulary),))
    if not given:
        raise place.error(f"{name} is an empty list; leave it out")
    return Condition(
        tuple(_parse_alternative(name, one, place / index, vocabulary) for index, one in enumerate(given))
    )


def _parse_alternative(
    name: str, given: object, place: TomlPosition, vocabulary: Vocabulary
) -> tuple[Clause, ...]:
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
    if key == "within":
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 <= value <= sys.float_info.max
        ):
            raise RockskipError(f"within must be a number of 0 or more, such as 0.008, not {value!r}")
        return float(value)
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
