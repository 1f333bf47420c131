"""Where rules could apply, decided by trying one platform of each kind that their conditions tell apart.

An entry of `[platforms]` stands for every platform that has the keys which it names.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import chain, combinations, product
from math import prod

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.gpus import backend_of
from pytest_rockskip.platform.keys import BACKENDS, DEVICE_KEYS, key_named
from pytest_rockskip.platform.value import Platform, with_values
from pytest_rockskip.skips.condition import NEVER, Condition
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import FleetEntry, Table

_MAX_PLATFORMS = 4096
_MAX_TAGS = 6
_ANYWHERE = FleetEntry("", ())

# For each rule, whether it applies on one kind of platform.
Way = tuple[bool, ...]
_ALWAYS_APPLIES: frozenset[Way] = frozenset({(True,)})
_NEVER_APPLIES: frozenset[Way] = frozenset({(False,)})


def fleet_of(tables: Iterable[Table]) -> list[FleetEntry]:
    """The entries of all tables. One name means one platform."""
    entries: dict[str, FleetEntry] = {}
    for table in tables:
        for entry in table.platforms:
            if dict(entries.setdefault(entry.name, entry).keys) != dict(entry.keys):
                cause = f"another table's [platforms] gives {entry.name!r} another meaning; rename one"
                raise RockskipError(cause, table.file, entry.line)
    return list(entries.values())


def ways_to_apply(*rules: Rule, on: FleetEntry = _ANYWHERE) -> frozenset[Way] | None:
    """Every way in which the rules can apply and not apply together; None if there are too many to try."""
    return _ways(tuple((rule.when, rule.unless) for rule in rules), on)


def could_apply(rule: Rule, on: FleetEntry) -> bool:
    return ways_to_apply(rule, on=on) != _NEVER_APPLIES


def always_applies(rule: Rule, on: FleetEntry) -> bool:
    return ways_to_apply(rule, on=on) == _ALWAYS_APPLIES


def could_overlap(one: Rule, other: Rule, on: FleetEntry = _ANYWHERE) -> bool:
    ways = ways_to_apply(one, other, on=on)
    return ways is None or (True, True) in ways


def could_hold(condition: Condition, on: FleetEntry) -> bool:
    return _ways(((condition, NEVER),), on) != _NEVER_APPLIES


@lru_cache(maxsize=4096)
def _ways(conditions: tuple[tuple[Condition, Condition], ...], on: FleetEntry) -> frozenset[Way] | None:
    named: dict[str, list[tuple[str, ...]]] = {}
    for condition in chain.from_iterable(conditions):
        for clause in chain.from_iterable(condition.alternatives):
            named.setdefault(clause.key, []).append(clause.values)
    fixed = dict(on.keys)
    if fixed.get("backend") == ("cpu",):
        fixed.setdefault("gpu_count", ("0",))
    choices = {key: _examples(key, clauses) for key, clauses in named.items() if key != "tag"}
    if named.keys() & DEVICE_KEYS:
        backends = {*BACKENDS, *chain.from_iterable(named.get("backend", ()))}
        choices["backend"] = [(backend,) for backend in sorted(backends)]
    if "tag" not in fixed:
        tags = sorted(set(chain.from_iterable(named.get("tag", ()))))
        if len(tags) > _MAX_TAGS:
            return None
        choices["tag"] = [some for size in range(len(tags) + 1) for some in combinations(tags, size)]
    for key, values in fixed.items():
        choices[key] = _within_series(key, values, named.get(key, ()))
    if prod(map(len, choices.values())) > _MAX_PLATFORMS:
        return None
    platforms = [
        with_values(Platform(), dict(zip(choices, one, strict=True))) for one in product(*choices.values())
    ]
    return frozenset(
        tuple(when.holds(platform) and not unless.holds(platform) for when, unless in conditions)
        for platform in list(filter(_is_possible, platforms)) or platforms
    )


def _is_possible(platform: Platform) -> bool:
    if platform.backend is None:
        return True
    vendors = {key for key in ("rocm", "cuda") if platform.values(key)}
    if platform.backend == "cpu":
        return not (vendors or platform.gpu or platform.gpu_count) and platform.gpu_memory is None
    return platform.gpu_count != 0 and {*vendors, backend_of(platform.gpu or "")} <= {platform.backend, None}


def _examples(name: str, clauses: Sequence[Collection[str]]) -> list[tuple[str, ...]]:
    """No value at all, and one value for each way in which the clauses can hold."""
    return [(), *_one_of_each(name, clauses, _candidates(name, clauses))]


def _within_series(
    name: str, values: tuple[str, ...], clauses: Sequence[Collection[str]]
) -> list[tuple[str, ...]]:
    """An entry's `torch=2.13` stands for every version of that series."""
    if name == "tag" or not values:
        return [values]
    inside = (near for near in _candidates(name, clauses) if key_named(name).admits(values[0], near))
    return _one_of_each(name, clauses, [values[0], *inside])


def _candidates(name: str, clauses: Sequence[Collection[str]]) -> Iterable[str]:
    return (near for wanted in chain.from_iterable(clauses) for near in key_named(name).near(wanted))


def _one_of_each(
    name: str, clauses: Sequence[Collection[str]], candidates: Iterable[str]
) -> list[tuple[str, ...]]:
    key = key_named(name)
    examples: dict[object, tuple[str, ...]] = {}
    for candidate in candidates:
        holds = tuple(any(key.admits(wanted, candidate) for wanted in values) for values in clauses)
        # Values that satisfy the same clauses may still fit different backends.
        examples[holds, backend_of(candidate), candidate == "0"] = (candidate,)
    return list(examples.values())
