"""What a test needs on one platform for its run to be green."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pytest_rockskip.skips.expected_error import TRACEBACK, accepting_rule, raised_in_text
from pytest_rockskip.skips.index import winning_rule
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.causes import error_pattern, is_small_mismatch, summary_of
from pytest_rockskip.upkeep.device_errors import is_fatal
from pytest_rockskip.upkeep.record.evidence import Failure
from pytest_rockskip.upkeep.record.result import Outcome

# How a test fails that passed under one of our own `xfail` rules.
_UNEXPECTED_PASS = re.compile(r"(\[XPASS\(strict\)\]) .* - (.+):\d+")
# The first that a test has met is its reason: one that timed out may be killed on its rerun.
_FATAL = {
    Outcome.RUINED: "Ruins the test process",
    Outcome.TIMED_OUT: "Times out",
    Outcome.CRASHED: "Crashes the test process",
    Outcome.NOT_COLLECTED: "Cannot be imported",
}
_NO_ERROR = "Fails, and the results do not say why"
_PASSED_UNDER_XFAIL = "Passed although a rule expects it to fail; an audit can lift both"

_pattern_of = lru_cache(maxsize=4096)(error_pattern)


@dataclass(frozen=True)
class Cause:
    """What one rule says. Failures with the same `action` and `kind` share a rule."""

    action: str
    kind: str
    error: str | None
    reason: str
    finite: bool = False


@dataclass(frozen=True)
class Need:
    action: str
    missing: tuple[Cause, ...]  # Empty where the rules provide for it already.
    is_unexplained: bool = (
        False  # No `error` can be written for it, and a rule without one would hide any bug.
    )


def need_of(failure: Failure, passed: bool, rules: Sequence[Rule], forced: str | None) -> Need | None:
    """`rules` are those that cover the test here. None if it needs no rule after all."""
    winner = winning_rule(rules)
    in_force = winner.action if winner else None
    if in_force == "skip":
        return Need("skip", ())
    for outcome, reason in _FATAL.items():
        if outcome in failure.outcomes:
            # Anything but `skip` would run it again.
            error = _fatal_error(failure, outcome)
            reason = f"{reason}: {summary_of(error)}" if error else reason
            return Need("skip", (Cause("skip", f"{outcome} {_pattern_of(error)}", None, reason),))

    passes = [found for error in sorted(failure.errors) if (found := _UNEXPECTED_PASS.fullmatch(error))]
    # One file may lack the error of an attempt that another has.
    errors = sorted(failure.errors.difference(["", *(found[0] for found in passes)]))
    if not errors and not passes:
        errors = [""]
    # After a failure in its teardown alone, an `xfail` rule would count the test as passed.
    can_pass = passed or passes or failure.outcomes == {Outcome.FAILED_IN_TEARDOWN}
    action = forced or ("flaky" if can_pass or in_force == "flaky" else "xfail")
    if action == "skip" and errors:
        return Need(action, tuple(_cause(action, error) for error in errors))

    is_enough = in_force in (action, "flaky")
    missing = [_cause(action, error) for error in errors if not (is_enough and _is_accepted(error, rules))]
    if passes and not errors and in_force != "flaky":
        # It accepts the pass, and no failure that was not accepted before.
        accepted = [(rule.error, rule.finite) for rule in rules if rule.action == "xfail"]
        accepted = accepted or [
            (found[1], False) for found in passes if found[2].endswith(".py")
        ]  # A marker's.
        if not accepted:
            return None
        action = "flaky"
        expected, finite = accepted[0]
        return Need(action, (Cause(action, f"pass {accepted[0]}", expected, _PASSED_UNDER_XFAIL, finite),))
    # One file may have cut off an error that another has whole.
    explained = tuple(cause for cause in missing if cause.error is not None)
    return Need(action, explained, is_unexplained=not explained and len(missing) == len(errors) > 0)


def _fatal_error(failure: Failure, outcome: Outcome) -> str:
    if outcome is Outcome.RUINED:
        return min(filter(is_fatal, failure.errors), default="") or min(failure.errors, default="")
    return min(failure.errors, default="") if outcome is Outcome.NOT_COLLECTED else ""


def _is_accepted(error: str, rules: Sequence[Rule]) -> bool:
    # With no error to go by, any rule may be the right one.
    expecting = [rule for rule in rules if rule.action != "run"]
    return accepting_rule(expecting, raised_in_text(error)) is not None if error else bool(expecting)


@lru_cache(maxsize=4096)
def _cause(action: str, error: str) -> Cause:
    pattern, reason = _pattern_of(error), summary_of(error) or _NO_ERROR
    if action == "skip":
        return Cause(action, pattern or "", None, reason)
    finite = is_small_mismatch(error)
    # A child's traceback that was cut off before its exception says only that something was raised.
    is_specific = pattern is not None and TRACEBACK not in pattern
    is_sound = is_specific and all(
        one.is_expected_by(pattern, finite=finite) for one in raised_in_text(error)
    )
    return Cause(action, f"{finite} {pattern}", pattern if is_sound else None, reason, finite)
