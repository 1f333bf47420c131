"""What a report holds, whichever form it takes.

Its text is whole and unescaped: `write_report` masks it, and only then do the renderers cut and quote it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pytest_rockskip.report.changes import ChangeGroup, Command
from pytest_rockskip.secrecy import MASK

MAX_LISTED = 5_000
_TEXT_LENGTH = 8_000

Tone = Literal["plain", "good", "doubtful", "bad"]

_WEB_ADDRESS = re.compile(r"https?://[^\s/\\]\S*", re.IGNORECASE)
# Control codes other than tab and newline, marks that reorder text, and halves of characters.
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Card:
    """One line of a listing: a failing test, a notice, a rule, or a pattern with an audit's verdict."""

    labels: tuple[tuple[str, Tone], ...]
    subject: str  # in an open card, lines after the first are shown with the text
    remark: str = ""
    place: str = ""
    issue: str | None = None
    facts: Mapping[str, str] = field(default_factory=dict)  # by label; shown when the card is opened
    idle: bool = False  # it did nothing in this run, and the job summary leaves it out
    text: str = ""  # as the terminal has it
    is_open: bool = False  # its text is shown unasked, if it is among the first
    urgent: bool = False  # it comes before any changed graph

    @property
    def title(self) -> str:
        return self.subject.partition("\n")[0] if self.is_open else self.subject

    @property
    def body(self) -> str:
        """The text, or of a long one its two ends."""
        text = "\n".join(filter(None, (self.subject[len(self.title) + 1 :], self.text)))
        half = _TEXT_LENGTH // 2
        return text if len(text) <= _TEXT_LENGTH else f"{text[:half]}\n[...]\n{text[-half:]}"

    @property
    def link(self) -> str | None:
        """The issue, if it is safe to link to and no part of it was masked."""
        issue = self.issue or ""
        return issue if _WEB_ADDRESS.fullmatch(issue) and issue.isprintable() and MASK not in issue else None


@dataclass(frozen=True)
class Listing:
    """Cards under one heading, such as a platform."""

    title: str
    total: str
    cards: tuple[Card, ...]
    commands: tuple[Command, ...] = ()
    reason: str = ""  # if its cards fail the run, what the banner says of them


@dataclass(frozen=True)
class Banner:
    """How it ended, and why: the first thing that a reader sees."""

    text: str
    tone: Tone
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Review:
    source: str
    banner: Banner
    groups: Sequence[ChangeGroup] = ()
    run: Sequence[Listing] = ()  # the failing tests and the notices
    skips: Sequence[Listing] = ()
    audit: Sequence[Listing] = ()
    accept_all: Command | None = None

    @property
    def listings(self) -> dict[str, Sequence[Listing]]:
        views = {"Run": self.run, "Audit": self.audit, "Skips": self.skips}
        return {name: found for name, found in views.items() if found}

    @property
    def opens_on_run(self) -> bool:
        if self.run and self.banner.tone != "good" and not self.groups:
            return True
        return any(card.urgent for listing in self.run for card in listing.cards)

    @property
    def without_changes(self) -> str:
        """What to say where there are no groups. After a failure, some snapshots may not have been read."""
        if self.banner.tone == "good":
            return "No graph snapshot changed."
        return "No difference was found in the snapshots that were compared. There may be others."


def showable(text: str) -> str:
    """Spell out what a browser would drop, or obey."""
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)
