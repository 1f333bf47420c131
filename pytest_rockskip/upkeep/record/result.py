"""What one run says of one test, whichever kind of file it came from."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple

from pytest_rockskip.errors import RockskipError

# The names of JUnit properties.
PLATFORM, NODE_ID = "rockskip.platform", "rockskip.nodeid"
# A JSON list of all the test's errors, where the failures' own messages would give others.
ERRORS = "rockskip.errors"
RUINED_BY = "rockskip.ruined_by"

# Of one XML tag or one line of a log.
MAX_PIECE_MEGABYTES = 32


class OtherFormatError(RockskipError):
    """A file of another kind, such as a coverage report. In a folder it is passed over."""


class Outcome(enum.Enum):
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    FAILED_IN_TEARDOWN = "failed in teardown"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    RUINED = "ruined the process"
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
    # The test that had ruined the process when this one failed, which may be this one. Empty if none had.
    # None where the file does not say, so that only the order of its failures can tell.
    ruined_by: str | None = None


def dotted_form(path: str) -> str:
    return path.removesuffix(".py").replace("/", ".")
