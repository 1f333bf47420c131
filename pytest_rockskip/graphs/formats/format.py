"""What a format provides, and what the files of all share: the first lines, the last, and their reader."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import NEWEST_FORMAT, Graph, Origin, Snapshot
from pytest_rockskip.messages import RockskipError

MAX_MEGABYTES = 256

NumberedLine = tuple[int, str]
# By torch's config module, such as "torch._inductor.config", and then by name.
TorchSettings = dict[str, dict[str, object]]

_START = "# rockskip graph snapshot, format"
_FIRST = re.compile(rf"{_START} (\d{{1,9}})")
_ORIGIN = re.compile(
    r"# recorded on os=(\w+),backend=(\w+)(?:,gpu=([\w-]+))?,torch=(\d{1,9}(?:\.\d{1,9})+)", re.ASCII
)
_MERGE_MARKER = re.compile(r"(?:<{7}|={7}|>{7}|\|{7})(?: |$)")
_LAST = "# end"


class Render(Protocol):
    def __call__(
        self, program: Program, stages: Sequence[str], detail: str, root: Path | None = None
    ) -> tuple[Snapshot, list[Graph]]:
        """Notes name their files from `root`, the project's folder."""


@dataclass(frozen=True)
class Format:
    version: int
    stages: tuple[str, ...]
    details: tuple[str, ...]
    # What shapes a capture of these stages with this backend. A `capture` block has None for a backend.
    settings: Callable[[Sequence[str], object], TorchSettings]
    render: Render
    head: Callable[[Snapshot], list[str]]  # what is compared beside the sections, never folded
    write: Callable[[Snapshot], list[str]]  # the lines between the origin and the end
    read: Callable[[Reader], Snapshot]
    cannot_see: str = ""  # of what the newest format sees

    def holds(self, stages: Iterable[str], detail: str) -> bool:
        return detail in self.details and set(stages) <= set(self.stages)


class NewerFormatError(RockskipError):
    """The file is sound, but a later release wrote it. It must not be overwritten."""


def framed(snapshot: Snapshot, body: list[str]) -> str:
    origin = [f"# recorded on {snapshot.origin}"] if snapshot.origin else []
    return "\n".join([f"{_START} {snapshot.format}", *origin, *body, "", _LAST, ""])


def declared_version(text: str) -> int | None:
    """What the first line says, however damaged the rest is."""
    first = _FIRST.fullmatch(text.removeprefix("\ufeff").lstrip().partition("\n")[0].rstrip())
    return int(first[1]) if first else None


class Reader:
    """Walks over a file's lines. Blank lines, trailing spaces, CRLF and a BOM make no difference."""

    def __init__(self, text: str, file: str | Path) -> None:
        numbered = enumerate(text.removeprefix("\ufeff").split("\n"), 1)
        self._lines = [(number, kept) for number, line in numbered if (kept := line.rstrip())]
        self._at = 1
        self._file = file
        self.version = self._checked_version()
        found = self.optional(_ORIGIN)
        self.origin = Origin(os=found[1], kind=found[2], gpu=found[3], torch=found[4]) if found else None

    def _checked_version(self) -> int:
        lines, file = self._lines, self._file
        if not lines:
            raise RockskipError("the snapshot is truncated: the file is empty", file)
        first = _FIRST.fullmatch(lines[0][1])
        version = int(first[1]) if first else 0
        if version > NEWEST_FORMAT:
            cause = (
                f"the snapshot has the newer format {version}, and this release reads formats up to "
                f"{NEWEST_FORMAT}; upgrade pytest-rockskip"
            )
            raise NewerFormatError(cause, file, lines[0][0])
        for number, line in lines:
            if _MERGE_MARKER.match(line):
                raise RockskipError("the snapshot has merge conflict markers", file, number)
        cut_in_first_line = len(lines) == 1 and _START.startswith(lines[0][1])
        if not version and not cut_in_first_line:
            raise RockskipError(f"not a graph snapshot: it should start with '{_START} N'", file, lines[0][0])
        if lines[-1][1] != _LAST:
            raise RockskipError(
                f"the snapshot is truncated: it should end with '{_LAST}'", file, lines[-1][0]
            )
        return version

    def rewrite(self, change: Callable[[list[NumberedLine], str | Path], list[NumberedLine]]) -> None:
        """Replace the lines that are still to be read. The last has to stay."""
        self._lines[self._at :] = change(self._lines[self._at :], self._file)

    def optional(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.fullmatch(self._lines[self._at][1])
        if match:
            self._at += 1
        return match

    def required(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        match = self.optional(pattern)
        if not match:
            raise self.damaged(expected, self._lines[self._at])
        return match

    def field(self, name: str, value: str) -> str:
        return self.required(re.compile(f"{name}:(?: |$)({value})"), f"'{name}: ...'")[1]

    def count(self, name: str) -> int:
        return int(self.field(name, r"\d{1,9}"))

    def words(self, name: str) -> tuple[str, ...]:
        listed = self.field(name, "[a-z_, ]*")
        return tuple(listed.split(", ")) if listed else ()

    def indented(self) -> list[NumberedLine]:
        start = self._at
        while self._lines[self._at][1].startswith(" "):
            self._at += 1
        return self._lines[start : self._at]

    def sections(self, stages: tuple[str, ...]) -> Iterator[tuple[int, str, list[NumberedLine]]]:
        """Each section's graph, stage and lines."""
        pattern = re.compile(rf"## graph (\d{{1,9}}): ({'|'.join(stages)})")
        while title := self.optional(pattern):
            start = self._at
            while not self._lines[self._at][1].startswith("#"):
                self._at += 1
            yield int(title[1]), title[2], self._lines[start : self._at]

    def finish(self) -> None:
        if self._at != len(self._lines) - 1:
            raise self.damaged("a '## graph' title or the end of the file", self._lines[self._at])

    def damaged(self, expected: str, found: NumberedLine) -> RockskipError:
        cause = f"the snapshot is damaged: expected {expected}, found {found[1][:60]!r}"
        return RockskipError(cause, self._file, found[0])
