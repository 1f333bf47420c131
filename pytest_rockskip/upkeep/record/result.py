"""What one run says of one test, whichever kind of file it came from."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple


class Outcome(enum.Enum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    FAILED_IN_TEARDOWN = "failed in teardown"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    NOT_COLLECTED = "not collected"


class JUnitName(NamedTuple):
    """A test as JUnit names it, with dots for both slashes and `::`."""

    dotted: str
    name: str  # Empty where a file or a class itself failed.
    from_pytorch: bool = False  # PyTorch's runner drops a leading `test.`.


@dataclass(frozen=True, slots=True)
class Result:
    """`platform` is in the header's form, or None where the file names none."""

    test: str | JUnitName
    platform: str | None
    outcome: Outcome
    errors: tuple[str, ...] = ()
    junit_name: JUnitName | None = None  # Where `test` is the real id.


def dotted_form(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")
