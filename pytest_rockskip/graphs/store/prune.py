"""Deleting the snapshots that no test owns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs import snapshot_file
from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.names import Check, Variant
from pytest_rockskip.graphs.store.nearest import recorded_by
from pytest_rockskip.graphs.store.ownership import CollectedTest, Owners, Verdict
from pytest_rockskip.graphs.store.source import read_source
from pytest_rockskip.hooks.snapshots.settings import Settings

Paths = Mapping[Variant, Path]


@dataclass(frozen=True)
class Evidence:
    """What a complete green run has shown. Test files go by their snapshot folder."""

    whole: Mapping[str, bool]  # each file that was collected, and whether nothing in it was left out
    tests: Mapping[str, Collection[CollectedTest]]
    used: Collection[Check]
    platforms: Collection[Origin]


def unused_files(
    settings: Settings, checks: Mapping[Check, Paths], evidence: Evidence
) -> Iterator[tuple[Path, str | None]]:
    """Each file that seems unowned, with the reason to keep it if there is one."""
    used = defaultdict(list)
    for check in evidence.used:
        used[check.folder].append(check.stem)
    by_folder: dict[str, dict[str, Paths]] = defaultdict(dict)
    for check, paths in checks.items():
        if check not in evidence.used:
            by_folder[check.folder][check.stem] = paths

    for name, stems in by_folder.items():
        test_file = folder.source_of(settings.root, name)
        source = read_source(test_file) if evidence.whole.get(name) else None
        owners = source and Owners(source, evidence.tests.get(name, ()), used[name])
        for stem, paths in stems.items():
            if owners:
                here = {file: _recorded_on(evidence.platforms, file, path) for file, path in paths.items()}
                verdict = owners.judge(stem, here)
            elif test_file.exists() or test_file.is_symlink():
                verdict = Verdict((), f"{folder.shown(test_file, settings.root)} was not collected whole")
            elif not folder.is_inside(settings.folder, settings.root):
                verdict = Verdict((), "it lies outside the root directory, so it may be another project's")
            else:
                verdict = Verdict(paths)
            for file, path in paths.items():
                if file in verdict.unowned:
                    yield path, _foreign(path)
                elif verdict.doubt:
                    yield path, verdict.doubt


def _recorded_on(platforms: Collection[Origin], file: Variant, path: Path) -> bool:
    snapshot = folder.read_files({file: path})[file]
    if snapshot is None or snapshot.origin is None:
        return False
    recorder = snapshot.origin.os, recorded_by(file, snapshot)
    return any(recorder == (platform.os, Variant.of(platform)) for platform in platforms)


def _foreign(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return "it is not a plain file"
    try:
        snapshot_file.read(path)
    except RockskipError as error:
        return error.cause
    return None
