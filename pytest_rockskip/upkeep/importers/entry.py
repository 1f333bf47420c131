"""What every format is read into."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.skips.condition import ALWAYS, Clause, Condition


@dataclass(frozen=True, order=True)
class Remark:
    line: int
    text: str
    details: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Source:
    """A list's text, and the warnings about it so far."""

    path: Path
    text: str
    remarks: list[Remark] = field(default_factory=list)

    def warn(self, line: int, text: str, details: Sequence[str] = ()) -> None:
        self.remarks.append(Remark(line, text, tuple(details)))

    def error(self, line: int | None, cause: str) -> RockskipError:
        return RockskipError(cause, self.path, line)


@dataclass(frozen=True)
class Reach:
    """The tests that the other tool hid for an entry: those with all the keywords that it accepts."""

    keywords: tuple[str, ...]
    accepts: Callable[[str], bool]


@dataclass(frozen=True, kw_only=True)
class Entry:
    source: Source
    line: int
    pattern: str | None  # None where no pattern can say what the list says.
    reason: str
    issue: str | None = None
    when: Condition = ALWAYS
    action: str = "skip"
    error: str | None = None
    reach: Reach | None = None  # None where the other tool hid no more than the pattern says.


def all_of(values: dict[str, str]) -> Condition:
    return Condition((tuple(Clause(key, (value,)) for key, value in values.items()),))
