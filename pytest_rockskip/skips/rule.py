"""A rule: which tests, on which platforms, and what happens to them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.condition import ALWAYS, NEVER, Condition
from pytest_rockskip.skips.pattern import Pattern

# Where rules overlap, the earlier action wins.
ACTIONS = ("run", "skip", "flaky", "xfail")


@dataclass(frozen=True, kw_only=True)
class Rule:
    patterns: tuple[Pattern, ...]  # Empty for a marker.
    reason: str
    file: str  # As shown to the user.
    line: int  # Of `[[rule]]`, or of the marked test.
    when: Condition = ALWAYS
    unless: Condition = NEVER
    action: str = "skip"
    error: str | None = None
    issue: str | None = None
    expires: date | None = None
    audit: bool = True
    bundled: bool = False

    def __hash__(self) -> int:
        # Rules serve as keys once a test, and may have thousands of patterns.
        return hash((self.file, self.line))

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def reported_reason(self) -> str:
        """One line that ends with the rule's place."""
        link = f" ({self.issue})" if self.issue else ""
        return " ".join(f"{self.reason}{link}".split()) + f" - {self.place}"

    def applies_on(self, platform: Platform) -> bool:
        return self.when.holds(platform) and not self.unless.holds(platform)

    def is_expired(self, today: date | None = None) -> bool:
        """Whether the day of `expires` has passed."""
        return self.expires is not None and self.expires < (today or date.today())
