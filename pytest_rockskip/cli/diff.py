"""`rockskip diff OLD NEW`: the difference between snapshot files, their folders, or depyf's dumps."""

from __future__ import annotations

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_rockskip.cli.common import warn
from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.depyf_folder import is_depyf_folder, pair_depyf_folders, read_depyf_folders
from pytest_rockskip.graphs.diff.comparison import differ
from pytest_rockskip.graphs.diff.describe import unified_diff, with_summary
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.file_names import SUFFIX, Check, Variant, parse_file_name
from pytest_rockskip.graphs.store.results import is_received, read_received
from pytest_rockskip.graphs.store.variants import nearest, recorded_by
from pytest_rockskip.messages import RockskipError, counted, printable
from pytest_rockskip.report import check_report_path, write_report
from pytest_rockskip.report.review import (
    Banner,
    Command,
    Entry,
    Group,
    Review,
    accept_command,
    count_changes,
    errors_listing,
    group_entries,
)

_Pair = tuple[Path | None, Path | None]
_Snapshots = tuple[Snapshot | None, Snapshot | None]

# The files of one check. A download of several jobs' results can hold a variant more than once.
_Files = dict[Path, Variant]

# Stands in where a file's name does not say which platform it is for.
_UNNAMED = Variant((0, 0), "")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="a snapshot, a folder of them, or a depyf dump")
    parser.add_argument("new", type=Path, metavar="NEW", help="the same, or a --rockskip-received folder")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write the review page (.html) or a job summary (.md)"
    )


def run(args: argparse.Namespace) -> int:
    if args.report is not None:
        check_report_path(args.report)
    errors: list[str] = []
    entries = []
    try:
        pairs, read = _pairs(args.old, args.new)
    except RockskipError as error:
        # Or the page of an earlier comparison would stay, and look current.
        _write_report(args, [], [str(error)])
        raise
    for old_path, new_path in pairs:
        try:
            old, new = read(old_path, new_path)
        except RockskipError as error:
            # One damaged file must not hide the changes in the others.
            errors.append(str(error))
            continue
        if differ(old, new) if old and new else old or new:
            entries.append(_entry(old_path, new_path, old, new))

    groups, errors = group_entries(entries), list(dict.fromkeys(errors))
    # The report comes first, so that it is written even if a pager is closed early.
    _write_report(args, groups, errors)
    for group in groups:
        print(*map(printable, _lines(group)), "", sep="\n")
    if groups or not errors:
        print(
            f"{count_changes(groups) if groups else 'no differences'} ({counted(len(pairs), 'comparison')})"
        )
    for message in errors:
        print(f"error: {printable(message)}", file=sys.stderr)
    return 2 if errors else 1 if groups else 0


def _write_report(args: argparse.Namespace, groups: list[Group], errors: list[str]) -> None:
    if args.report is None:
        return
    changes = (count_changes(groups),) if groups else ()
    if errors:
        banner = Banner("The comparison ended in an error", "bad", (errors[0], *changes))
    else:
        banner = (
            Banner("The snapshots differ", "doubtful", changes)
            if groups
            else Banner("No differences", "good")
        )
    accept = None
    if groups and args.new.is_dir() and is_received(args.new):
        accept = Command("To accept them all", accept_command(args.new.as_posix()))
    source = f"rockskip diff {args.old.as_posix()} {args.new.as_posix()}"
    run = [errors_listing(errors)] if errors else []
    write_report(args.report, Review(source, banner, groups, run, accept_all=accept))


def _pairs(old: Path, new: Path) -> tuple[list[_Pair], Callable[..., _Snapshots]]:
    # git hands a diff tool the null device for the missing side of an added or deleted file.
    before, after = (None if path.as_posix() in ("/dev/null", os.devnull) else path for path in (old, new))
    present = [path for path in (before, after) if path]
    for path in present:
        if not os.path.exists(path):
            raise RockskipError("no such file or folder", path)
    folders = [path for path in present if path.is_dir()]
    if not folders:
        return [(before, after)], _read_files
    if len(folders) == 1:
        raise RockskipError("only this one is a folder; compare two files or two folders", folders[0])

    dumps = [path for path in folders if is_depyf_folder(path)]
    if len(dumps) == 2:
        return [(old, new)], _read_dumps
    if dumps:
        other = new if dumps[0] == old else old
        raise RockskipError(
            f"holds no graphs dumped by depyf, so it cannot be compared with {dumps[0]}", other
        )
    pairs = _pair_files(old, new)
    if not pairs and not any(map(is_received, folders)):
        if pairs := pair_depyf_folders(old, new):
            return pairs, _read_dumps
        raise RockskipError(f"neither {old} nor {new} holds graph snapshots (.fx) or graphs dumped by depyf")
    return pairs, _read_files


def _read_files(old: Path | None, new: Path | None) -> _Snapshots:
    return formats.read(old) if old else None, formats.read(new) if new else None


def _read_dumps(old: Path | None, new: Path | None) -> _Snapshots:
    if not (old and new):
        alone = [read_depyf_folders(path, path)[0] if path else None for path in (old, new)]
        return alone[0], alone[1]
    before, after = read_depyf_folders(old, new)
    if before.stages == ("dynamo",):
        warn(
            "comparing only Dynamo's graphs, as a dump lacks the later stages; unless its backend is eager, "
            "dump it again with TORCHINDUCTOR_FORCE_DISABLE_CACHES=1"
        )
    return before, after


def _entry(old_path: Path | None, new_path: Path | None, old: Snapshot | None, new: Snapshot | None) -> Entry:
    names = [path.as_posix() for path in (old_path, new_path) if path]
    if len(names) == 2:
        return Entry(names[1], "changed", old, new, f"compared with {names[0]}")
    return Entry(names[0], "added" if new else "removed", old, new)


def _lines(group: Group) -> list[str]:
    lines = [
        f"{entry.status}: {entry.name}{f' ({entry.file})' if entry.file else ''}" for entry in group.entries
    ]
    if group.entries[0].status != "changed":
        return [*lines, group.summary.headline]
    if len(group.entries) > 1:
        lines.append("the same change in each; sizes, totals and surrounding lines are the first one's")
    return lines + with_summary(group.summary, unified_diff(group.comparison))


def _pair_files(old: Path, new: Path) -> list[tuple[Path | None, Path | None]]:
    """Each file with the one that its platform would read in the other folder, or with None.

    A `--rockskip-received` folder holds only what failed, so what it lacks has not been removed.
    """
    old_received, new_received = is_received(old), is_received(new)
    old_checks, new_checks = _checks(old, old_received), _checks(new, new_received)
    pairs: list[tuple[Path | None, Path | None]] = []
    for check in sorted(old_checks.keys() | new_checks.keys()):
        before, after = old_checks.get(check, {}), new_checks.get(check, {})
        found: list[tuple[Path | None, Path | None]] = []
        if new_received or not old_received:
            found += [(partner, path) for path, partner in _partners(after, before)]
        if old_received or not new_received:
            found += _partners(before, after)
        pairs += dict.fromkeys(found)
    return pairs


def _checks(top: Path, received: bool) -> dict[Check, _Files]:
    checks: dict[Check, _Files] = defaultdict(dict)
    if received:
        for result in read_received(top):
            if not result.passed:
                checks[result.check][result.source] = result.platform
        return checks
    for path in folder.walk(top):
        if path.suffix == SUFFIX:
            stem, variant = parse_file_name(path.name) or (path.name, _UNNAMED)
            checks[Check(path.parent.relative_to(top).as_posix(), stem)][path] = variant
    return checks


def _partners(files: _Files, others: _Files) -> Iterator[tuple[Path, Path | None]]:
    by_variant = {variant: path for path, variant in others.items()}
    for path, variant in files.items():
        if others and variant not in by_variant:
            platform = recorded_by(variant, folder.read_files({variant: path})[variant])
            variant = nearest(by_variant, platform) or variant
        yield path, by_variant.get(variant)
