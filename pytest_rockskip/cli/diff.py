"""`rockskip diff OLD NEW`: the difference between snapshot files, their folders, or depyf's dumps."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from pytest_rockskip.cli.common import warn
from pytest_rockskip.graphs.diff.colour import coloured
from pytest_rockskip.messages import counted, printable
from pytest_rockskip.report import check_report_path, write_report
from pytest_rockskip.report.changes import count_changes
from pytest_rockskip.report.diff_review import review_of_diff, terminal_lines
from pytest_rockskip.report.grouping import group_changes
from pytest_rockskip.report.pairing import differences


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="a snapshot, a folder of them, or a depyf dump")
    parser.add_argument("new", type=Path, metavar="NEW", help="the same, or a --rockskip-received folder")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write the review page (.html) or a job summary (.md)"
    )


def run(args: argparse.Namespace) -> int:
    if args.report is not None:
        check_report_path(args.report)
    found = differences(args.old, args.new)
    groups = group_changes(found.changes)
    # The report comes first, so that it is written even if a pager is closed early.
    if args.report is not None:
        write_report(args.report, review_of_diff(args.old, args.new, groups, found.errors))
    for warning in found.warnings:
        warn(warning)
    for group in groups:
        text = "\n".join(map(printable, terminal_lines(group)))
        print(coloured(text) if _has_colour() else text, end="\n\n")
    if groups or not found.errors:
        total = count_changes(groups) if groups else "no differences"
        print(f"{total} ({counted(found.comparisons, 'comparison')})")
    for message in found.errors:
        print(f"error: {printable(message)}", file=sys.stderr)
    return 2 if found.errors else 1 if groups else 0


def _has_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")
