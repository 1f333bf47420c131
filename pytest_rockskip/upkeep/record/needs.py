"""Which action one failing test needs on one platform, and what of that the rules still lack."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_rockskip.runs.printed_errors import outcome_of
from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.skips.index import winning_rule
from pytest_rockskip.skips.policy import accepting_rule
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.rule import Expectation, Rule
from pytest_rockskip.upkeep.blame import no_platforms_fault
from pytest_rockskip.upkeep.causes import cause_of, summary_of
from pytest_rockskip.upkeep.device_errors import is_fatal
from pytest_rockskip.upkeep.record.evidence import Trouble
from pytest_rockskip.upkeep.tightest import best_informed, expectation_for

INSIST = "--action writes a rule anyway"

# How a test fails that passed under one of our own `xfail` rules.
_UNEXPECTED_PASS = re.compile(r"(\[XPASS\(strict\)\]) .* - (.+):\d+")
# The first that a test has met is its reason: one that timed out may be killed on its rerun.
FATAL_REASONS = {
    Outcome.RUINED: "Ruins the test process",
    Outcome.TIMED_OUT: "Times out",
    Outcome.CRASHED: "Crashes the test process",
    Outcome.NOT_COLLECTED: "Cannot be imported",
    Outcome.CANCELLED: "Was running when the job was cancelled",
}
_NO_ERROR = "Fails, and the results do not say why"
_PASSED_UNDER_XFAIL = "Passed although a rule expects it to fail; an audit can lift both"
_UNEXPLAINED = (
    "the results do not say how it failed, and a rule without an error would hide any bug; "
    "record a run with --rockskip-log=DIR"
)


@dataclass(frozen=True)
class Wording:
    """A rule that is not made from the errors that it is to accept, such as a skip."""

    cause: str  # Tests with the same one share a rule.
    reason: str
    expectation: Expectation = Expectation()  # noqa: RUF009


@dataclass(frozen=True)
class Need:
    action: str
    missing: tuple[Raised | Wording, ...] = ()  # Empty where the rules provide for it already.


EXEMPTION = Need("run", (Wording("", "Does not fail, but the pattern of a test that does matches it too"),))


def need_of(test: str, trouble: Trouble, rules: Sequence[Rule], forced: str | None) -> Need | str | None:
    """`rules` cover the test here. A string says why it can have no rule, and None that it needs none."""
    winner = winning_rule(rules)
    in_force = winner.action if winner else None
    if in_force == "skip":
        return Need("skip")
    errors = sorted(trouble.all_errors, key=lambda error: (error.text, error.statements, error.subtest or ""))
    need = _fatal_need(trouble) or _failing_need(trouble, errors, rules, in_force, forced)
    if forced or not isinstance(need, Need) or not need.missing:
        return need
    if trouble.errors.keys() == {Outcome.CANCELLED}:
        return f"it was running when the job was cancelled, which is no evidence against it; {INSIST}"
    unaccepted = (error for error in errors if not _is_accepted(error, rules))
    texts = (text for error in unaccepted for _, text in error.readings)
    why = next(filter(None, (no_platforms_fault(text, test) for text in texts)), None)
    return f"{why}; {INSIST}" if why else need


def _fatal_need(trouble: Trouble) -> Need | None:
    """A `skip` for an outcome such as a crash, since any other action would run the test again."""
    outcome = next((outcome for outcome in FATAL_REASONS if outcome in trouble.errors), None)
    if outcome is None:
        return None
    texts = sorted(
        (error.text for error in trouble.errors[outcome]), key=lambda text: (not is_fatal(text), text)
    )
    # That of a timeout, or xdist's for a crash, would say no more than the outcome does.
    error = next((text for text in texts if outcome_of([text]) is Outcome.FAILED), "")
    reason = f"{FATAL_REASONS[outcome]}: {summary_of(error)}" if error else FATAL_REASONS[outcome]
    return Need("skip", (Wording(f"{outcome} {_cause_of(Raised(error))}", reason),))


def _failing_need(
    trouble: Trouble,
    errors: Sequence[Raised],
    rules: Sequence[Rule],
    in_force: str | None,
    forced: str | None,
) -> Need | str | None:
    passes = [found for error in errors if (found := _UNEXPECTED_PASS.fullmatch(error.text))]
    # One file may lack the error of an attempt that another has.
    errors = [error for error in errors if error.text and not _UNEXPECTED_PASS.fullmatch(error.text)]
    if passes and not errors:
        return Need("flaky") if in_force == "flaky" else _need_for_a_pass(passes, rules)
    errors = errors or [Raised("")]
    # After a failure in its teardown alone, an `xfail` rule would count the test as passed.
    can_pass = trouble.is_flaky or passes or trouble.errors.keys() == {Outcome.FAILED_IN_TEARDOWN}
    action = forced or ("flaky" if can_pass or in_force == "flaky" else "xfail")
    if action == "skip":
        wordings = (Wording(_cause_of(error), summary_of(error.text) or _NO_ERROR) for error in errors)
        return Need(action, tuple(wordings))
    is_enough = in_force in (action, "flaky")
    # A plain JUnit file gives the error of the log beside it again, but without its statement and subtest.
    errors = best_informed(errors)
    missing = [error for error in errors if not (is_enough and _is_accepted(error, rules))]
    # One file may have cut off an error that another has whole.
    explained = tuple(filter(expectation_for, missing))
    return _UNEXPLAINED if not explained and len(missing) == len(errors) else Need(action, explained)


def _need_for_a_pass(passes: Sequence[re.Match[str]], rules: Sequence[Rule]) -> Need | None:
    """A `flaky` rule that accepts the pass, and no failure that was not accepted before."""
    accepted = [rule.expectation for rule in rules if rule.action == "xfail"]
    accepted += [Expectation(error=found[1]) for found in passes if found[2].endswith(".py")]
    return Need("flaky", (Wording("", _PASSED_UNDER_XFAIL, accepted[0]),)) if accepted else None


def _is_accepted(error: Raised, rules: Sequence[Rule]) -> bool:
    expecting = [rule for rule in rules if rule.action != "run"]
    # With no error to go by, any rule may be the right one.
    return accepting_rule(expecting, [error]) is not None if error.text else bool(expecting)


def _cause_of(error: Raised) -> str:
    expected = expectation_for(error)
    return cause_of(expected.errors[0]) if expected else ""
