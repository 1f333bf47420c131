"""`rockskip record`: turn the failures in JUnit files or logs into rules."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.platform.keys import key_named
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.table import DEFAULT_NAME, bundled_table, load_tables
from pytest_rockskip.upkeep.record.evidence import gather
from pytest_rockskip.upkeep.record.recording import record
from pytest_rockskip.upkeep.table_editor import TableEditor
from pytest_rockskip.wording import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="RESULTS", help="JUnit files, logs, or folders of them"
    )
    parser.add_argument(
        "--by", default="os,gpu,tag", metavar="KEY,...", help="the keys of conditions (default: %(default)s)"
    )
    parser.add_argument(
        "--action", choices=("skip", "xfail", "flaky"), help="for all failures but crashes and timeouts"
    )
    parser.add_argument("--write", action="store_true", help="apply the change to the (first) table")
    common.add_table_options(parser)
    common.add_platform_option(parser, help="the platform of the files that name none")


def run(args: argparse.Namespace) -> int:
    by = _keys(args.by)
    target, *others = common.named_table_paths(args) or [Path(DEFAULT_NAME)]
    editors = [TableEditor(target)]
    editors += [
        TableEditor.of(table)
        for table in load_tables(others)
        if os.path.realpath(table.file) != os.path.realpath(target)
    ]
    is_overridden = bool(requested_overrides(args.platform))
    warn_once = functools.cache(common.warn)

    @functools.cache
    def fallback() -> Platform | None:
        if not is_overridden:
            return None
        platform = common.platform_from(args)
        common.warn(f"trusting an overridden platform for the results that name none: {platform}")
        return platform

    evidence = gather(args.results, Path.cwd(), fallback, warn_once)
    bundled = bundled_table().rules if args.bundled else ()
    left_out = record(evidence, editors, bundled, by, args.action, warn_once)
    for problem in left_out:
        common.warn(problem)
    has_changes = show_or_save(editors, args.write)
    if not has_changes and not left_out:
        why = "the rules already cover every failure" if evidence.failures else "no test failed"
        print(f"Nothing to record: {why}.")
    return 1 if left_out or (has_changes and not args.write) else 0


def show_or_save(editors: Sequence[TableEditor], write: bool) -> bool:
    """Whether there is any change. All are checked before the first is saved."""
    changed = [(editor, diff) for editor in editors if (diff := editor.diff())]
    for editor, diff in changed:
        if write:
            editor.save()
        for line in diff:
            print(printable(line.expandtabs()))
        print(f"Wrote {editor.name}." if write else f"--write applies this change to {editor.name}.")
    return bool(changed)


def _keys(text: str) -> list[str]:
    try:
        return [key_named(key).name for key in text.split(",") if key.strip()]
    except RockskipError as error:
        raise RockskipError(f"in --by: {error}") from None
