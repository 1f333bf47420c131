"""`rockskip status`: show what the tables leave out on each platform, and what results say ran there."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.messages import counted, markdown_code, printable
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.sources import read_results
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import DEFAULT_NAME, FleetEntry, load_tables
from pytest_rockskip.upkeep.fleet import fleet_of
from pytest_rockskip.upkeep.status import FleetStatus, Shift, status_of
from pytest_rockskip.upkeep.what_ran import FATES, UNKNOWN_PLATFORM, WhatRan, short_names, what_ran

_ACTIONS = ("skip", "xfail", "flaky", "run")
_KINDS = ("newly covered", "changed", "freed")
# GitHub refuses a job summary of over 1 MiB.
_MARKDOWN_ITEMS = 200

# A title, and under it items of a few fields each.
_List = tuple[str, list[tuple[str, ...]]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="*", type=Path, metavar="RESULTS", help="logs, JUnit files or folders"
    )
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
    # Results can be read where there is no table.
    needs_table = args.against or args.bundled or common.named_table_paths(args) or not args.results
    tables = common.tables_from(args) if needs_table or Path(DEFAULT_NAME).exists() else []
    rules = [rule for table in tables for rule in table.rules]
    against = None
    if args.against:
        earlier = [*load_tables(args.against), *(table for table in tables if table.bundled)]
        against = [rule for table in earlier for rule in table.rules]
    collected = common.collected_from(args)
    ran = _read_results(args, collected) if args.results else None
    fleet: dict[str, FleetEntry | Platform] = {entry.name: entry for entry in fleet_of(tables)}
    if ran and not fleet and not args.platform:
        known = short_names(ran.counts).items() if tables else ()
        fleet = {short: Platform.parse(name) for name, short in known if name != UNKNOWN_PLATFORM}
    if args.platform or (not fleet and tables):
        fleet = {"here": common.platform_from(args, [*rules, *(against or ())])}
    status = status_of(rules, fleet, collected, against)
    print("\n".join({"text": _text, "markdown": _markdown, "json": _json}[args.format](status, ran)))
    return 1 if status.shifts else 0


def _read_results(args: argparse.Namespace, collected: Sequence[str] | None) -> WhatRan:
    results = read_results(args.results, cache(common.warn))
    unnamed = str(Platform.parse(args.platform)) if args.platform else UNKNOWN_PLATFORM
    ran = what_ran((result for _, result in results), Path.cwd(), collected or (), unnamed)
    if UNKNOWN_PLATFORM in ran.counts:
        common.warn("some results name no platform, and count as those of one; give it with --platform")
    return ran


def _text(status: FleetStatus, ran: WhatRan | None) -> Iterator[str]:
    blocks = []
    for grid in _grids(status, ran):
        rows = [list(map(printable, row)) for row in grid]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        blocks.append(
            ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        )
    for title, items in _lists(status, ran):
        blocks.append([title, *(printable(f"  {'  '.join(item)}") for item in items)])
    yield "\n\n".join(map("\n".join, blocks))


def _markdown(status: FleetStatus, ran: WhatRan | None) -> Iterator[str]:
    yield "## Skip tables"
    for (corner, *names), *rows in _grids(status, ran):
        head = [corner, *(markdown_code(name).replace("|", "\\|") for name in names)]
        yield ""
        yield from (f"| {' | '.join(row)} |" for row in [head, ["---", *["---:"] * len(names)], *rows])
    for title, items in _lists(status, ran):
        yield from ("", f"### {title}", "")
        yield from (f"- {' '.join(map(markdown_code, item))}" for item in items[:_MARKDOWN_ITEMS])
        if len(items) > _MARKDOWN_ITEMS:
            yield f"- and {len(items) - _MARKDOWN_ITEMS:,} more, which `--format=text` lists"


def _json(status: FleetStatus, ran: WhatRan | None) -> Iterator[str]:
    def about(rule: Rule) -> dict[str, object]:
        return {
            "file": masked(rule.file),
            "line": rule.line,
            "action": rule.action,
            "reason": masked(rule.reason),
        }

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
    if ran:
        document["results"] = {
            name: {fate: some[fate] for fate in FATES} for name, some in ran.counts.items()
        }
        document["never_run"] = [one._asdict() for one in ran.never_run]
        document["unsteady"] = [one._asdict() for one in ran.unsteady]
    yield json.dumps(document, indent=2)


def _grids(status: FleetStatus, ran: WhatRan | None) -> Iterator[list[list[str]]]:
    """Tables of counts, each with a column for each platform."""
    if status.platforms:
        yield [[f"{status.unit}s", *status.platforms], *_count_rows(status)]
    if ran and ran.counts:
        rows = {fate.replace("_", " "): [some[fate] for some in ran.counts.values()] for fate in FATES}
        shown = (label for label in rows if any(rows[label]) or label.startswith(("ran", "skipped")))
        names = short_names(ran.counts)
        yield [["results", *names.values()], *([label, *(f"{n:,}" for n in rows[label])] for label in shown)]


def _count_rows(status: FleetStatus) -> list[list[str]]:
    rows = {action: [counts[action] for counts in status.counts.values()] for action in _ACTIONS}
    rows["whole files not in the ids"] = list(status.uncollected.values())
    shown = (label for label in rows if any(rows[label]) or label in _ACTIONS[:3])
    return [[label, *(f"{count:,}" for count in rows[label])] for label in shown]


def _lists(status: FleetStatus, ran: WhatRan | None) -> list[_List]:
    lists = _result_lists(ran) if ran else []
    named = {short: name for name, short in short_names(ran.counts).items() if short != name} if ran else {}
    if status.shifts is not None:
        lists += _shift_lists(status.shifts, status.unit)
    others: list[_List] = [
        (
            "Expired rules",
            [(masked(rule.place), str(rule.expires), masked(rule.reason)) for rule in status.expired],
        ),
        (
            "Largest rules",
            [
                (masked(rule.place), f"{rule.action}, {counted(n, status.unit)}", masked(rule.reason))
                for rule, n in status.largest
            ],
        ),
        ("Platforms", list((named | status.platforms).items())),
    ]
    return lists + [found for found in others if found[1]]


def _result_lists(ran: WhatRan) -> list[_List]:
    names = short_names({*ran.counts, *(one.platform for one in ran.unsteady)})

    def reasons(why: dict[str, str]) -> str:
        if len(set(why.values())) == 1:
            return next(iter(why.values()))
        return "; ".join(f"{names[platform]}: {reason}" for platform, reason in why.items())

    unsteady = [
        (one.test, f"failed {one.failed:,} of {one.runs:,} on {names[one.platform]}") for one in ran.unsteady
    ]
    count = counted(len({one.test for one in ran.unsteady}), "test")
    return [
        (
            f"Ran nowhere: {counted(len(ran.never_run), 'test')}",
            [(test, reasons(why)) for test, why in ran.never_run],
        ),
        (f"Passed and failed on one commit: {count}", [*unsteady]),
    ]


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
