"""Conditions that take in the platforms on which a test failed, and none on which it did otherwise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from pytest_rockskip.platform.keys import PACKAGE, PACKAGES, key_named, key_order, tells_its_vendor
from pytest_rockskip.platform.value import Platform, keys_of
from pytest_rockskip.skips.condition import Clause
from pytest_rockskip.skips.rule import Rule, keys_named_by
from pytest_rockskip.upkeep.conditions import merged
from pytest_rockskip.upkeep.table_writer import ConditionDraft

# The runners of one pool may differ in their number of GPUs too, which is then seldom the cause.
_LIKELIEST_KEYS = ("os", "gpu", "backend", "tag", "torch", "rocm", "cuda", "python")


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


def this_platform(platform: Platform, rules: Iterable[Rule]) -> list[ConditionDraft]:
    """Where an edit for one platform holds: in all of these tables, of which there is one a tag."""
    # The other keys seldom decide a failure, so they count only where a rule says that they do.
    keys = {"os", "gpu", "torch", "rocm", "cuda"} | keys_named_by(rules) - {"backend"}
    table = {clause.key: clause.values for clause in clauses_for(platform, keys)}
    return [{**table, "tag": (tag,)} for tag in sorted(platform.tags)] or [table]


def region_for(
    platform: Platform,
    by: Collection[str],
    tags: Collection[str],
    alike: Collection[Platform],
    others: Collection[Platform],
) -> Region | None:
    """Around `platform`, clear of `others`; None if no condition can do that.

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
