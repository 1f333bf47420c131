"""`rockskip status`: how much each platform leaves out, and what a change of the tables hides or frees."""

from __future__ import annotations

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.messages import counted, markdown_code, printable
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.index import RuleIndex, winning_rule
from pytest_rockskip.skips.pattern import split_node_id
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import FleetEntry, load_tables
from pytest_rockskip.upkeep.fleet import always_applies, could_apply, fleet_of

_LARGEST = 5

_ACTIONS = ("skip", "xfail", "flaky", "run")
_KINDS = ("newly covered", "changed", "freed")
# GitHub refuses a job summary of over 1 MiB.
_MARKDOWN_ITEMS = 200

# A title, and under it items of a few fields each.
_List = tuple[str, list[tuple[str, ...]]]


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
            Shift(subject, old, new, tuple(where)) for (old, new), where in names.items() if old != new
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against",
        action="append",
        type=Path,
        metavar="TABLE",
        help="an earlier table, in place of the project's; list what differs, and exit 1 if anything does",
    )
    parser.add_argument("--format", choices=("text", "markdown", "json"), default="text")
    common.add_collected_option(parser)
    common.add_table_options(parser)
    common.add_platform_option(parser, help="show this platform, in place of those in [platforms]")


def run(args: argparse.Namespace) -> int:
    tables = common.tables_from(args)
    rules = [rule for table in tables for rule in table.rules]
    against = None
    if args.against:
        earlier = [*load_tables(args.against), *(table for table in tables if table.bundled)]
        against = [rule for table in earlier for rule in table.rules]
    fleet: dict[str, FleetEntry | Platform] = {entry.name: entry for entry in fleet_of(tables)}
    if args.platform or not fleet:
        fleet = {"here": common.platform_from(args, [*rules, *(against or ())])}
    status = status_of(rules, fleet, common.collected_from(args), against)
    print("\n".join({"text": _text, "markdown": _markdown, "json": _json}[args.format](status)))
    return 1 if status.shifts else 0


def _text(status: FleetStatus) -> Iterator[str]:
    rows = [[f"{status.unit}s", *map(printable, status.platforms)], *_count_rows(status)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    for title, items in _lists(status):
        yield from ("", title)
        yield from (printable(f"  {'  '.join(item)}") for item in items)


def _markdown(status: FleetStatus) -> Iterator[str]:
    names = (markdown_code(name).replace("|", "\\|") for name in status.platforms)
    rows = [[f"{status.unit}s", *names], ["---", *["---:"] * len(status.platforms)], *_count_rows(status)]
    yield from ("## Skip tables", "")
    yield from (f"| {' | '.join(row)} |" for row in rows)
    for title, items in _lists(status):
        yield from ("", f"### {title}", "")
        yield from (f"- {' '.join(map(markdown_code, item))}" for item in items[:_MARKDOWN_ITEMS])
        if len(items) > _MARKDOWN_ITEMS:
            yield f"- and {len(items) - _MARKDOWN_ITEMS:,} more, which `--format=text` lists"


def _json(status: FleetStatus) -> Iterator[str]:
    def about(rule: Rule) -> dict[str, object]:
        return {"file": rule.file, "line": rule.line, "action": rule.action, "reason": rule.reason}

    document: dict[str, object] = {
        "version": 1,
        "unit": status.unit,
        "platforms": {
            name: {
                **{action: status.counts[name][action] for action in _ACTIONS},
                "uncollected_files": status.uncollected[name],
                "platform": platform,
            }
            for name, platform in status.platforms.items()
        },
        "largest": [{**about(rule), "count": count} for rule, count in status.largest],
        "expired": [{**about(rule), "expires": str(rule.expires)} for rule in status.expired],
    }
    if status.shifts is not None:
        document["changes"] = [
            {
                "test": shift.subject,
                "before": shift.before,
                "after": shift.after,
                "platforms": shift.platforms,
            }
            for shift in status.shifts
        ]
    yield json.dumps(document, indent=2)


def _count_rows(status: FleetStatus) -> list[list[str]]:
    rows = {action: [counts[action] for counts in status.counts.values()] for action in _ACTIONS}
    rows["whole files not in the ids"] = list(status.uncollected.values())
    shown = (label for label in rows if any(rows[label]) or label in _ACTIONS[:3])
    return [[label, *(f"{count:,}" for count in rows[label])] for label in shown]


def _lists(status: FleetStatus) -> list[_List]:
    lists: list[_List] = []
    if status.shifts is not None:
        lists += _shift_lists(status.shifts, status.unit)
    others: list[_List] = [
        ("Expired rules", [(rule.place, str(rule.expires), rule.reason) for rule in status.expired]),
        (
            "Largest rules",
            [
                (rule.place, f"{rule.action}, {counted(n, status.unit)}", rule.reason)
                for rule, n in status.largest
            ],
        ),
        ("Platforms", list(status.platforms.items())),
    ]
    return lists + [found for found in others if found[1]]


def _shift_lists(shifts: Sequence[Shift], unit: str) -> list[_List]:
    lists: list[_List] = []
    for kind in _KINDS:
        if found := [shift for shift in shifts if shift.kind == kind]:
            count = counted(len({shift.subject for shift in found}), unit)
            lists.append((f"{kind.capitalize()}: {count}", [(one.subject, _how(one)) for one in found]))
    return lists or [(f"No {unit} is newly covered or freed", [])]


def _how(shift: Shift) -> str:
    was = f"was {shift.before}" if shift.before else ""
    return f"{', '.join(filter(None, (shift.after, was)))} on {', '.join(shift.platforms)}"
