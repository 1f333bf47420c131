"""The snapshot formats, one folder each, as docs/snapshot-format.md describes them."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pytest_rockskip.files import read_text
from pytest_rockskip.graphs.formats import v1, v2
from pytest_rockskip.graphs.formats.format import (
    MAX_MEGABYTES,
    Format,
    NewerFormatError,
    Reader,
    TorchSettings,
    declared_version,
    framed,
)
from pytest_rockskip.graphs.snapshot import DETAILS, NEWEST_FORMAT, Snapshot
from pytest_rockskip.messages import RockskipError

__all__ = [
    "BY_VERSION",
    "NEWEST",
    "Format",
    "NewerFormatError",
    "TorchSettings",
    "head",
    "in_common",
    "parse",
    "read",
    "version_of",
    "write",
]

BY_VERSION = {format.version: format for format in (v1.FORMAT, v2.FORMAT)}
NEWEST = BY_VERSION[NEWEST_FORMAT]


def read(path: Path) -> Snapshot:
    return parse(read_text(path, max_megabytes=MAX_MEGABYTES), path)


def version_of(path: Path) -> int | None:
    """The format that a file says it has, even if it is damaged or newer. None if it does not say."""
    try:
        return declared_version(read_text(path, max_megabytes=MAX_MEGABYTES)) or None
    except RockskipError:
        return None


def parse(text: str, file: str | Path) -> Snapshot:
    reader = Reader(text, file)
    snapshot = BY_VERSION[reader.version].read(reader)
    reader.finish()
    return replace(snapshot, format=reader.version, origin=reader.origin)


def write(snapshot: Snapshot) -> str:
    """The text of its file, in its own format."""
    return framed(snapshot, BY_VERSION[snapshot.format].write(snapshot))


def head(snapshot: Snapshot) -> list[str]:
    """The lines of all that is compared beside the sections."""
    return BY_VERSION[snapshot.format].head(snapshot)


def in_common(old: Snapshot, new: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Both, cut down to the format, the detail and the stages that the two share."""
    return _cut_down(old, new), _cut_down(new, old)


def _cut_down(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    format = BY_VERSION[min(snapshot.format, other.format)]
    detail = max(snapshot.detail, other.detail, key=DETAILS.index)
    detail = detail if detail in format.details else "structure"
    cut = replace(snapshot, format=format.version, detail=detail, facts=v2.facts_held(snapshot.facts, detail))
    if format is v1.FORMAT:
        cut = replace(cut, fallbacks=0, facts=())
    if not snapshot.detail == other.detail == "budget":
        cut = replace(cut, modules=None)
    if detail not in ("full", "summary"):
        return replace(cut, stages=(), order=(), saved=None, ops={}, sections=())
    dropped = set(snapshot.stages) - set(other.stages)
    return replace(
        cut,
        stages=tuple(stage for stage in snapshot.stages if stage not in dropped),
        saved=None if dropped and other.saved is None else snapshot.saved,
        ops={stage: counts for stage, counts in snapshot.ops.items() if stage not in dropped},
        sections=tuple(part for part in snapshot.sections if detail == "full" and part.stage not in dropped),
    )
