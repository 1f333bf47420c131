"""The files in a snapshot folder."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pytest_rockskip.files import write_atomically
from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store.file_names import (
    Check,
    Variant,
    hidden_stem_of,
    holds_a_secret,
    parse_file_name,
    parse_path,
    short_stem_of,
    stem_of,
)
from pytest_rockskip.messages import RockskipError, counted

# Windows allows 259 characters, of which a CI runner's checkout takes up to about 60.
_LONGEST_PATH = 200


def source_of(root: Path, folder: str) -> Path:
    """The test file that a check's folder belongs to, whether or not it exists."""
    return root / folder if (root / folder).is_file() else root / f"{folder}.py"


@dataclass(frozen=True)
class Located:
    """A check and its files."""

    check: Check
    paths: Mapping[Variant, Path]
    former: Check | None = None  # If some of the files still have a secret in their names.


class SnapshotFolder:
    """Finds checks' files. Each test file's folder is listed once, however many files it holds."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._names: dict[str, list[str]] = {}

    def locate(self, folder: str, test: Sequence[str], name: str | None) -> Located:
        """A check keeps a stem that is too long for Windows while it has files of that name."""
        for stem in dict.fromkeys([stem_of(test, name), short_stem_of(folder, test, name)]):
            check = Check(folder, stem)
            if paths := self.paths_of(check):
                break
        if name is None and "[" not in test[-1]:
            return Located(check, paths)
        hidden = Check(folder, hidden_stem_of(folder, test, name))
        if (found := self.paths_of(hidden)) or holds_a_secret(test[-1], name):
            return Located(hidden, paths | found, check if paths else None)
        return Located(check, paths)

    def paths_of(self, check: Check) -> dict[Variant, Path]:
        """Case is ignored everywhere, as Windows and macOS ignore it."""
        names, stem = self._names_in(check.folder), check.stem.lower()
        start = f"{stem}.torch"
        later = (names[at] for at in range(bisect.bisect_left(names, start, key=str.lower), len(names)))
        alike = sorted(itertools.takewhile(lambda name: name.lower().startswith(start), later))
        parsed = ((parse_file_name(name), self.path / check.folder / name) for name in alike)
        return {found[1]: path for found, path in parsed if found and found[0].lower() == stem}

    def write(self, check: Check, path: Path, snapshot: Snapshot) -> None:
        names = self._names_in(check.folder)
        is_new = path not in self.paths_of(check).values()
        write(path, snapshot)
        if is_new:
            bisect.insort(names, path.name, key=str.lower)

    def rename(self, former: Check, check: Check) -> None:
        """Files that the check already has under its new stem take precedence."""
        names, taken = self._names_in(check.folder), self.paths_of(check)
        for variant, path in self.paths_of(former).items():
            target = self.path / check.path(variant)
            if variant in taken:
                refuse_newer_format(path)
                delete(path, self.path)
            else:
                try:
                    path.rename(target)
                except OSError as error:
                    raise RockskipError(f"cannot rename it: {error.strerror}", path) from None
                bisect.insort(names, target.name, key=str.lower)
            names.remove(path.name)

    def _names_in(self, folder: str) -> list[str]:
        if folder not in self._names:
            try:
                self._names[folder] = sorted(os.listdir(self.path / folder), key=str.lower)
            except (FileNotFoundError, NotADirectoryError):
                self._names[folder] = []
            except OSError as error:
                raise _unreadable(error) from None
        return self._names[folder]


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in order, less hidden ones and those in linked folders."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise _unreadable(error)

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def all_paths(folder: Path) -> dict[Check, dict[Variant, Path]]:
    checks: dict[Check, dict[Variant, Path]] = {}
    for path in walk(folder):
        if parsed := parse_path(PurePosixPath(path.relative_to(folder).as_posix())):
            checks.setdefault(parsed[0], {})[parsed[1]] = path
    return checks


def read_files(paths: Mapping[Variant, Path]) -> dict[Variant, Snapshot | None]:
    files: dict[Variant, Snapshot | None] = dict.fromkeys(paths)
    for variant, path in paths.items():
        with contextlib.suppress(RockskipError):
            files[variant] = formats.read(path)
    return files


def refuse_newer_format(path: Path) -> None:
    try:
        formats.read(path)
    except formats.NewerFormatError:
        raise
    except RockskipError:
        pass  # A missing or damaged file may be replaced.


def write(path: Path, snapshot: Snapshot) -> None:
    refuse_newer_format(path)
    write_atomically(path, formats.write(snapshot).encode())


def delete(path: Path, folder: Path) -> None:
    """Delete a file, and the folders below `folder` that this leaves empty."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise RockskipError(f"cannot delete it: {error.strerror}", path) from None
    with contextlib.suppress(OSError):
        for parent in path.relative_to(folder).parents[:-1]:
            (folder / parent).rmdir()


def shown(path: Path, base: Path) -> str:
    """A path as messages give it."""
    try:
        return Path(os.path.relpath(path, base)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def is_too_long(path: Path, root: Path) -> bool:
    return len(shown(path, root)) > _LONGEST_PATH


def explain_too_long(paths: Collection[Path], base: Path) -> str:
    return (
        f"{counted(len(paths), 'snapshot path')} may exceed Windows' limit of 260 characters, such as "
        f"{shown(min(paths), base)}. Shorten the test file's path or rockskip_snapshot_dir, or enable long "
        "paths in Windows and run `git config --global core.longpaths true` before the checkout"
    )


def is_inside(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _unreadable(error: OSError) -> RockskipError:
    return RockskipError(f"cannot read it: {error.strerror}", error.filename)
