"""Which files `rockskip diff` compares with which, and what differs between them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.depyf_folder import is_depyf_folder, pair_depyf_folders, read_depyf_folders
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.file_names import SUFFIX, Check, Variant, parse_file_name
from pytest_rockskip.graphs.store.results import is_received, read_received
from pytest_rockskip.graphs.store.variants import nearest, recorded_by
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.report.changes import SnapshotChange

_Pair = tuple[Path | None, Path | None]
_Snapshots = tuple[Snapshot | None, Snapshot | None]

# The files of one check. A download of several jobs' results can hold a variant more than once.
_Files = dict[Path, Variant]

# Stands in where a file's name does not say which platform it is for.
_UNNAMED = Variant((0, 0), "")


_ONLY_DYNAMO = (
    "comparing only Dynamo's graphs, as a dump lacks the later stages; unless its backend is eager, "
    "dump it again with TORCHINDUCTOR_FORCE_DISABLE_CACHES=1"
)


@dataclass
class Differences:
    comparisons: int = 0
    changes: list[SnapshotChange] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def differences(old: Path, new: Path) -> Differences:
    """Between two snapshot files, two folders of them, or two of depyf's dumps."""
    try:
        pairs, are_dumps = _pairs(old, new)
    except RockskipError as error:
        return Differences(errors=[str(error)])
    found = Differences(len(pairs))
    for old_path, new_path in pairs:
        try:
            before, after = (_read_dumps if are_dumps else _read_files)(old_path, new_path)
        except RockskipError as error:
            # One damaged file must not hide the changes in the others.
            found.errors.append(str(error))
            continue
        if are_dumps and before and after and before.stages == ("dynamo",):
            found.warnings = [_ONLY_DYNAMO]
        if not formats.same(before, after) if before and after else before or after:
            found.changes.append(_change(old_path, new_path, before, after))
    found.errors = list(dict.fromkeys(found.errors))
    return found


def _pairs(old: Path, new: Path) -> tuple[list[_Pair], bool]:
    """The pairs, and whether they are depyf's dumps."""
    # git hands a diff tool the null device for the missing side of an added or deleted file.
    before, after = (None if path.as_posix() in ("/dev/null", os.devnull) else path for path in (old, new))
    present = [path for path in (before, after) if path]
    for path in present:
        if not os.path.exists(path):
            raise RockskipError("no such file or folder", path)
    folders = [path for path in present if path.is_dir()]
    if not folders:
        return [(before, after)], False
    if len(folders) == 1:
        raise RockskipError("only this one is a folder; compare two files or two folders", folders[0])

    dumps = [path for path in folders if is_depyf_folder(path)]
    if len(dumps) == 2:
        return [(old, new)], True
    if dumps:
        other = new if dumps[0] == old else old
        raise RockskipError(
            f"holds no graphs dumped by depyf, so it cannot be compared with {dumps[0]}", other
        )
    pairs = _pair_files(old, new)
    if not pairs and not any(map(is_received, folders)):
        if pairs := pair_depyf_folders(old, new):
            return pairs, True
        raise RockskipError(f"neither {old} nor {new} holds graph snapshots (.fx) or graphs dumped by depyf")
    return pairs, False


def _read_files(old: Path | None, new: Path | None) -> _Snapshots:
    return formats.read(old) if old else None, formats.read(new) if new else None


def _read_dumps(old: Path | None, new: Path | None) -> _Snapshots:
    if not (old and new):
        alone = [read_depyf_folders(path, path)[0] if path else None for path in (old, new)]
        return alone[0], alone[1]
    return read_depyf_folders(old, new)


def _change(
    old_path: Path | None, new_path: Path | None, old: Snapshot | None, new: Snapshot | None
) -> SnapshotChange:
    names = [path.as_posix() for path in (old_path, new_path) if path]
    if len(names) == 2:
        return SnapshotChange(names[1], "changed", old, new, f"compared with {names[0]}")
    return SnapshotChange(names[0], "added" if new else "removed", old, new)


def _pair_files(old: Path, new: Path) -> list[_Pair]:
    """Each file with the one that its platform would read in the other folder, or with None.

    A `--rockskip-received` folder holds only what failed, so what it lacks has not been removed.
    """
    old_received, new_received = is_received(old), is_received(new)
    old_checks, new_checks = _checks(old, old_received), _checks(new, new_received)
    pairs: list[_Pair] = []
    for check in sorted(old_checks.keys() | new_checks.keys()):
        before, after = old_checks.get(check, {}), new_checks.get(check, {})
        found: list[_Pair] = []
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
