"""What every list is read into: entries, with the reason and issue that its comments give."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.value import Overrides
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.condition import ALWAYS, Condition

_MAX_REASON_LENGTH = 1000

_COMMENTED_OUT = re.compile(
    r"""(["'])[\w ().\[\]-]+\1,?(?:\s*#.*)?"""
    r"""|(?:- )?["']?[\w./\\-]+\.py::\w[\w:]*(?:\[.*\])?(?:["'](?:[,:].*)?| (?:SKIP|XFAIL).*)?"""
)
_LINK = re.compile(r"""https?://[^\s<>"'`|]+""")


@dataclass(frozen=True, order=True)
class Remark:
    line: int
    kind: str  # Only the first few of a kind are shown.
    text: str
    details: tuple[str, ...] = ()


@dataclass(eq=False)
class SkipList:
    """Another tool's list, and what reading it has found so far."""

    path: Path
    text: str
    platform: Overrides  # Where the user says that it applies.
    remarks: list[Remark] = field(default_factory=list)
    unreadable: int = 0
    not_meant: int = 0

    def warn(self, line: int, kind: str, text: str, details: Sequence[str] = ()) -> None:
        self.remarks.append(Remark(line, kind, text, tuple(details)))

    def leave_out(self, line: int, kind: str, text: str, entries: int = 1) -> None:
        """Count and report entries that cannot be imported."""
        self.unreadable += entries
        self.warn(line, f"left out: {kind}", f"{text}; left out" if text[-1] != "?" else f"{text} Left out")

    def set_aside(self, line: int, kind: str, text: str, entries: int = 1) -> None:
        """Count and report tests that the list names, but not as failing."""
        self.not_meant += entries
        self.warn(line, f"left out: {kind}", f"{text}; left out")

    def error(self, line: int | None, cause: str) -> RockskipError:
        return RockskipError(cause, self.path, line)


@dataclass(frozen=True)
class LooseMatch:
    """The tests that the other tool hid for an entry: those with all the keywords that it accepts."""

    keywords: tuple[str, ...]
    accepts: Callable[[str], bool]


class Why(NamedTuple):
    reason: str
    issue: str | None


@dataclass(frozen=True, kw_only=True)
class ListEntry:
    source: SkipList
    line: int
    pattern: str | None = None  # None where no pattern can say what the list says.
    why: Why | None = None
    when: Condition = ALWAYS
    unread: tuple[str, ...] = ()  # Further conditions in the list's own words, such as `gpu` or `>=1.5`.
    action: str | None = None  # None where the list does not say.
    failure: str | None = None  # How the test failed, empty if that is unknown; None if it is only listed.
    loose: LooseMatch | None = None  # None where the other tool hid no more than the pattern says.
    continues: bool = False  # A further pattern for the entry before it.


def explained_by(comments: Sequence[str]) -> Why | None:
    """What comment lines say of the entry below them, without secrets; None if nothing."""
    lines: list[str] = []
    for comment in comments:
        line = comment.lstrip("#").strip()
        if _COMMENTED_OUT.fullmatch(line):
            lines.clear()  # What stood above was about that entry.
        elif any(map(str.isalnum, line)):
            lines.append(line)
    if not lines:
        return None
    text = " ".join(masked("\n".join(lines)).split())
    reason = text if len(text) <= _MAX_REASON_LENGTH else text[:_MAX_REASON_LENGTH] + "..."
    return Why(reason, issue_in(text))


def with_trailing(above: Why | None, comment: str) -> Why | None:
    """Add the words on the entry's own line, which the entries after it do not inherit."""
    own = explained_by([comment])
    if own is None or above is None:
        return own or above
    return Why(f"{above.reason} ({own.reason})", own.issue or above.issue)


def issue_in(text: str) -> str | None:
    """The first link to an issue, else the first link."""
    links = [masked(link.rstrip(".,;:!?)]*")) for link in _LINK.findall(text)]
    return min(links, key=lambda link: "/issues/" not in link, default=None)
