"""The `when` and `unless` of a rule."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pytest_rockskip.messages import RockskipError, did_you_mean, unknown
from pytest_rockskip.platform.keys import (
    BACKENDS,
    KEYS,
    PACKAGE,
    PACKAGES,
    key_named,
    tells_its_vendor,
    unknown_gpu,
)
from pytest_rockskip.platform.value import Platform


@dataclass(frozen=True)
class Vocabulary:
    """The words that tables declare, so that any other is a typo."""

    tags: frozenset[str] | None = None  # None admits any.
    backends: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Clause:
    """One key, and the values of which the platform must have one."""

    key: str
    values: tuple[str, ...]

    def holds(self, platform: Platform) -> bool:
        return any(
            key_named(self.key).admits(wanted, actual)
            for actual in platform.exact_values(self.key)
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


def keys_in(conditions: Iterable[Condition]) -> set[str]:
    return {
        clause.key for condition in conditions for clauses in condition.alternatives for clause in clauses
    }


def parse_clauses(name: str, given: object, vocabulary: Vocabulary) -> list[Clause]:
    """What one key of a condition says: one clause, or one for each package."""
    if name.lower() not in KEYS:
        raise RockskipError(unknown("condition key", name, KEYS))
    if name.lower() != PACKAGES:
        return [_parse_clause(name, given, vocabulary)]
    if not isinstance(given, Mapping) or not given:
        raise RockskipError(f'packages must be a table such as {{ triton = "<3.5" }}, not {given!r}')
    return [_parse_clause(f"{PACKAGE}{package}", bounds, vocabulary) for package, bounds in given.items()]


def check_gpu_names(clauses: Iterable[Clause]) -> None:
    """A name that nobody knows is taken for a typo, unless its backend stands beside it."""
    values = {clause.key: clause.values for clause in clauses}
    if values.get("backend", ("cpu",)) == ("cpu",):
        for gpu in values.get("gpu", ()):
            if not tells_its_vendor(gpu):
                raise unknown_gpu(gpu)


def check_declared(key: str, word: str, vocabulary: Vocabulary) -> None:
    known = {"tag": vocabulary.tags, "backend": (*BACKENDS, *vocabulary.backends)}.get(key)
    if known is not None and word not in known:
        declaring = f'declare it at the top of the table: {key}s = ["{word}"]'
        close = did_you_mean(word, known)
        # Short names of real backends resemble each other, so the suggestion may be wrong.
        advice = f"{close} If not, {declaring}" if close and key == "backend" else close or f"; {declaring}"
        raise RockskipError(f"unknown {key} {word!r}{advice}")


def _parse_clause(name: str, given: object, vocabulary: Vocabulary) -> Clause:
    key = key_named(name)
    if isinstance(given, set | frozenset):
        given = sorted(given, key=str)
    values = tuple(map(key.parse_wanted, given if isinstance(given, list | tuple) else [given]))
    if not values:
        raise RockskipError(f"{key.name} is an empty list, which never holds")
    for value in values:
        check_declared(key.name, value, vocabulary)
    return Clause(key.name, values)
