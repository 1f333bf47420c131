"""What checks found: one check's result, and the received folder that brings a CI job's results home.

That folder holds what the missing or failed snapshots would be, in the snapshot folder's layout. Its names
always carry the GPU, so that jobs' folders can be unpacked over each other. The list of passed checks tells
`accept` what must not change, and marks the top of the folder.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from pytest_rockskip.files import read_text, write_atomically
from pytest_rockskip.graphs.program import CompileEvent
from pytest_rockskip.graphs.snapshot import Event, Fact, Origin, Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.file_names import SUFFIX, Check, Variant, parse_path
from pytest_rockskip.messages import RockskipError

Status = Literal[
    "passed",
    "failed",
    "warned",  # It differs from another torch series' file, which the run excuses.
    "updated",
    "upgraded",  # It matches its file, which is rewritten or received in the newest form.
    "improved",  # It stays below its budget.
    "unrecorded",  # A captured test has no budget yet, and nothing that a budget would count.
]
Cause = Literal["missing", "damaged", "differs", "parity", "error"]

_LIST_NAME = re.compile(r"rockskip-passed-[0-9a-f]+\.txt")
_LIST_TITLE = "# rockskip passed checks, format 1"
_LIST_MEGABYTES = 64


@dataclass(frozen=True)
class CheckResult:
    nodeid: str
    name: str | None
    check: Check | None  # This and the origin are None if it never came to a comparison.
    origin: Origin | None
    status: Status
    cause: Cause | None = None
    file: str = ""  # From the root directory: the file written, else the one read, else the missing one.
    old: Snapshot | None = None  # None if it passed, if there was no file, or if that could not be read.
    new: Snapshot | None = None  # Spelled as `old` is. None if it passed, or never came to a comparison.
    to_write: Snapshot | None = None  # `new` in the newest form, if this run records or receives it.
    breaks: tuple[Event, ...] = ()
    recompiles: tuple[Event, ...] = ()
    message: str = ""  # The damage, the parity mismatch or the error.
    target: str = ""  # The test as an argument of pytest.
    command: str = ""  # Accepts `new`.
    older_parts: tuple[str, ...] = ()  # What the file that it read lacks, or holds in an older version.
    former: Check | None = None  # Under which it still has files whose names hold a secret.
    whole_test: tuple[CompileEvent, ...] | None = None  # Under `--rockskip-capture`, all that happened.
    costs: tuple[Fact, ...] = ()  # With the detail "cost", its figures.

    @property
    def platform(self) -> Variant:
        assert self.origin
        return Variant.of(self.origin)


@dataclass(frozen=True)
class Received:
    """What one job says of one check."""

    check: Check
    platform: Variant
    source: Path  # the received snapshot, or the list that says it passed
    passed: bool


def is_unsaved(result: CheckResult) -> bool:
    """Whether the result has a snapshot that the snapshot folder lacks."""
    return result.to_write is not None and result.status != "updated"


def keep_received(received: Path, result: CheckResult) -> None:
    """Write a difference. Remove an earlier attempt's or run's, once the check passes."""
    assert result.check
    path = received / result.check.path(result.platform)
    if result.to_write and is_unsaved(result):
        folder.write(path, result.to_write)
    else:
        folder.delete(path, received)


def write_passed(received: Path, results: Collection[CheckResult]) -> None:
    """Add to the lists of earlier runs into this folder, which may be other shards of one job."""
    earlier = [path for path in received.glob("*.txt") if _LIST_NAME.fullmatch(path.name)]
    passed = {result.check.path(result.platform) for path in earlier for result in _read_list(path)}
    passed |= {one.check.path(one.platform) for one in results if one.check and one.status == "passed"}
    passed -= {one.check.path(one.platform) for one in results if one.check and one.status != "passed"}
    passed -= {one.former.path(one.platform) for one in results if one.former}
    data = "\n".join([_LIST_TITLE, *sorted(map(str, passed)), ""]).encode()
    path = received / f"rockskip-passed-{hashlib.sha256(data).hexdigest()[:12]}.txt"
    write_atomically(path, data)
    for other in earlier:
        if other != path:
            folder.delete(other, received)


def read_received(download: Path) -> list[Received]:
    """Everything in a received folder, or in a folder that holds one for each job."""
    if not download.is_dir():
        raise RockskipError(
            "not a folder; unpack it first" if download.exists() else "no such folder", download
        )
    paths = [
        path for path in folder.walk(download) if path.suffix == SUFFIX or _LIST_NAME.fullmatch(path.name)
    ]
    for path in paths:
        if path.is_symlink() or not path.is_file():
            raise RockskipError("not a plain file, so no job wrote it", path)
    lists = [path for path in paths if path.suffix != SUFFIX]
    tops = {download, *(path.parent for path in lists)}

    results = [result for path in lists for result in _read_list(path)]
    for path in paths:
        if path.suffix == SUFFIX:
            top = next(parent for parent in path.parents if parent in tops)
            results.append(Received(*_parse(path.relative_to(top).as_posix(), path), path, passed=False))
    return results


def _read_list(path: Path) -> Iterable[Received]:
    title, *lines = read_text(path, max_megabytes=_LIST_MEGABYTES).split("\n")
    if title.strip() != _LIST_TITLE:
        cause = f"should start with '{_LIST_TITLE}'; it is damaged, or needs a newer pytest-rockskip"
        raise RockskipError(cause, path, 1)
    numbered = ((number, line.rstrip()) for number, line in enumerate(lines, 2))
    return [Received(*_parse(line, path, number), path, passed=True) for number, line in numbered if line]


def _parse(relative: str, file: Path, line: int | None = None) -> tuple[Check, Variant]:
    path = PurePosixPath(relative)
    parsed = parse_path(path)
    if parsed is None or path.is_absolute() or any(part == ".." or "\\" in part for part in path.parts):
        raise RockskipError(
            f"{relative!r} is not of the form <test file>/<test>.torch2.13-cpu.fx", file, line
        )
    return parsed


def is_received(folder: Path) -> bool:
    return any(_LIST_NAME.fullmatch(file.name) for file in folder.rglob("*.txt"))
