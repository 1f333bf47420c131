"""Changing the snapshot folder: what `--snapshot-update` writes, and what `rockskip accept` plans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs import snapshot_file
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.check_result import Outcome
from pytest_rockskip.graphs.store.names import Check, Series, Variant, series_text
from pytest_rockskip.graphs.store.received import Result
from pytest_rockskip.graphs.store.variants import (
    Files,
    after_accept,
    after_retiring,
    after_update,
    nearest,
    read_by,
    recorded_by,
)


@dataclass(frozen=True)
class Update:
    read: dict[Variant, Path]  # the file that each platform reads now
    written: dict[Path, str]  # each with a sentence on who else reads it


def write_update(snapshots: Path, outcomes: Sequence[Outcome]) -> Update:
    """Serve all the platforms that ran one check."""
    check = outcomes[0].check
    paths = folder.paths_of(snapshots, check)
    before = folder.read_files(paths)
    wanted: dict[Variant, Snapshot] = {}
    for outcome in sorted(outcomes, key=lambda outcome: str(outcome.origin)):
        snapshot = outcome.change.new if outcome.change else read_by(before, outcome.platform)
        if (
            snapshot
            and wanted.setdefault(outcome.platform, replace(snapshot, origin=outcome.origin)) != snapshot
        ):
            cause = "workers that share this file found different graphs, so it was not recorded"
            raise RockskipError(cause, snapshots / check.path(outcome.platform))

    after = after_update(before, wanted)
    written = {}
    for file, snapshot in after.items():
        path = paths.setdefault(file, snapshots / check.path(file))
        if snapshot and snapshot != before.get(file):
            folder.write(path, snapshot)
            written[path] = _other_readers(before, after, file)
    return Update({one: paths[read] for one in wanted if (read := nearest(after, one))}, written)


def _other_readers(before: Files, after: Files, file: Variant) -> str:
    siblings = [other.series for other in after if other.devices == file.devices]
    major, minor = file.series
    first = (major, minor + 1)
    end = min((series for series in siblings if series > file.series), default=None)
    if end is None:
        sentence = f"torch {series_text(first)} and later will read it too"
    elif end == first:
        sentence = f"no later series will read it, as torch {series_text(end)} has its own file"
    else:
        sentence = (
            f"torch {series_text(first)} and later will read it too, until {series_text(end)}'s own file"
        )
    if before and file not in before and file.series == min(siblings):
        sentence += "; earlier series now read it as well"
    return sentence


@dataclass(frozen=True)
class Conflict:
    """Jobs that no file name can tell apart want different graphs."""

    check: Check
    platform: Variant
    results: tuple[Result, Result]


@dataclass
class Plan:
    writes: dict[Path, Snapshot] = field(default_factory=dict)
    deletions: list[Path] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)


def plan_acceptance(snapshots: Path, results: Iterable[Result], retired: Collection[Series]) -> Plan:
    by_check = defaultdict(list)
    for result in results:
        if result.platform.series not in retired:
            by_check[result.check].append(result)
    sent = {check for check, found in by_check.items() if not all(result.passed for result in found)}
    stored = folder.all_paths(snapshots) if retired else {}
    aged = {check for check, paths in stored.items() if any(file.series in retired for file in paths)}

    plan = Plan()
    for check in sorted(sent | aged):
        paths = folder.paths_of(snapshots, check)
        before = _read(paths, retired)
        heard = _heard(before, by_check[check])
        if isinstance(heard, Conflict):
            plan.conflicts.append(heard)
            continue
        after = after_accept(before, heard) if check in sent else before
        for series in sorted(retired):
            after = after_retiring(after, series, heard)
        for file, snapshot in sorted(after.items()):
            if snapshot and snapshot != before.get(file):
                plan.writes[paths.get(file, snapshots / check.path(file))] = snapshot
        plan.deletions += [path for file, path in paths.items() if file not in after]

    for path in [*plan.writes, *plan.deletions]:
        if not folder.is_inside(path, snapshots):
            raise RockskipError("a link leads from here out of the snapshot folder", path)
    return plan


def _read(paths: Mapping[Variant, Path], retired: Collection[Series]) -> Files:
    """A damaged file may be replaced, but not handed on to the next series."""
    files = folder.read_files(paths)
    for file, path in paths.items():
        if files[file] is None:
            folder.refuse_newer_format(path)
            if file.series in retired:
                files[file] = snapshot_file.read(path)
    return files


def _heard(files: Files, results: Iterable[Result]) -> dict[Variant, Snapshot] | Conflict:
    heard: dict[Variant, Snapshot] = {}
    first: dict[Variant, Result] = {}
    for result in sorted(results, key=lambda result: (result.passed, result.source)):
        snapshot = read_by(files, result.platform) if result.passed else snapshot_file.read(result.source)
        if snapshot is None:
            continue
        platform = result.platform if result.passed else recorded_by(result.platform, snapshot)
        first.setdefault(platform, result)
        if heard.setdefault(platform, snapshot) != snapshot:
            return Conflict(result.check, platform, (first[platform], result))
    return heard
