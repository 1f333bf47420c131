"""`rockskip check`: find faults in skip tables without running a test."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.files import read_text
from pytest_rockskip.messages import RockskipError, counted, printable
from pytest_rockskip.skips.table import MAX_MEGABYTES, Table, parse_table, with_bundled
from pytest_rockskip.upkeep.fleet import fleet_of
from pytest_rockskip.upkeep.table_faults import Finding, faults_against, faults_of, overlaps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", nargs="*", type=Path, metavar="TABLE", help="like --table, for pre-commit")
    common.add_table_options(parser)
    common.add_collected_option(parser)
    common.add_platform_option(
        parser, help="where the ids were collected; other platforms' rules are not dead"
    )


def run(args: argparse.Namespace) -> int:
    args.table = [*args.table, *args.tables]
    tables, findings = _read_tables(args)
    rules, fleet = [rule for table in tables for rule in table.rules], fleet_of(tables)
    findings += [finding for rule in rules for finding in faults_of(rule, fleet)]
    findings += overlaps(rules)
    platform = None if args.platform is None else common.platform_from(args, rules)
    if (collected := common.collected_from(args)) is not None:
        judged = [rule for rule in rules if platform is None or rule.applies_on(platform)]
        findings += faults_against(judged, collected)

    for finding in sorted(findings):
        if finding.is_fault:
            print(printable(str(finding)))
        else:
            common.warn(finding)
    faults = sum(finding.is_fault for finding in findings)
    print(f"{counted(len(rules), 'rule')} checked, {counted(faults, 'finding')}")
    return 1 if faults else 0


def _read_tables(args: argparse.Namespace) -> tuple[list[Table], list[Finding]]:
    """A table that can be read but is not valid is a finding, and the others are still checked."""
    tables = []
    invalid = []
    for path in {os.path.realpath(path): path for path in common.table_paths(args)}.values():
        text = read_text(path, max_megabytes=MAX_MEGABYTES)
        try:
            tables.append(parse_table(text, path.as_posix()))
        except RockskipError as error:
            invalid.append(Finding(path.as_posix(), error.line or 1, "invalid", error.cause))
    return with_bundled(tables, args.bundled), invalid
