"""Takes the secrets and home folders out of a whole review, before any of it is cut, quoted or escaped."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any

from pytest_rockskip.graphs.snapshot import Fact, Section
from pytest_rockskip.graphs.statements import statements_of
from pytest_rockskip.report.changes import Command
from pytest_rockskip.report.review import Review
from pytest_rockskip.secrecy import MASK, digested, masked


def without_secrets(review: Review) -> Review:
    """It visits every string in the review, so a field that is added later is covered too."""
    safe: Review = _hidden(review, cache(masked))
    return safe


def _hidden(value: Any, hide: Callable[[str], str]) -> Any:
    """The value itself if it has no secret, so that it keeps what has been worked out about it."""
    if isinstance(value, str):
        return value if not value or hide(value) == value else hide(value)
    if isinstance(value, Section):
        return _section(value, hide)
    if isinstance(value, Command):
        return _command(value, hide)
    if is_dataclass(value) and not isinstance(value, type):
        before = {field.name: getattr(value, field.name) for field in fields(value)}
        # Under a mask, the two sides of a changed secret would look the same.
        after = _each(before.values(), digested if isinstance(value, Fact) else hide)
        return replace(value, **dict(zip(before, after, strict=True))) if after else value
    if isinstance(value, Mapping):
        return dict(_each(value.items(), hide)) or value
    if isinstance(value, tuple | list | set | frozenset):
        after = _each(value, hide)
        return getattr(value, "_make", type(value))(after) if after else value
    return value


def _each(values: Iterable[Any], hide: Callable[[str], str]) -> list[Any]:
    """All of them without their secrets, or none if there were no secrets."""
    before = list(values)
    after = [_hidden(value, hide) for value in before]
    return [] if all(map(operator.is_, before, after)) else after


def _section(section: Section, hide: Callable[[str], str]) -> Section:
    """A graph may have 100,000 lines and seldom a secret, so its text is searched in one go."""
    statements, text = section.statements, section.text
    if (safe := digested(text)) != text:
        parsed = statements_of(safe)
        # Only a private key's end can lie on another line than its start.
        places = [one.place if len(parsed) == len(statements) else None for one in statements]
        statements = tuple(replace(one, place=place) for one, place in zip(parsed, places, strict=False))
    moved = {place: _hidden(place, hide) for place in {one.place for one in statements}}
    if any(place != safe_place for place, safe_place in moved.items()):
        statements = tuple(replace(one, place=moved[one.place]) for one in statements)
    return section if statements is section.statements else replace(section, statements=statements)


def _command(command: Command, hide: Callable[[str], str]) -> Command:
    words = tuple(map(hide, command.words))
    is_whole = words == command.words and not any(MASK in word for word in words)
    advice = "" if is_whole else " (first put back the parts that are masked)"
    return Command(hide(command.purpose) + advice, words)
