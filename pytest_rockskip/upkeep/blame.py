"""Failures that are no platform's fault. A rule for one would hide a test on every later run."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from pytest_rockskip.skips.error_list import without_colours
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.upkeep.tightest import expectation_for

MANY_TESTS = 20

# A pasted line or a JUnit file's text may lack the type's module, and syrupy words its own comparisons.
_SNAPSHOT = re.compile(r"(?:[\w.]+\.)?SnapshotError\b|(?:AssertionError: )?assert .*\[- snapshot\]")
_FULL_DISK = re.compile(
    r"No space left on device|Disk quota exceeded|not enough space on the disk|database or disk is full", re.I
)
_SYNTAX = re.compile(r"(?:SyntaxError|IndentationError|TabError)\b")


def no_platforms_fault(error: str, test: str = "") -> str | None:
    """Why a `Type: message` gets no rule, with what to do about it. `test` is a test's id or a file."""
    if _SNAPSHOT.match(without_colours(error)):
        return "a snapshot is missing or has changed, or a budget is broken; review it with --snapshot-update"
    if _FULL_DISK.search(error):
        return "the disk was full; make room, and run it again"
    # Within a test, it is more likely that of code which a compiler generated.
    if _SYNTAX.match(error) and "::" not in test and PurePosixPath(test).suffix:
        return "it has a syntax error; mend the file"
    return None


def broken_machine(failures: Collection[Iterable[Raised]]) -> str | None:
    """Why a platform on which no test passed gets no rule, given each failing test's stored exceptions."""
    if len(failures) < MANY_TESTS:
        return None
    errors = [{expected.errors for expected in map(expectation_for, some) if expected} for some in failures]
    if not (shared := set.intersection(*errors)):
        return None
    error = min(entry for entries in shared for entry in entries)
    return f"no test passed, and all have the same error, so check the machine and its driver: {error}"
