"""`rockskip record`: turn the failures in JUnit files or logs into rules."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
from collections.abc import Sequence
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.messages import RockskipError, printable
from pytest_rockskip.platform.detect import requested_overrides
from pytest_rockskip.platform.keys import PACKAGE, PACKAGES, key_named
from pytest_rockskip.platform.value import Platform, keys_of
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.table import DEFAULT_NAME, bundled_table, load_tables
from pytest_rockskip.upkeep.record.evidence import gather
from pytest_rockskip.upkeep.record.recording import RuleOptions, record
from pytest_rockskip.upkeep.table_editor import TableEditor, locked

DEFAULT_KEYS = "os,gpu,tag"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="RESULTS", help="JUnit files, logs, or folders of them"
    )
    add_rule_options(parser)
    common.add_table_options(parser)
    common.add_platform_option(parser, help="the platform of the files that name none")


def add_rule_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--action",
        choices=("skip", "xfail", "flaky"),
        help="for all failures but crashes and timeouts, also those that are no platform's fault",
    )
    add("--by", default=DEFAULT_KEYS, metavar="KEY,...", help="the keys of conditions (default: %(default)s)")
    add("--compact", action="store_true", help="write a * for xfail tests that all failed alike")
    add("--reason", metavar="TEXT", help="the reason of the new rules (default: each one's error)")
    add("--issue", metavar="URL", help="the link of the new rules")
    add("--write", action="store_true", help="apply the change to the (first) table")


def check_rule_options(args: argparse.Namespace) -> RuleOptions:
    for name in ("reason", "issue"):
        if getattr(args, name) is not None and not getattr(args, name).strip():
            raise RockskipError(f"--{name} is empty; give it a text, or leave it out")
    reason = args.reason and masked(args.reason.strip())
    # A tracker's link may need its query, so that is searched for secrets but not taken for one.
    issue = args.issue and "?".join(map(masked, args.issue.strip().split("?")))
    return RuleOptions(_keys(args.by), args.action, args.compact, reason, issue)


def run(args: argparse.Namespace) -> int:
    return record_results(args.results, args)


def record_results(results: Sequence[Path], args: argparse.Namespace) -> int:
    options = check_rule_options(args)
    target, *others = common.named_table_paths(args) or [Path(DEFAULT_NAME)]
    # Now, as reading the results takes long and a bad table would waste that.
    tables = load_tables([*([target] if target.exists() else []), *others])
    is_overridden = bool(requested_overrides(args.platform))
    warn_once = functools.cache(common.warn)

    @functools.cache
    def fallback() -> Platform | None:
        if not is_overridden:
            return None
        platform = common.platform_from(args, [rule for table in tables for rule in table.rules])
        common.warn(f"trusting an overridden platform for the results that name none: {platform}")
        return platform

    evidence = gather(results, Path.cwd(), fallback, warn_once)
    named = {key for platform in evidence.platforms for key in keys_of(platform)}
    named |= {PACKAGES for key in named if key.startswith(PACKAGE)}
    for key in options.by if evidence.failures else ():
        if key.startswith((PACKAGE, PACKAGES)) and key not in named:
            common.warn(
                f"--by={key} narrows no rule, as the results name no such package; a run names those that "
                "a table or its --rockskip-platform does"
            )
    bundled = bundled_table().rules if args.bundled else ()
    # From reading the table to writing it, so that an edit made meanwhile is built upon.
    with locked(target) if args.write and evidence.failures else contextlib.nullcontext():
        further = {os.path.realpath(path): path for path in others}
        further.pop(os.path.realpath(target), None)
        editors = [TableEditor(path) for path in (target, *further.values())]
        left_out = record(evidence, editors, bundled, options, warn_once)
        for problem in left_out:
            common.warn(problem)
        has_changes = show_or_save(editors, args.write)
    if not has_changes and not left_out:
        why = "the rules already cover every failure" if evidence.failures else "no test failed"
        print(f"Nothing to record: {why}.")
    return 1 if left_out or (has_changes and not args.write) else 0


def show_or_save(editors: Sequence[TableEditor], write: bool) -> bool:
    """Print each diff, and say whether there is any. All tables are checked before the first is saved."""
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
        keys = filter(None, (key.strip().lower() for key in text.split(",")))
        return [key if key == PACKAGES else key_named(key).name for key in keys]
    except RockskipError as error:
        raise RockskipError(f"in --by: {error}") from None
