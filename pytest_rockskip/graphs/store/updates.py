"""Writing what `--snapshot-update` recorded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.change import Outcome
from pytest_rockskip.graphs.store.merge import after_update, read_by
from pytest_rockskip.graphs.store.names import Variant, series_text
from pytest_rockskip.graphs.store.nearest import Files, nearest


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
