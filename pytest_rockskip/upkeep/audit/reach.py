"""Which platforms the evidence of an audit speaks for."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from pytest_rockskip.platform.keys import Version, key_named
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.condition import Condition
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import FleetEntry
from pytest_rockskip.upkeep.audit.survey import Survey
from pytest_rockskip.upkeep.conditions import (
    condition_of,
    lifted,
    names_machines,
    narrowed,
    short_of,
    struck_out,
    tables_of,
    this_platform,
)
from pytest_rockskip.upkeep.fleet import could_apply, could_hold, fleet_of
from pytest_rockskip.upkeep.table_writer import ConditionDraft


class AuditedFleet:
    """The entries of `[platforms]`. The table is the only record of which of them earlier audits settled."""

    def __init__(self, surveys: Sequence[Survey]) -> None:
        tables = [table for survey in surveys for table in survey.tables if not table.bundled]
        self.entries = fleet_of(tables)
        self.tags = frozenset().union(*(one.tags for one in tables), *(one.platform.tags for one in surveys))
        self._entry_tags = {tag for entry in self.entries for tag in dict(entry.keys).get("tag", ())}
        self._platforms = list(dict.fromkeys(one.platform for one in surveys if not one.is_ordinary))
        self._torch = {version for one in surveys for version in one.platform.values("torch")}

    def entries_of(self, platform: Platform) -> set[FleetEntry]:
        return {one for one in self.entries if one.takes_in(platform) and self._fits(one, platform.tags)}

    def needing(self, rule: Rule) -> list[FleetEntry]:
        """The entries where the rule may apply, and no audit has lifted it."""
        return [one for one in self.entries if could_apply(rule, one) and not self.is_lift(rule.unless, one)]

    def is_lift(self, condition: Condition, entry: FleetEntry) -> bool:
        """Whether the condition records a lift on a platform of the entry."""
        return any(
            names_machines(table, needs_gpu="gpu" in dict(entry.keys))
            and self._fits(entry, table.get("tag", ()))
            and could_hold(condition_of([table]), entry)
            and not self._is_a_hope(table, entry)
            for table in tables_of(condition)
        )

    def is_audited_everywhere(self, rule: Rule) -> bool:
        """Whether each entry that needs the rule was audited or, without any, each machine that it names."""
        # Earlier releases lifted for one series, so an entry may have come under the rule again since.
        lasting = condition_of(filter(_holds_for_later_versions, tables_of(rule.unless)))
        entries = [one for one in self.entries if could_apply(rule, one) and not self.is_lift(lasting, one)]
        if entries:
            return set(entries) <= set().union(*map(self.entries_of, self._platforms))
        rest: list[Rule] | None = [rule]
        for platform in self._platforms:
            if rest and rest[0].applies_on(platform):
                rest = struck_out(rest[0], platform, self.tags - platform.tags)
        return rest == []

    def could_be_audited_everywhere(self, rule: Rule, platform: Platform) -> bool:
        """Whether audits on other machines could make `is_audited_everywhere` true."""
        return bool(self.needing(rule)) or struck_out(rule, platform, self.tags - platform.tags) is not None

    def _is_a_hope(self, table: ConditionDraft, entry: FleetEntry) -> bool:
        """Whether a person wrote it, as "mended from torch 2.15 on". A GPU's audit names the toolkit too."""
        if "torch" not in table or "torch" in dict(entry.keys) or {"rocm", "cuda"} & table.keys():
            return False
        ranges = [wanted for wanted in table["torch"] if wanted.startswith(">")]
        is_reached = any(key_named("torch").admits(one, own) for one in ranges for own in self._torch)
        return len(ranges) == len(table["torch"]) and not is_reached

    def _fits(self, entry: FleetEntry, tags: Iterable[str]) -> bool:
        """A job with a tag that has an entry of its own does not speak for the job without it."""
        return "tag" in dict(entry.keys) or self._entry_tags.isdisjoint(tags)


def _holds_for_later_versions(table: ConditionDraft) -> bool:
    versions = (values for key, values in table.items() if isinstance(key_named(key), Version))
    return all(any(one.startswith(">=") and "," not in one for one in values) for values in versions)


class LiftSite:
    """Where a lift on one platform holds: on its kind of machine, with its versions or later ones.

    `dissenters` are platforms whose results show that they still need what is lifted.
    """

    def __init__(self, survey: Survey, fleet: AuditedFleet) -> None:
        self.platform = platform = survey.platform
        self.other_tags = sorted(fleet.tags - platform.tags)
        # What tells the fleet's entries apart has to tell their lifts apart too.
        keys = {key for entry in fleet.entries for key, _ in entry.keys} - {"backend", "gpu", "rocm", "cuda"}
        self._tables = this_platform(platform, survey.rules, keys)
        here = condition_of(self._tables)
        beside = [one for one in fleet.entries if not one.takes_in(platform) and could_hold(here, one)]
        self._listed = [dict(entry.keys) for entry in beside]

    def tables(
        self, dissenters: Collection[Platform], named: Sequence[ConditionDraft] = ()
    ) -> list[ConditionDraft] | None:
        """The tables that must all hold for a lift. None if none can tell this platform from a dissenter.

        A version that the fleet lists, or that `named` spells out, needs its own audit.
        """
        tables = [short_of(table, self.platform, [*self._listed, *named]) for table in self._tables]
        for other in sorted(dissenters, key=str):
            # A further tag is seen to by the callers, wherever a condition can exclude one.
            is_apart = other.tags != self.platform.tags and len(self.platform.tags) <= 1
            if not is_apart and all(condition_of([table]).holds(other) for table in tables):
                apart = [narrowed(table, self.platform, other) for table in tables]
                if None in apart:
                    return None
                tables = list(filter(None, apart))
        return tables

    def without(
        self, rule: Rule, dissenters: Collection[Platform] = (), waiting: Collection[FleetEntry] = ()
    ) -> list[Rule]:
        """What is left of the rule. The rule itself if no condition can leave out just this platform."""
        platform = self.platform
        if not rule.applies_on(platform):
            return [rule]
        rest = struck_out(rule, platform, self.other_tags)
        # Striking out this OS and GPU would also free every other version on them.
        if (
            rest is not None
            and all(any(could_apply(one, entry) for one in rest) for entry in waiting)
            and all(
                any(one.applies_on(other) for one in rest) for other in filter(rule.applies_on, dissenters)
            )
        ):
            return rest
        # An `unless` has no way to say "and no other tag".
        tagged = (replace(platform, tags=platform.tags | {tag}) for tag in self.other_tags)
        if len(platform.tags) <= 1 and any(map(rule.applies_on, tagged)):
            return [rule]
        here = self.tables(dissenters, [one for one in tables_of(rule.when) if self._is_this_machine(one)])
        return [rule] if here is None else lifted(rule, here)

    def _is_this_machine(self, table: ConditionDraft) -> bool:
        rest = {key: values for key, values in table.items() if not isinstance(key_named(key), Version)}
        return condition_of([rest]).holds(self.platform)
