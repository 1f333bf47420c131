"""What a report holds, whichever form it takes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_rockskip.report.groups import Group

Tone = Literal["plain", "good", "doubtful", "bad"]

_WEB_ADDRESS = re.compile(r"https?://[^\s/\\]\S*", re.IGNORECASE)
# Control codes other than tab and newline, marks that reorder text, and halves of characters.
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Item:
    """A rule with what it covered, or a pattern with an audit's verdict."""

    labels: tuple[tuple[str, Tone], ...]
    subject: str
    remark: str
    place: str
    issue: str | None
    facts: Mapping[str, str]  # by label; those with a text are shown when the item is opened
    idle: bool = False  # it did nothing in this run, and the job summary leaves it out

    @property
    def link(self) -> str | None:
        """The issue, if it is safe to link to."""
        issue = self.issue or ""
        return issue if _WEB_ADDRESS.fullmatch(issue) and issue.isprintable() else None


@dataclass(frozen=True)
class Listing:
    """The items of one platform."""

    platform: str
    total: str
    items: tuple[Item, ...]


@dataclass(frozen=True)
class Review:
    source: str
    groups: Sequence[Group]
    skips: Sequence[Listing] = ()
    audit: Sequence[Listing] = ()
    problems: Sequence[str] = ()  # why the report may not be the whole truth

    @property
    def listings(self) -> dict[str, Sequence[Listing]]:
        return {name: found for name, found in (("Audit", self.audit), ("Skips", self.skips)) if found}


def showable(text: str) -> str:
    """Spell out what a browser would drop, or obey."""
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)
