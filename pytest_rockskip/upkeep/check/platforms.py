"""On which platforms rules apply, decided by trying one platform of each kind that they tell apart."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import chain, combinations, product
from math import prod
from typing import Any

from pytest_rockskip.platform.gpus import FAMILIES, backend_of, family_members, target_of
from pytest_rockskip.platform.value import BACKENDS, SYSTEMS, VERSION_KEYS, Platform
from pytest_rockskip.skips.condition import Condition, value_matches
from pytest_rockskip.skips.rule import Rule

_MAX_PLATFORMS = 4096
_MAX_TAGS = 6
_KNOWN_TARGETS = (*dict.fromkeys(chain.from_iterable(FAMILIES.values())), "sm_80", "sm_90", "sm_100")

# For each rule, whether it applies on one kind of platform.
Outcome = tuple[bool, ...]


def outcomes(*rules: Rule) -> frozenset[Outcome] | None:
    """Every way in which the rules can apply and not apply together; None if there are too many to try."""
    return _outcomes(tuple((rule.when, rule.unless) for rule in rules))


@lru_cache(maxsize=4096)
def _outcomes(conditions: tuple[tuple[Condition, Condition], ...]) -> frozenset[Outcome] | None:
    named: dict[str, list[tuple[str, ...]]] = {}
    for condition in chain.from_iterable(conditions):
        for clause in chain.from_iterable(condition.alternatives):
            named.setdefault(clause.key, []).append(clause.values)
    tags = sorted(set(chain.from_iterable(named.get("tag", ()))))
    if len(tags) > _MAX_TAGS:
        return None
    choices: dict[str, Sequence[Any]] = {
        "os": SYSTEMS if "os" in named else (None,),
        "backend": BACKENDS if named.keys() & {"backend", "gpu", "rocm", "cuda"} else (None,),
        **{key: _examples(key, named.get(key, ())) for key in ("gpu", *VERSION_KEYS)},
        "tags": [frozenset(some) for size in range(len(tags) + 1) for some in combinations(tags, size)],
    }
    if prod(map(len, choices.values())) > _MAX_PLATFORMS:
        return None
    platforms = (Platform(**dict(zip(choices, values, strict=True))) for values in product(*choices.values()))
    return frozenset(
        tuple(when.holds(platform) and not unless.holds(platform) for when, unless in conditions)
        for platform in filter(_is_possible, platforms)
    )


def _is_possible(platform: Platform) -> bool:
    vendors = {key for key in ("rocm", "cuda") if platform.values(key)}
    return vendors | ({backend_of(platform.gpu)} if platform.gpu else set()) <= {platform.backend}


def _examples(key: str, clauses: Sequence[Collection[str]]) -> list[str | None]:
    """No value at all, and one value for each way in which the clauses can hold."""
    candidates_for = _targets_near if key == "gpu" else _versions_near
    examples: dict[object, str] = {}
    for candidate in (near for values in clauses for value in values for near in candidates_for(value)):
        holds = tuple(any(value_matches(key, wanted, candidate) for wanted in values) for values in clauses)
        examples.setdefault((holds, key == "gpu" and backend_of(candidate)), candidate)
    return [None, *examples.values()]


def _targets_near(value: str) -> Sequence[str]:
    if "*" in value:
        # Next year's target fits the pattern and is in no family.
        unseen = (value.lower().replace("*", filler) for filler in ("", "f", "gfx", "sm_"))
        return (*_KNOWN_TARGETS, *unseen)
    return family_members(value) or (target_of(value) or value,)


def _versions_near(value: str) -> Sequence[str]:
    """Each version that is named, and some just above it, just below it and far from it."""
    versions = ["0", "9999"]
    for version in re.findall(r"\d+(?:\.\d+)*", value):
        *head, last = map(int, version.split("."))
        near = [(*head, last), (*head, last, 0, 0, 1), (*head, last, 999), (*head, last + 1)]
        versions += [".".join(map(str, numbers)) for numbers in near]
    return versions
