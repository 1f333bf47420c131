"""Changing the snapshot folder: what a run records, and what `rockskip accept` plans."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.parts import age, are_budgets, is_worse
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.file_names import Check, Series, Variant, series_text
from pytest_rockskip.graphs.store.folder import SnapshotFolder
from pytest_rockskip.graphs.store.results import CheckResult, Received
from pytest_rockskip.graphs.store.variants import (
    Files,
    after_accept,
    after_retiring,
    after_update,
    nearest,
    read_by,
    recorded_by,
)
from pytest_rockskip.messages import RockskipError


@dataclass(frozen=True)
class Update:
    read: dict[Variant, Path]  # the file that each platform reads now
    written: dict[Path, str]  # each with a remark, such as who else reads it


def write_update(snapshots: SnapshotFolder, check: Check, results: Sequence[CheckResult]) -> Update:
    """Serve the platforms that updated or upgraded a check, and those that passed it."""
    for former in {result.former for result in results if result.former}:
        snapshots.rename(former, check)
    paths = snapshots.paths_of(check)
    before = folder.read_files(paths)
    wanted: dict[Variant, Snapshot] = {}
    upgraded: dict[Variant, Snapshot] = {}
    for result in sorted(results, key=lambda result: str(result.origin)):
        platform = result.platform
        snapshot = result.to_write or read_by(before, platform)
        if snapshot is None:
            continue
        snapshot = replace(snapshot, origin=result.origin)
        agreed = _agreed(wanted.get(platform, snapshot), snapshot)
        if agreed is None:
            cause = "workers that share this file found different graphs, so it was not recorded"
            raise RockskipError(cause, snapshots.path / check.path(platform))
        wanted[platform] = agreed
        # Of several readers, a file goes on standing for the one that recorded it.
        file = nearest(before, platform) if result.status == "upgraded" else None
        if file and (file not in upgraded or recorded_by(file, before[file]) == platform):
            upgraded[file] = snapshot

    after = after_update({**before, **upgraded}, wanted)
    written = {}
    for file, snapshot in after.items():
        path = paths.setdefault(file, snapshots.path / check.path(file))
        if snapshot and file in upgraded:
            snapshots.write(check, path, snapshot)
            written[path] = "unchanged, in the newest form"
        elif snapshot and snapshot != before.get(file):
            snapshots.write(check, path, snapshot)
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
    between: tuple[Received, Received]


@dataclass
class Plan:
    writes: dict[Path, Snapshot] = field(default_factory=dict)
    deletions: list[Path] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    downgrades: list[Received] = field(default_factory=list)  # changes that hold less than their file


def plan_acceptance(snapshots: Path, received: Iterable[Received], retired: Collection[Series]) -> Plan:
    by_check = defaultdict(list)
    for one in received:
        if one.platform.series not in retired:
            by_check[one.check].append(one)
    sent = {check for check, found in by_check.items() if not all(one.passed for one in found)}
    stored = folder.all_paths(snapshots) if retired else {}
    aged = {check for check, paths in stored.items() if any(file.series in retired for file in paths)}

    plan, listed = Plan(), SnapshotFolder(snapshots)
    for check in sorted(sent | aged):
        paths = listed.paths_of(check)
        before = _read(paths, retired)
        heard = _heard(before, by_check[check], plan.downgrades)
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
                files[file] = formats.read(path)
    return files


def _heard(
    files: Files, received: Iterable[Received], downgrades: list[Received]
) -> dict[Variant, Snapshot] | Conflict:
    heard: dict[Variant, Snapshot] = {}
    first: dict[Variant, Received] = {}
    for one in sorted(received, key=lambda one: (one.passed, one.source)):
        snapshot = read_by(files, one.platform) if one.passed else formats.read(one.source)
        if snapshot is None:
            continue
        platform = one.platform if one.passed else recorded_by(one.platform, snapshot)
        stored = read_by(files, platform)
        if stored and _recency(stored) > _recency(snapshot):  # The job ran before the file was upgraded.
            if formats.same(stored, snapshot):
                snapshot = stored
            elif age(stored) < age(snapshot):
                downgrades.append(one)
        first.setdefault(platform, one)
        agreed = _agreed(heard.get(platform, snapshot), snapshot)
        if agreed is None:
            return Conflict(one.check, platform, (first[platform], one))
        heard[platform] = agreed
    return heard


def _recency(snapshot: Snapshot) -> tuple[int, int]:
    return -age(snapshot), snapshot.format


def _agreed(one: Snapshot, other: Snapshot) -> Snapshot | None:
    """The one that can stand for both: the looser budget, or of the same graphs the one that holds more."""
    if _recency(other) > _recency(one):
        one, other = other, one
    if are_budgets(one, other):
        pairs = ((one, other), (other, one))
        return next((loose for loose, tight in pairs if not is_worse(loose, tight)), None)
    return one if formats.same(other, one) else None
