"""`rockskip import`: turn other tools' skip lists into a table."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.messages import RockskipError, counted, printable, shortened
from pytest_rockskip.platform.value import parse_overrides
from pytest_rockskip.upkeep.importers.importing import import_lists
from pytest_rockskip.upkeep.importers.saving import drift_of, save_imported


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCE",
        help="a list of tests as text, YAML, JSON or Python",
    )
    add("-o", dest="output", type=Path, metavar="FILE", help="the table to write (default: standard output)")
    common.add_collected_option(parser)
    add("--keep-hidden", action="store_true", help="also skip the further tests that -k was hiding")
    add("--check", action="store_true", help="write nothing; exit 1 if FILE is out of step with its sources")
    add("--action", choices=("skip", "xfail", "flaky"), help="for the entries whose list does not say")
    common.add_platform_option(parser, help="where the lists apply, for the keys that they do not name")


def run(args: argparse.Namespace) -> int:
    if args.keep_hidden and args.collected is None:
        raise RockskipError("--keep-hidden needs --collected=FILE, to know which tests exist")
    if args.check and args.output is None:
        raise RockskipError("--check needs -o FILE, the table to compare with")
    platform, collected = parse_overrides(args.platform or ""), common.collected_from(args)
    imported = import_lists(args.sources, platform, args.action, collected, args.keep_hidden)
    for warning, details in imported.warnings:
        common.warn(warning, details)
    if imported.refusal:
        raise imported.refusal
    status = 0
    if args.output is None:
        print(imported.text, end="", flush=True)
    elif args.check:
        status = _check(args.output, imported.text)
    else:
        rules = save_imported(args.output, imported.text).rules
        patterns = sum(len(rule.patterns) for rule in rules)
        print(f"{args.output}: {counted(patterns, 'pattern')} in {counted(len(rules), 'rule')}")
    print(imported.tally, file=sys.stdout if args.output else sys.stderr)
    return status


def _check(path: Path, text: str) -> int:
    if not path.exists():
        print(f"{path} does not exist; run this without --check to write it")
        return 1
    drift = drift_of(path, text)
    if drift is None:
        print(f"{path} is in step with its sources")
        return 0
    advice = "it is hand-kept or was edited" if drift.was_edited else "run this without --check"
    print(f"{path} is out of step with its sources; {advice}")
    for sign, lines in (("-", drift.surplus), ("+", drift.missing)):
        for line in shortened(lines):
            print(f"{sign} {printable(line)}")
    return 1
