"""What the rules that cover a test make of its outcome."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from pytest_rockskip.messages import ON_THE_SIDE, PARITY_FAILURE
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.error_list import error_matches, matching_entries, plain
from pytest_rockskip.skips.index import winning_rule
from pytest_rockskip.skips.raised import Raised, storable
from pytest_rockskip.skips.rule import Expectation, Rule
from pytest_rockskip.skips.statements import THEN, passes_through, statement_at
from pytest_rockskip.skips.wildcard import wildcard_matches

# Under "passed" and "failed differently" the test is red.
Effect = Literal["skipped", "xfailed", "flaky", "passed", "failed differently"]

_SHOWN_LENGTH = 300
_SHOWN_ENTRIES = 3


@dataclass(frozen=True)
class Judgement:
    rule: Rule
    effect: Effect
    text: str  # The reason to report, or why the test is red.
    has_failed: bool = True


def rules_in_force(rules: Sequence[Rule], *, run_xfail: bool = False) -> tuple[Rule, ...]:
    """Of the rules that cover a test, those that bear on it, with the winner first."""
    winner = winning_rule(rules)
    if winner is None or winner.action == "run":
        return ()
    if winner.action == "skip":
        return (winner,)
    return () if run_xfail else (winner, *(rule for rule in rules if rule is not winner))


def judge_failure(
    rules: Sequence[Rule], failure: Sequence[Raised], *, in_teardown: bool = False
) -> Judgement | None:
    """For a test or a subtest under `xfail` and `flaky` rules. None if no rule has a say."""
    # A teardown may be that of a fixture shared with other tests, so its error has to be named.
    rules = [rule for rule in rules if rule.error or not in_teardown]
    if rule := accepting_rule(rules, failure):
        shown = _shown(failure[0])
        text = rule.reported_reason if shown == rule.reason else f"{shown}; known as: {rule.reported_reason}"
        return Judgement(rule, "flaky" if rule.action == "flaky" else "xfailed", text)
    if not rules:
        return None
    lines = [f"expected {described(rule)}: {rule.reported_reason}" for rule in rules]
    lines += [f"raised {_shown(one)}{_origin(one)}" for one in failure if not accepting_rule(rules, [one])]
    return Judgement(rules[0], "failed differently", "\n".join(lines))


def missing_parity(rule: Rule, modes: Collection[str]) -> str | None:
    """The mode of parity without which a failure of the rule's cannot show, unless it is among these."""
    errors = (error for error in rule.errors if PARITY_FAILURE in error or "ParityError" in error)
    needed = ("inductor" if ON_THE_SIDE in error else "on" for error in errors)
    return next((mode for mode in needed if mode not in modes), None)


def judge_pass(
    rules: Sequence[Rule], failed_subtests: Sequence[Judgement] = (), parity_modes: Collection[str] = ()
) -> Judgement | None:
    """For a test whose own body passed. None if it is red for a subtest's sake, or if no rule has a say."""
    if any(one.effect == "failed differently" for one in failed_subtests):
        return None
    if failed_subtests:
        return failed_subtests[0]
    winner = next((rule for rule in rules if not missing_parity(rule, parity_modes)), None)
    if winner is None:
        return None
    if winner.action == "flaky":
        return Judgement(winner, "flaky", winner.reported_reason, has_failed=False)
    return Judgement(winner, "passed", f"[XPASS(strict)] {winner.reported_reason}", has_failed=False)


def accepting_rule(rules: Sequence[Rule], failure: Sequence[Raised]) -> Rule | None:
    """The rule that accepts the failure's first exception, if every one of them is accepted."""
    accepting = [next((rule for rule in rules if accepts(rule, one)), None) for one in failure]
    return accepting[0] if accepting and all(accepting) else None


def accepts(expected: Expectation, raised: Raised) -> bool:
    return accepting_errors(expected, raised) is not None


def accepting_errors(expected: Expectation, raised: Raised) -> tuple[str, ...] | None:
    """Those of a rule's errors that accept the exception: none if it names none, and None if it refuses."""
    if isinstance(error := expected.error, str):
        readings = (*raised.readings, *raised.caught)
        errors = (
            [error] if any(word in error and error_matches(error, text) for word, text in readings) else []
        )
    else:
        errors = [
            entry
            for word, text in (raised.readings if error else ())
            for entry in matching_entries(error or (), text)
            if word in entry
        ]
    if (error and not errors) or not _is_in_place(expected, raised) or not _is_in_bounds(expected, raised):
        return None
    return tuple(dict.fromkeys(errors))


def _is_in_place(expected: Expectation, raised: Raised) -> bool:
    if expected.subtests:
        # A recorded pattern has `~` for a home folder.
        names = {raised.subtest, masked(raised.subtest)} if raised.subtest else set()
        if not any(wildcard_matches(one, name) for one in expected.subtests for name in names):
            return False
    # Lazily and from the innermost frame, since each file is parsed.
    return not expected.at or any(
        passes_through(at, chain(raised.statements, map(masked, map(statement_at, raised.frames[::-1]))))
        for at in map(masked, expected.at)
    )


def _is_in_bounds(expected: Expectation, raised: Raised) -> bool:
    if (expected.finite or expected.within is not None) and not raised.is_finite:
        return False
    if expected.within is None:
        return True
    difference = raised.difference
    return difference is not None and difference <= expected.within


def accepts_all_of(wide: Expectation, narrow: Expectation) -> bool:
    """Whether every failure that `narrow` accepts is sure to be accepted by `wide` too."""
    if isinstance(wide.error, str):
        has_errors = all(error_matches(wide.error, error) for error in narrow.errors)
    else:
        # A string may end within a word, which only a `*` at an entry's end accepts.
        texts = [f"x{narrow.error}x"] if isinstance(narrow.error, str) else narrow.errors
        has_errors = all(matching_entries(wide.errors, text) for text in texts)
    has_statements = all(any(passes_through(at, one.split(THEN)) for at in wide.at) for one in narrow.at)
    has_subtests = all(any(wildcard_matches(one, name) for one in wide.subtests) for name in narrow.subtests)
    return (
        (not wide.error or (bool(narrow.error) and has_errors))
        and (not wide.at or (bool(narrow.at) and has_statements))
        and (not wide.subtests or (bool(narrow.subtests) and has_subtests))
        and (wide.within is None or (narrow.within is not None and narrow.within <= wide.within))
        and (not wide.finite or narrow.finite or narrow.within is not None)
    )


def described(expected: Expectation) -> str:
    """In words that follow "expected"."""
    parts = [_any_of(expected.errors) if expected.error else "any error"]
    parts += [f"at {_any_of(expected.at)}"] if expected.at else []
    parts += [f"in the subtest {_any_of(expected.subtests)}"] if expected.subtests else []
    if expected.within is not None:
        parts.append(f"with a difference of at most {expected.within:g}")
    elif expected.finite:
        parts.append("without NaN or infinity")
    return " ".join(parts)


def _any_of(texts: Sequence[str]) -> str:
    more = [f"{len(texts) - _SHOWN_ENTRIES:,} more"] if len(texts) > _SHOWN_ENTRIES else []
    return " or ".join([*map(repr, texts[:_SHOWN_ENTRIES]), *more])


def _shown(raised: Raised) -> str:
    """The error on one line, without secrets, since it goes into JUnit files."""
    line = plain(storable(raised.text).partition("To execute this test")[0])
    is_long = len(line) > _SHOWN_LENGTH
    line = line[:_SHOWN_LENGTH] + "..." * is_long
    if (difference := raised.difference if is_long else raised.measured) is not None:
        line += f" (off by {difference:g})"
    return "".join(character if character.isprintable() else "?" for character in line)


def _origin(raised: Raised) -> str:
    stored = raised.stored()
    at = f" at {stored.statements[0]!r}" if stored.statements else ""
    return at + (f" in the subtest {stored.subtest!r}" if stored.subtest else "")
