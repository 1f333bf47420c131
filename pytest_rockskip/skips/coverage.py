"""What each rule covered in a run."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.pattern import Pattern
from pytest_rockskip.skips.rule import Rule


@dataclass(frozen=True)
class RuleCoverage:
    rule: Rule
    applies: bool
    tests: tuple[str, ...]  # The ids of selected tests.
    dead: tuple[Pattern, ...]  # They apply here, and match nothing in the files that they could match.
    expired: bool
    files: tuple[str, ...] = ()  # Those that were skipped whole.


@dataclass(frozen=True)
class Coverage:
    platform: Platform
    rules: tuple[RuleCoverage, ...]  # Every table's, in order, and then the markers'.
