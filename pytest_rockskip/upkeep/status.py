"""How much the tables leave out on each platform, and what a change of them hides or frees."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.index import RuleIndex, winning_rule
from pytest_rockskip.skips.pattern import split_node_id
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import FleetEntry
from pytest_rockskip.upkeep.fleet import always_applies, could_apply

_LARGEST = 5


@dataclass(frozen=True)
class Shift:
    """A test or pattern whose action differs from that under the other tables. None stands for running."""

    subject: str
    before: str | None
    after: str | None
    platforms: tuple[str, ...]

    @property
    def kind(self) -> str:
        return "newly covered" if self.before is None else "freed" if self.after is None else "changed"


@dataclass(frozen=True)
class FleetStatus:
    unit: str  # "test" or "pattern"
    platforms: dict[str, str]  # By name, each in the form that `--platform` takes.
    counts: dict[str, Counter[str]]  # By platform's name, then action.
    uncollected: dict[str, int]  # Files that are covered whole and lacking from the ids, so in no count.
    largest: Sequence[tuple[Rule, int]]
    expired: Sequence[Rule]
    shifts: Sequence[Shift] | None  # None if there was nothing to compare with.


def status_of(
    rules: Sequence[Rule],
    fleet: dict[str, FleetEntry | Platform],
    collected: Sequence[str] | None,
    against: Sequence[Rule] | None,
) -> FleetStatus:
    now, before = set(rules), set(against or ())
    subjects, files = _rules_by_subject([*rules, *(against or ())], collected)

    @cache
    def applies(rule: Rule, name: str) -> bool:
        on = fleet[name]
        if isinstance(on, Platform):
            return rule.applies_on(on)
        # An exemption that holds on only some of an entry's machines leaves the test hidden on the others.
        return always_applies(rule, on) if rule.action == "run" else could_apply(rule, on)

    @cache
    def actions(covering: tuple[Rule, ...], earlier: bool = False) -> tuple[str | None, ...]:
        own = [rule for rule in covering if rule in (before if earlier else now)]
        winners = (winning_rule(rule for rule in own if applies(rule, name)) for name in fleet)
        return tuple(winner.action if winner else None for winner in winners)

    counts: dict[str, Counter[str]] = {name: Counter() for name in fleet}
    sizes: Counter[Rule] = Counter()
    for covering, count in Counter(subjects.values()).items():
        for name, action in zip(fleet, actions(covering), strict=True):
            counts[name].update({action: count} if action else {})
        in_force = (rule for rule in covering if rule in now and any(applies(rule, name) for name in fleet))
        sizes.update(dict.fromkeys(in_force, count))
    uncollected = Counter(
        name
        for covering in files.values()
        for name, action in zip(fleet, actions(covering), strict=True)
        if action not in (None, "run")
    )

    shifts = []
    for subject, covering in () if against is None else sorted((subjects | files).items()):
        names: defaultdict[tuple[str | None, ...], list[str]] = defaultdict(list)
        for name, *pair in zip(fleet, actions(covering, earlier=True), actions(covering), strict=True):
            names[tuple(None if action == "run" else action for action in pair)].append(name)
        shifts += [
            Shift(masked(subject), old, new, tuple(where))
            for (old, new), where in names.items()
            if old != new
        ]

    return FleetStatus(
        "pattern" if collected is None else "test",
        {name: str(on) for name, on in fleet.items()},
        counts,
        {name: uncollected[name] for name in fleet},
        [pair for pair in sizes.most_common() if pair[0].action != "run"][:_LARGEST],
        [rule for rule in rules if rule.is_expired()],
        None if against is None else shifts,
    )


def _rules_by_subject(
    rules: Sequence[Rule], collected: Sequence[str] | None
) -> tuple[dict[str, tuple[Rule, ...]], dict[str, tuple[Rule, ...]]]:
    """The rules for each test or pattern, and for each path that they cover whole and that has no ids."""
    if collected is None:
        return _by_text([(rule, pattern.text) for rule in rules for pattern in rule.patterns]), {}
    index = RuleIndex(rules)
    by_test = {
        node_id: tuple(dict.fromkeys(match.rule for match in matches))
        for node_id in collected
        if (matches := index.matches(node_id))
    }
    present = set(index.pointing_into({split_node_id(node_id)[0] for node_id in collected}))
    absent = (match for match in index.all() if not match.pattern.names and match not in present)
    return by_test, _by_text([(rule, pattern.text) for rule, pattern in absent])


def _by_text(pairs: Sequence[tuple[Rule, str]]) -> dict[str, tuple[Rule, ...]]:
    found: defaultdict[str, dict[Rule, None]] = defaultdict(dict)
    for rule, text in pairs:
        found[text][rule] = None
    return {text: tuple(rules) for text, rules in found.items()}
