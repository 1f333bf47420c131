"""The `when` and `unless` of a rule."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.gpus import FAMILIES, family_members, target_of
from pytest_rockskip.platform.value import KEYS, VERSION_KEYS, Platform, parse_word, release_of
from pytest_rockskip.skips.wildcard import wildcard_matches
from pytest_rockskip.wording import did_you_mean, unknown

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

# What can stand before the first `*` of a pattern that matches some target.
_GPU_PATTERN = re.compile(r"(?:|g|gf|s|sm|(?:gfx|sm_)[0-9a-f]*)\*[0-9a-fgxsm_*]*")


@dataclass(frozen=True)
class Clause:
    """One key, and the values of which the platform must have one."""

    key: str
    values: tuple[str, ...]

    def holds(self, platform: Platform) -> bool:
        return any(
            value_matches(self.key, wanted, actual)
            for actual in platform.values(self.key)
            for wanted in self.values
        )

    def __str__(self) -> str:
        return f"{self.key} is {' or '.join(self.values)}"


@dataclass(frozen=True)
class Condition:
    """Holds if all clauses of any alternative hold."""

    alternatives: tuple[tuple[Clause, ...], ...]

    def holds(self, platform: Platform) -> bool:
        return any(all(clause.holds(platform) for clause in clauses) for clauses in self.alternatives)

    def __str__(self) -> str:
        described = (" and ".join(map(str, clauses)) or "always" for clauses in self.alternatives)
        return "; or ".join(described) or "never"


ALWAYS = Condition(((),))
NEVER = Condition(())


def value_matches(key: str, wanted: str, actual: str) -> bool:
    """Whether a condition's value admits a platform's."""
    if key == "gpu":
        return actual in family_members(wanted) or wildcard_matches(
            target_of(wanted) or wanted.lower(), actual
        )
    if key in VERSION_KEYS:
        release = release_of(actual)
        return release is not None and specifiers_of(wanted).contains(release)
    return wanted == actual


@lru_cache(maxsize=1024)
def specifiers_of(text: str) -> SpecifierSet:
    """A version condition on release numbers alone. A bare version is its series."""
    from packaging.specifiers import Specifier, SpecifierSet

    if text[:1].isdigit():
        Specifier(f"=={text}")
        return SpecifierSet(f"=={release_of(text)}.*")
    on_releases = []
    for specifier in map(Specifier, text.split(",")):
        operator = specifier.operator.replace("===", "==")
        series = ".*" if specifier.version.endswith(".*") else ""
        on_releases.append(f"{operator}{release_of(specifier.version.lstrip('v'))}{series}")
    return SpecifierSet(",".join(on_releases))


def parse_clause(key: str, given: object, tags: Collection[str] | None) -> Clause:
    """`tags` are those that may be named, or None for any."""
    if key.lower() not in KEYS:
        raise RockskipError(unknown("condition key", key, KEYS))
    key = key.lower()
    if isinstance(given, set | frozenset):
        given = sorted(given, key=str)
    values = given if isinstance(given, list | tuple) else [given]
    if not values:
        raise RockskipError(f"{key} is an empty list, which never holds")
    return Clause(key, tuple(_parse_value(key, value, tags) for value in values))


def _parse_value(key: str, value: object, tags: Collection[str] | None) -> str:
    if not isinstance(value, str):
        if key in VERSION_KEYS and isinstance(value, int | float):
            raise RockskipError(f'put the {key} version in quotes: as a number, "2.10" would read as 2.1')
        raise RockskipError(f"{key} must be a string or a list of strings, not {value!r}")
    if key == "gpu":
        return _parse_gpu(value.strip())
    if key in VERSION_KEYS:
        return _parse_version(key, value.strip().lower())
    word = parse_word(key, value)
    if key == "tag" and tags is not None and word not in tags:
        advice = did_you_mean(word, tags) or f'; declare it at the top of the table: tags = ["{word}"]'
        raise RockskipError(f"unknown tag {value!r}{advice}")
    return word


def _parse_gpu(name: str) -> str:
    if target_of(name) or family_members(name) or _GPU_PATTERN.fullmatch(name.lower()):
        return name
    advice = did_you_mean(name, [*FAMILIES, "sm_80", "sm_90", "sm_100"])
    forms = "a target (gfx942, sm_90), a family (gfx110X) or a pattern (gfx11*)"
    raise RockskipError(f"unknown gpu {name!r}: not {forms}{advice}")


def _parse_version(key: str, text: str) -> str:
    try:
        specifiers_of(text)
    except ValueError:
        raise RockskipError(
            f'{key} = {text!r} is neither a series such as "2.13" nor specifiers such as ">=2.12,<2.14"'
        ) from None
    return text
