"""`rockskip import`: turn other tools' skip lists into a table."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections import Counter
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.files import MEGABYTE, TextFile, read_text_file, write_atomically
from pytest_rockskip.messages import RockskipError, counted, printable, shortened
from pytest_rockskip.platform.value import parse_overrides
from pytest_rockskip.skips.table import MAX_MEGABYTES, parse_table
from pytest_rockskip.upkeep import importers
from pytest_rockskip.upkeep.importers.against_collected import compare_with_collected
from pytest_rockskip.upkeep.table_editor import locked
from pytest_rockskip.upkeep.table_writer import (
    is_as_generated,
    is_marked_better,
    same_content,
    with_mark,
    without_mark,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="SOURCE", help="a list in any of the known formats")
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
    table, tally = _imported_table(args)
    status = 0
    if args.output is None:
        print(table, end="", flush=True)
    else:
        with contextlib.nullcontext() if args.check else locked(args.output):
            old = read_text_file(args.output, max_megabytes=MAX_MEGABYTES) if args.output.exists() else None
            status = (_check if args.check else _write)(args.output, old, table)
    print(tally, file=sys.stdout if args.output else sys.stderr)
    return status


def _imported_table(args: argparse.Namespace) -> tuple[str, str]:
    collected = common.collected_from(args)
    sources = importers.open_lists(args.sources, parse_overrides(args.platform or ""))
    entries = [entry for source in sources for entry in importers.read_entries(source, args.action)]
    if collected is not None:
        entries = compare_with_collected(entries, collected, args.keep_hidden)
    table = with_mark(importers.table_of(entries), any(source.imports_better for source in sources))
    for warning, details in importers.warnings_about(sources):
        common.warn(warning, details)
    importers.refuse_unreadable(sources, entries)
    return table, importers.tally(sources, entries)


def _write(path: Path, old: TextFile | None, table: str) -> int:
    if old is not None and old.text.strip() and not is_as_generated(old.text):
        raise RockskipError(
            "is hand-kept or was edited since import wrote it, so it is not overwritten; "
            "write to another file, or delete this one",
            path,
        )
    data = (old or TextFile("")).encode(table)
    if len(data) > MAX_MEGABYTES * MEGABYTE:
        raise RockskipError(f"would exceed a table's limit of {MAX_MEGABYTES} MB; import fewer lists", path)
    rules = parse_table(table, str(path)).rules
    write_atomically(path, data)
    patterns = sum(len(rule.patterns) for rule in rules)
    print(f"{path}: {counted(patterns, 'pattern')} in {counted(len(rules), 'rule')}")
    return 0


def _check(path: Path, old: TextFile | None, table: str) -> int:
    if old is None:
        print(f"{path} does not exist; run this without --check to write it")
        return 1
    if is_as_generated(old.text) and same_content(without_mark(old.text), without_mark(table)):
        print(f"{path} is in step with its sources")
        return 0
    advice = "run this without --check" if is_as_generated(old.text) else "it is hand-kept or was edited"
    is_better = is_as_generated(old.text) and is_marked_better(table) and not is_marked_better(old.text)
    why = ", as a list now imports better than when it was written" if is_better else ""
    print(f"{path} is out of step with its sources{why}; {advice}")
    has, wants = (Counter(map(str.strip, without_mark(text).split("\n"))) for text in (old.text, table))
    for sign, lines in (("-", has - wants), ("+", wants - has)):
        for line in shortened([line for line in lines if line]):
            print(f"{sign} {printable(line)}")
    return 1
