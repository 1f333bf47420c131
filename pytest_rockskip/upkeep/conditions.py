"""Adding platforms to a rule's conditions and taking them out, in as few words as stay exact."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.keys import Number, Version, key_named, key_order
from pytest_rockskip.platform.value import Platform, keys_of
from pytest_rockskip.skips.condition import Clause, Condition, keys_in
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.table_writer import ConditionDraft


def tables_of(condition: Condition) -> list[ConditionDraft]:
    return [{clause.key: clause.values for clause in clauses} for clauses in condition.alternatives]


def condition_of(tables: Iterable[ConditionDraft]) -> Condition:
    return Condition(tuple(tuple(Clause(key, tuple(table[key])) for key in table) for table in tables))


def merged(tables: Sequence[ConditionDraft]) -> list[ConditionDraft]:
    """Tables that differ in one key become one. Merging on two would add platforms never seen."""
    if not all(tables):
        return [{}]
    for key in ("gpu", *sorted({key for table in tables for key in table}, key=key_order)):
        groups: dict[object, ConditionDraft] = {}
        for table in tables:
            rest = frozenset((name, None if name == key else frozenset(table[name])) for name in table)
            first = groups.setdefault(rest, table)
            if first is not table and key in table:
                groups[rest] = {**first, key: sorted({*first[key], *table[key]})}
        tables = list(groups.values())
    return list(tables)


def widened(condition: Condition, tables: Sequence[ConditionDraft]) -> Condition:
    return condition_of(merged([*tables_of(condition), *tables]))


def lifted(rule: Rule, where: Sequence[ConditionDraft]) -> list[Rule]:
    """What is left of the rule if it stops applying where all of `where` hold."""
    # An `unless` means any of its tables, so "all of them" takes a copy of the rule for each.
    copies = (replace(rule, unless=widened(rule.unless, [table])) for table in where)
    return [copy for copy in copies if not _applies_nowhere(copy)]


def struck_out(rule: Rule, platform: Platform, other_tags: Collection[str]) -> list[Rule] | None:
    """What is left of a rule that spells out this platform's OS and GPU, as `record` does, without them.

    A version that such a rule does not name plays no part. None for any other rule.
    """
    # An exception for some versions or sizes says that those do play a part.
    if len(platform.tags) > 1 or any(
        isinstance(key_named(key), Version | Number) for key in keys_in([rule.unless])
    ):
        return None
    own = {
        key: key_named(key).spellings(value)[0] for key in keys_of(platform) for value in platform.values(key)
    }
    device = "gpu" if platform.gpu or platform.backend in ("rocm", "cuda") else "backend"
    required = {"os", device, *(["tag"] if platform.tags else [])}
    tags = [tag for tag in other_tags if rule.applies_on(replace(platform, tags=frozenset([tag])))]

    left: list[ConditionDraft] = []
    for table in tables_of(rule.when):
        if not condition_of([table]).holds(platform):
            left.append(table)
            continue
        if not required.issubset(table) or any(own[key] not in map(str.lower, table[key]) for key in table):
            return None
        # Each key in turn keeps its other values, and then stands at this platform's.
        for key in table:
            if others := [value for value in table[key] if value.lower() != own[key]]:
                left.append({**table, key: others})
            table = {**table, key: [own[key]]}
        if tags and not platform.tags:
            left.append({**table, "tag": tags})
    rest = replace(rule, when=condition_of(merged(left)))
    if rest.applies_on(platform):
        return None
    return [] if _applies_nowhere(rest) else [rest]


def names_machines(table: ConditionDraft, *, needs_gpu: bool) -> bool:
    """Whether it spells out single platforms, as an audit does, and no family or range."""
    try:
        for key, values in table.items():
            for value in values:
                key_named(key).parse_value(value.lower())
    except RockskipError:
        return False
    needs_gpu = needs_gpu or not {"rocm", "cuda"}.isdisjoint(table.get("backend", ()))
    return "os" in table and ("gpu" in table or ("backend" in table and not needs_gpu))


def _applies_nowhere(rule: Rule) -> bool:
    """Whether every platform that `when` spells out is spelled out in an `unless` too."""
    exceptions = tables_of(rule.unless)
    for table in tables_of(rule.when):
        for values in itertools.product(*table.values()):
            named = dict(zip(table, values, strict=True))
            if not any(all(named.get(key) in one[key] for key in one) for one in exceptions):
                return False
    return True
