"""What one run says of one test, whether a log or a JUnit file tells it."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from pytest_rockskip.messages import PARITY_FAILURE, PARITY_MODES, RockskipError
from pytest_rockskip.skips.raised import Raised

# The names of JUnit properties.
PLATFORM, COMMIT, NODE_ID = "rockskip.platform", "rockskip.commit", "rockskip.nodeid"
# A JSON list of all the test's errors, masked, as a log has them.
ERRORS = "rockskip.errors"
RUINED_BY, PARITY = "rockskip.ruined_by", "rockskip.parity"

# In UTC, so that the order of the texts is that of the times.
TIME_FORMAT = "%Y-%m-%dT%H:%M:%S.%fZ"

# Of one XML tag or one line of a log.
MAX_PIECE_MEGABYTES = 32

# That of an xfailed test starts with the error that it raised this time.
_REPORTED_BY_RULE = re.compile(r"(?:.*?; known as: )?(?P<reason>.*) - (?P<place>(?!\w+://).{1,500}\.\w+:\d+)")


class OtherFormatError(RockskipError):
    """A file of another kind, such as a coverage report. In a folder it is passed over."""


class Outcome(enum.Enum):
    PASSED = "passed"
    SKIPPED = "skipped"  # In a log of version 1, also a test that xfailed.
    XFAILED = "xfailed"
    NOT_RUN = "not run"  # Collected, but deselected, left to another process, or never reached.
    CANCELLED = "cancelled"  # It was running when SIGTERM ended the job.
    FAILED = "failed"
    FAILED_IN_TEARDOWN = "failed in teardown"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    RUINED = "ruined the process"
    NOT_COLLECTED = "not collected"


# Tuples, since hashing an enum's member is slow and every result is tested against them.
# What only `skip` can keep from happening again.
DEADLY = (Outcome.CRASHED, Outcome.TIMED_OUT, Outcome.RUINED)
_NOT_FAILED = (Outcome.PASSED, Outcome.SKIPPED, Outcome.XFAILED, Outcome.NOT_RUN, Outcome.CANCELLED)


class JUnitName(NamedTuple):
    """A test as JUnit names it, with dots for both slashes and `::`."""

    dotted: str
    name: str  # Empty where a file or a class itself failed.
    from_pytorch: bool = False  # PyTorch's runner drops a leading `test.`.


@dataclass(frozen=True, eq=False)
class Run:
    """What the results of one process have in common. Text is empty where the file does not say."""

    platform: str | None = None  # In the header's form.
    time: str = ""  # When it began, in `TIME_FORMAT`.
    commit: str = ""
    id: str = ""  # The workers of one pytest share it.
    is_overridden: bool = False
    command: str = ""  # "triage" or "audit", if one of them wrote the log.
    audit: Mapping[str, Any] = field(default_factory=dict)  # What an audit noted of the suite.
    parity: str = ""  # The mode of `--rockskip-parity`, unless it was off.

    @property
    def parity_rank(self) -> int:
        return PARITY_MODES.index(self.parity) if self.parity in PARITY_MODES else 0


class Excuse(NamedTuple):
    """Why a test was skipped, or was allowed to fail."""

    by_rule: bool  # Or else by the source.
    place: str  # `file:line`, or empty.
    reason: str


def rule_excuse(reported: str) -> Excuse | None:
    """The excuse in a reason that pytest reports, if a rule gave that reason."""
    found = _REPORTED_BY_RULE.fullmatch(reported)
    return found and Excuse(True, found["place"], found["reason"])


# Never changed, but not frozen: that would take five times as long to make, and a fleet has millions.
@dataclass(slots=True, unsafe_hash=True)
class Result:
    """One run of one test, or one import of a file that failed or was skipped."""

    test: str  # Empty where a JUnit file has only its `junit_name`.
    outcome: Outcome
    errors: tuple[Raised, ...] = ()  # Those that nothing expected come first.
    _: KW_ONLY
    run: Run = field(default=Run(), compare=False)
    duration: float = field(default=0.0, compare=False)
    excuse: Excuse | None = None
    skipped_subtests: int = 0
    # The test that had ruined the process when this one failed, which may be this one. Empty if none had.
    # None where the file does not say, so that only the order of its failures can tell.
    ruined_by: str | None = None
    is_proven: bool = True  # Not a ruin that only the words of its error suggest.
    round: int = field(default=0, compare=False)  # Of `triage` or `audit`, from 1.
    kind_of_round: str = field(default="", compare=False)
    stack: str = field(default="", compare=False)  # faulthandler's dump of a crash or a hang.
    junit_name: JUnitName | None = None

    @property
    def key(self) -> str | JUnitName:
        """The test's id, or else the name that `NodeIds` turns into one."""
        return self.test or self.junit_name or ""

    @property
    def platform(self) -> str | None:
        return self.run.platform

    @property
    def failed(self) -> bool:
        return self.outcome not in _NOT_FAILED

    @property
    def least_parity_rank(self) -> int:
        """That of the runs which could have met this failure. A pass in any other says nothing of it."""
        # A JUnit file does not say how an xfailed test failed.
        may_be_parity = self.errors or self.outcome is Outcome.XFAILED
        is_parity = may_be_parity and all(PARITY_FAILURE in error.text for error in self.errors)
        return self.run.parity_rank if is_parity else 0

    @property
    def wholly_passed(self) -> bool:
        return self.outcome is Outcome.PASSED and not self.skipped_subtests
