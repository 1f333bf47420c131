"""The snapshot file format, as docs/snapshot-format.md describes it."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.files import read_text_file
from pytest_rockskip.graphs.snapshot import DETAILS, STAGES, Origin, Saved, Section, Snapshot

FORMAT_VERSION = 1
MAX_MEGABYTES = 256

_STAGE = "|".join(STAGES)
_FIRST = re.compile(r"# rockskip graph snapshot, format (\d{1,9})")
_ORIGIN = re.compile(
    r"# recorded on os=(\w+),backend=([a-z]+)(?:,gpu=(\w+))?,torch=(\d{1,9}(?:\.\d{1,9})+)", re.ASCII
)
_SECTION = re.compile(rf"## graph (\d{{1,9}}): ({_STAGE})")
_MERGE_MARKER = re.compile(r"(?:<{7}|={7}|>{7}|\|{7})(?: |$)")
_LAST = "# end"


class NewerFormatError(RockskipError):
    """The file is sound, but a later release wrote it. It must not be overwritten."""


def render(snapshot: Snapshot) -> str:
    lines = [f"# rockskip graph snapshot, format {FORMAT_VERSION}"]
    if snapshot.origin:
        lines.append(f"# recorded on {snapshot.origin}")
    lines += render_head(snapshot)
    for section in snapshot.sections:
        lines += ["", f"## graph {section.graph}: {section.stage}", section.text]
    return "\n".join([*lines, "", _LAST, ""])


def render_head(snapshot: Snapshot) -> list[str]:
    lines = [
        f"detail: {snapshot.detail}",
        f"graphs: {snapshot.graphs}",
        f"breaks: {snapshot.breaks}",
        f"recompiles: {snapshot.recompiles}",
    ]
    if snapshot.detail == "structure":
        return lines
    lines += [f"order: {', '.join(snapshot.order)}", f"stages: {', '.join(snapshot.stages)}"]
    if snapshot.saved:
        lines.append(f"saved for backward: {snapshot.saved.tensors} tensors, {snapshot.saved.bytes} bytes")
    for stage in STAGES:
        if stage in snapshot.ops:
            lines.append(f"ops in {stage}:")
            lines += [f"    {op}: {count}" for op, count in sorted(snapshot.ops[stage].items())]
    return lines


def read(path: Path) -> Snapshot:
    return parse(read_text_file(path, max_megabytes=MAX_MEGABYTES).text, path)


def parse(text: str, file: str | Path) -> Snapshot:
    """Read a snapshot. Blank lines, trailing spaces, CRLF and a BOM make no difference."""
    numbered = enumerate(text.removeprefix("\ufeff").split("\n"), 1)
    lines = [(number, line.rstrip()) for number, line in numbered if line.strip()]
    _check_frame(lines, file)
    reader = _Reader(lines[1:], file)

    recorded = reader.optional(_ORIGIN)
    origin = (
        Origin(os=recorded[1], kind=recorded[2], gpu=recorded[3], torch=recorded[4]) if recorded else None
    )
    detail = reader.field("detail", "|".join(DETAILS))
    graphs, breaks, recompiles = (
        int(reader.field(name, r"\d{1,9}")) for name in ("graphs", "breaks", "recompiles")
    )
    if detail == "structure":
        reader.finish()
        return Snapshot(detail, graphs, breaks, recompiles, origin=origin)

    order = tuple(reader.field("order", r"[a-z, ]+").split(", "))
    stages = tuple(reader.field("stages", r"[a-z, ]+").split(", "))
    kept = reader.optional(re.compile(r"saved for backward: (\d{1,9}) tensors, (.+) bytes"))
    ops: dict[str, dict[str, int]] = {}
    count_line = re.compile(r"    (\S+): (\d{1,9})")
    while title := reader.optional(re.compile(rf"ops in ({_STAGE}):")):
        counts = ops[title[1]] = {}
        while count := reader.optional(count_line):
            counts[count[1]] = int(count[2])
    sections = []
    while title := reader.optional(_SECTION):
        sections.append(Section(int(title[1]), title[2], reader.section_text()))
    reader.finish()
    saved = Saved(int(kept[1]), kept[2]) if kept else None
    return Snapshot(detail, graphs, breaks, recompiles, stages, order, saved, ops, tuple(sections), origin)


def _check_frame(lines: list[tuple[int, str]], file: str | Path) -> None:
    if not lines:
        raise RockskipError("the snapshot is truncated: the file is empty", file)
    first = _FIRST.fullmatch(lines[0][1])
    if first and int(first[1]) > FORMAT_VERSION:
        cause = (
            f"the snapshot has the newer format {first[1]}, and this release reads format "
            f"{FORMAT_VERSION}; upgrade pytest-rockskip"
        )
        raise NewerFormatError(cause, file, lines[0][0])
    for number, line in lines:
        if _MERGE_MARKER.match(line):
            raise RockskipError("the snapshot has merge conflict markers", file, number)
    cut_in_first_line = len(lines) == 1 and "# rockskip graph snapshot, format".startswith(lines[0][1])
    if not cut_in_first_line and (not first or int(first[1]) < 1):
        cause = "not a graph snapshot: it should start with '# rockskip graph snapshot, format 1'"
        raise RockskipError(cause, file, lines[0][0])
    if lines[-1][1] != _LAST:
        raise RockskipError(f"the snapshot is truncated: it should end with '{_LAST}'", file, lines[-1][0])


class _Reader:
    """Walks over lines whose last is known to be the end line."""

    def __init__(self, lines: list[tuple[int, str]], file: str | Path) -> None:
        self._lines, self._file, self._at = lines, file, 0

    def optional(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.fullmatch(self._lines[self._at][1])
        if match:
            self._at += 1
        return match

    def field(self, name: str, value: str) -> str:
        match = self.optional(re.compile(f"{name}: ({value})"))
        if not match:
            raise self._damaged(f"'{name}: ...'")
        return match[1]

    def section_text(self) -> str:
        start = self._at
        while not self._lines[self._at][1].startswith("#"):
            self._at += 1
        return "\n".join(line for _, line in self._lines[start : self._at])

    def finish(self) -> None:
        if self._at != len(self._lines) - 1:
            raise self._damaged("a '## graph' title or the end of the file")

    def _damaged(self, expected: str) -> RockskipError:
        number, line = self._lines[self._at]
        return RockskipError(
            f"the snapshot is damaged: expected {expected}, found {line[:60]!r}", self._file, number
        )
