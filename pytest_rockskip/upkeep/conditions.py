"""The conditions that edits write: adding platforms to a rule and taking them out, briefly but exactly."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.keys import (
    PACKAGE,
    PACKAGES,
    Number,
    Version,
    key_named,
    key_order,
    tells_its_vendor,
)
from pytest_rockskip.platform.value import Platform, keys_of
from pytest_rockskip.platform.versions import release_of, series_of
from pytest_rockskip.skips.condition import Clause, Condition, keys_in
from pytest_rockskip.skips.rule import Rule, keys_named_by
from pytest_rockskip.upkeep.table_writer import ConditionDraft

# The runners of one pool may differ in their number of GPUs too, which is then seldom the cause.
_LIKELIEST_KEYS = ("os", "gpu", "backend", "tag", "torch", "rocm", "cuda", "python")
_LIFTED_VERSIONS = re.compile(r"\A[>=]=([^,]*)(?:,<[^,]*)?\Z")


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
        left += _without_values(table, {key: own[key] for key in table})
        if tags and not platform.tags:
            left.append({**{key: [own[key]] for key in table}, "tag": tags})
    rest = replace(rule, when=condition_of(merged(left)))
    if rest.applies_on(platform):
        return None
    return [] if _applies_nowhere(rest) else [rest]


def without_machine(rule: Rule, platform: Platform) -> list[Rule]:
    """What is left of a rule that an audit wrote without this machine, whatever its versions."""
    left: list[ConditionDraft] = []
    for table in tables_of(rule.when):
        machine = {key: values for key, values in table.items() if not isinstance(key_named(key), Version)}
        own = {key: platform.values(key) for key in machine}
        if condition_of([machine]).holds(platform) and ("tag" in table) == (len(platform.tags) == 1):
            left += _without_values(table, {key: values[0] for key, values in own.items()})
        else:
            left.append(table)
    return [replace(rule, when=condition_of(left))] if left else []


def _without_values(table: ConditionDraft, own: Mapping[str, str]) -> list[ConditionDraft]:
    """Each key in turn keeps its other values, and then stands at its own."""
    left: list[ConditionDraft] = []
    for key in own:
        if others := [value for value in table[key] if value.lower() != own[key]]:
            left.append({**table, key: others})
        table = {**table, key: [own[key]]}
    return left


def names_machines(table: ConditionDraft, *, needs_gpu: bool) -> bool:
    """Whether it spells out single platforms, as an audit does: no family, and no range but of versions."""
    try:
        for key, values in table.items():
            for value in values:
                is_version = isinstance(key_named(key), Version)
                key_named(key).parse_value(
                    _LIFTED_VERSIONS.sub(r"\1", value) if is_version else value.lower()
                )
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
            if not any(all(_takes_in(key, one[key], named.get(key)) for key in one) for one in exceptions):
                return False
    return True


def _takes_in(name: str, wanted: Sequence[str], named: str | None) -> bool:
    if named is None or named in wanted or not isinstance(key := key_named(name), Version):
        return named in wanted
    samples = (version for one in (named, *wanted) for version in key.near(one) if key.admits(named, version))
    return all(any(key.admits(one, version) for one in wanted) for version in samples)


@dataclass(frozen=True)
class Region:
    """The platforms on which all of `when` holds and none of `unless`."""

    when: tuple[Clause, ...]
    unless: tuple[Clause, ...] = ()

    def holds(self, platform: Platform) -> bool:
        return all(clause.holds(platform) for clause in self.when) and not any(
            clause.holds(platform) for clause in self.unless
        )


def clauses_for(platform: Platform, keys: Collection[str]) -> tuple[Clause, ...]:
    """The platform's values for these keys, tags aside. A version stands for its series."""
    values = {
        key: value
        for key in keys_of(platform)
        if (key in keys and key != "tag") or (PACKAGES in keys and key.startswith(PACKAGE))
        for value in platform.values(key)
    }
    if tells_its_vendor(values.get("gpu", "")):
        values.pop("backend", None)
    elif platform.backend and (
        "gpu" in values or any(key in keys and key not in values for key in ("gpu", "rocm", "cuda"))
    ):
        # Left out, the key would take in the platforms that do have it.
        values["backend"] = platform.backend
    return _in_order(Clause(key, key_named(key).spellings(value)[:1]) for key, value in values.items())


def this_platform(
    platform: Platform, rules: Iterable[Rule], further: Iterable[str] = ()
) -> list[ConditionDraft]:
    """Where an edit for one platform holds: in all of these tables, of which there is one a tag.

    A version stands for its series and all later ones, or else the next upgrade would undo the edit.
    """
    # The other keys seldom decide a failure, so they count only where a rule says that they do.
    keys = {"os", "gpu", "torch", "rocm", "cuda"} | keys_named_by(rules) - {"backend"} | set(further)
    table = {
        clause.key: (f">={clause.values[0]}",)
        if isinstance(key_named(clause.key), Version)
        else clause.values
        for clause in clauses_for(platform, keys)
    }
    return [{**table, "tag": (tag,)} for tag in sorted(platform.tags)] or [table]


def short_of(table: ConditionDraft, platform: Platform, others: Iterable[ConditionDraft]) -> ConditionDraft:
    """One of `this_platform`, with ranges that leave out the single versions that the others spell out."""
    ranges, others = {}, list(others)
    for name in (name for name in table if isinstance(key_named(name), Version)):
        own = platform.values(name)[0]
        named = (one for other in others for one in other.get(name, ()) if one[:1].isdigit())
        apart = [one for one in named if not key_named(name).admits(one, own)]
        later = [str(release_of(one)) for one in apart if _numbers(one) > _numbers(own)]
        has_earlier = any(series_of(one) == series_of(own) and _numbers(one) < _numbers(own) for one in apart)
        start = release_of(own) if has_earlier else series_of(own)
        ranges[name] = (f">={start},<{min(later, key=_numbers)}" if later else f">={start}",)
    return {**table, **ranges}


def _numbers(version: str) -> list[int]:
    return list(map(int, (release_of(version) or "0").split(".")))


def narrowed(table: ConditionDraft, platform: Platform, other: Platform) -> ConditionDraft | None:
    """The table, narrowed to leave out the other platform. None if no key of this one tells them apart."""
    region = _without(other, Region(condition_of([table]).alternatives[0]), platform)
    return None if region is None or region.unless else {clause.key: clause.values for clause in region.when}


def region_for(
    platform: Platform,
    by: Collection[str],
    tags: Collection[str],
    alike: Collection[Platform],
    others: Collection[Platform],
) -> Region | None:
    """A region that takes in `platform` and none of `others`; None if no condition can do that.

    `tags` are all the project's, and `alike` the platforms on which the test did the same.
    """
    region = Region(clauses_for(platform, by))
    if "tag" in by and platform.tags:
        # A condition cannot ask for two tags at once, so it takes the one that tells most.
        tag = min(sorted(platform.tags), key=lambda tag: sum(tag in other.tags for other in others))
        region = Region((*region.when, Clause("tag", (tag,))))
    elif "tag" in by:
        shown = {tag for one in alike if len(one.tags) == 1 and region.holds(one) for tag in one.tags}
        if unseen := sorted(set(tags) - shown):
            region = replace(region, unless=(Clause("tag", tuple(unseen)),))
    for other in sorted(others, key=str):
        if region.holds(other):
            narrower = _without(other, region, platform)
            if narrower is None:
                return None
            region = narrower
    return region


def _without(other: Platform, region: Region, platform: Platform) -> Region | None:
    """Narrowed by the first key that tells the two platforms apart."""
    for key in dict.fromkeys((*_LIKELIEST_KEYS, *keys_of(platform))):
        if key != "tag" or not any(clause.key == "tag" for clause in region.when):
            for clause in _spellings(platform, key):
                if not clause.holds(other):
                    rest = (kept for kept in region.when if kept.key != key)
                    return replace(region, when=_in_order((*rest, clause)))
    for key in keys_of(other):
        for clause in _spellings(other, key):
            if not clause.holds(platform):
                return replace(region, unless=(*region.unless, clause))
    return None


def _spellings(platform: Platform, key: str) -> list[Clause]:
    """The clauses that hold on the platform, widest first."""
    return [
        Clause(key, (one,)) for value in platform.exact_values(key) for one in key_named(key).spellings(value)
    ]


def _in_order(clauses: Iterable[Clause]) -> tuple[Clause, ...]:
    return tuple(sorted(clauses, key=lambda clause: key_order(clause.key)))


def conditions_for(regions: Iterable[Region]) -> list[tuple[list[ConditionDraft], list[ConditionDraft]]]:
    """The `when` and `unless` of as few rules as cover exactly these regions."""
    by_unless: dict[tuple[Clause, ...], list[ConditionDraft]] = defaultdict(list)
    for region in sorted(regions, key=repr):
        by_unless[region.unless].append({clause.key: clause.values for clause in region.when})
    return [
        (merged(when), [{clause.key: clause.values} for clause in unless])
        for unless, when in by_unless.items()
    ]
