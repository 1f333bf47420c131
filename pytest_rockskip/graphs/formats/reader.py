"""The first and last lines of a snapshot's file, and a reader for the lines between."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_rockskip.graphs.snapshot import NEWEST_FORMAT, Origin
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.secrecy import masked

MAX_MEGABYTES = 256

NumberedLine = tuple[int, str]

_START = "# rockskip graph snapshot, format"
_FIRST = re.compile(rf"{_START} (\d{{1,9}})")
_ORIGIN = re.compile(
    r"# recorded on os=(\w+),backend=(\w+)(?:,gpu=([\w-]+))?,torch=(\d{1,9}(?:\.\d{1,9})+)", re.ASCII
)
_MERGE_MARKER = re.compile(r"(?:<{7}|={7}|>{7}|\|{7})(?: |$)")
_LAST = "# end"


class NewerFormatError(RockskipError):
    """A later release wrote the file, so it must not be overwritten."""


def framed(origin: Origin | None, body: list[str]) -> str:
    recorded = [f"# recorded on {origin}"] if origin else []
    return "\n".join([f"{_START} {NEWEST_FORMAT}", *recorded, *body, "", _LAST, ""])


class Reader:
    """Walks over a file's lines. Blank lines, trailing spaces, CRLF and a BOM make no difference."""

    def __init__(self, text: str, file: str | Path) -> None:
        numbered = enumerate(text.removeprefix("\ufeff").split("\n"), 1)
        self._lines = [(number, kept) for number, line in numbered if (kept := line.rstrip())]
        self._at = 1
        self.file = file
        self.format = 0
        self.origin: Origin | None = None

    def start(self) -> None:
        """Make sure that the file is a whole snapshot, and read its format and origin."""
        lines, file = self._lines, self.file
        if not lines:
            raise RockskipError("the snapshot is truncated: the file is empty", file)
        for number, first in self.anywhere(_FIRST):  # A merge marker may stand above it.
            if int(first[1]) > NEWEST_FORMAT:
                cause = (
                    f"the snapshot has the newer format {first[1]}, and this release reads formats up to "
                    f"{NEWEST_FORMAT}; upgrade pytest-rockskip"
                )
                raise NewerFormatError(cause, file, number)
        for number, line in lines:
            if _MERGE_MARKER.match(line):
                raise RockskipError("the snapshot has merge conflict markers", file, number)
        declared = _FIRST.fullmatch(lines[0][1])
        self.format = int(declared[1]) if declared else 0
        cut_in_first_line = len(lines) == 1 and _START.startswith(lines[0][1])
        if not self.format and not cut_in_first_line:
            raise RockskipError(f"not a graph snapshot: it should start with '{_START} N'", file, lines[0][0])
        if lines[-1][1] != _LAST:
            raise RockskipError(
                f"the snapshot is truncated: it should end with '{_LAST}'", file, lines[-1][0]
            )
        if found := self.optional(_ORIGIN):
            self.origin = Origin(os=found[1], kind=found[2], gpu=found[3], torch=found[4])

    @property
    def line(self) -> NumberedLine:
        """The next to be read."""
        return self._lines[self._at]

    def anywhere(self, pattern: re.Pattern[str]) -> list[tuple[int, re.Match[str]]]:
        """Every line that matches. The last may be cut short, so it counts only if it is the only one."""
        lines = self._lines[:-1] or self._lines
        return [(number, match) for number, line in lines if (match := pattern.fullmatch(line))]

    def rewrite(self, change: Callable[[list[NumberedLine], str | Path], list[NumberedLine]]) -> None:
        """Replace the lines that are still to be read. The last has to stay."""
        self._lines[self._at :] = change(self._lines[self._at :], self.file)

    def optional(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.fullmatch(self.line[1])
        if match:
            self._at += 1
        return match

    def required(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        match = self.optional(pattern)
        if not match:
            raise self.damaged(expected, self.line)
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
        while self.line[1].startswith(" "):
            self._at += 1
        return self._lines[start : self._at]

    def sections(self, stages: tuple[str, ...]) -> Iterator[tuple[int, str, list[str]]]:
        """Each section's graph, stage and lines."""
        pattern = re.compile(rf"## graph (\d{{1,9}}): ({'|'.join(stages)})")
        while title := self.optional(pattern):
            start = self._at
            while not self.line[1].startswith("#"):
                self._at += 1
            yield int(title[1]), title[2], [line for _, line in self._lines[start : self._at]]

    def finish(self) -> None:
        if self._at != len(self._lines) - 1:
            raise self.damaged("a '## graph' title or the end of the file", self.line)

    def damaged(self, expected: str, found: NumberedLine) -> RockskipError:
        cause = f"the snapshot is damaged: expected {expected}, found {masked(found[1])[:60]!r}"
        return RockskipError(cause, self.file, found[0])
