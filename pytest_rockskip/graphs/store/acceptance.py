"""Planning what `rockskip accept` does to the snapshot folder. Nothing is written here."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs import snapshot_file
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.merge import after_accept, after_retiring, read_by
from pytest_rockskip.graphs.store.names import Check, Series, Variant
from pytest_rockskip.graphs.store.nearest import Files, recorded_by
from pytest_rockskip.graphs.store.received import Result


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
