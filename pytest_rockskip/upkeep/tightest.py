"""Finds the tightest rules that accept the failures of tests, for every command that writes rules."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Generic, TypeVar

from pytest_rockskip.skips.policy import accepts
from pytest_rockskip.skips.raised import DIFFERENCE, Raised, has_no_message
from pytest_rockskip.skips.rule import Expectation
from pytest_rockskip.skips.statements import THEN
from pytest_rockskip.skips.unwrapping import TRACEBACK
from pytest_rockskip.upkeep.causes import cause_of, is_small_mismatch, says_something
from pytest_rockskip.upkeep.changing_text import subtest_pattern
from pytest_rockskip.upkeep.error_entry import entries_for

T = TypeVar("T", bound=Hashable)

# A bound is this many times what was seen, and the bounds of one rule lie within this factor.
_MARGIN = 10
# Two values of a number may be two bugs.
_VALUES_OF_A_CHANGING_NUMBER = 3
_MAX_STATEMENTS = 4
_MAX_STATEMENT_LENGTH = 400
_MAX_REASON_LENGTH = 200
_NUMBER = re.compile(r"(?<![\w.])(-?\d+(?:\.\d+)?)(?![\w*]|\.[\d*])")


@dataclass(frozen=True)
class SharedCause(Generic[T]):
    """What one rule needs. `RuleDraft(tests, reason, action=..., **vars(expectation))` is that rule."""

    tests: tuple[T, ...]
    expectation: Expectation
    reason: str


@lru_cache(maxsize=65536)
def expectation_for(raised: Raised) -> Expectation | None:
    """The tightest fields that accept one stored exception. None if it does not say how the test failed."""
    text, difference = raised.text, raised.difference
    is_bounded = difference is not None and raised.is_finite and difference < 1e300
    # An assertion's message, and the lack of any, say too little about which check has failed.
    is_mismatch = difference is not None or is_small_mismatch(text)
    entries = list(entries_for(text))
    is_tied = raised.is_assertion or is_mismatch or has_no_message(text) or _is_all_masked(entries)
    fields = Expectation(
        at=(_chain(raised.statements),) if is_tied and raised.statements else (),
        subtests=(subtest_pattern(raised.subtest),) if raised.subtest else (),
        within=float(f"{_MARGIN * difference:.2g}") if difference is not None and is_bounded else None,
        finite=is_mismatch and difference is None,
    )
    for entry in entries:
        # No bound can be written for NaN, so the entry itself has to refuse an ordinary mismatch.
        if difference is not None and not is_bounded and raised.measured is None:
            worst = next(one for one in DIFFERENCE.finditer(text) if str(float(one[1])) == str(difference))
            entry = f"{entry.removesuffix(worst[0].removesuffix(worst[1]).rstrip())}*{worst[0]}"
        # A child's traceback that was cut off before its exception says only that something was raised.
        if TRACEBACK not in entry and accepts(expected := replace(fields, error=(entry,)), raised):
            return None if TRACEBACK in text and not text.startswith(TRACEBACK) else expected
    return None


def _is_all_masked(entries: list[str]) -> bool:
    return any(re.fullmatch(r"\w+: \W+", entry) for entry in entries[:1])


def kind_of(raised: Raised) -> Hashable:
    """Equal for stored exceptions that are the same failure in different runs."""
    expected = expectation_for(raised)
    return expected and replace(expected, within=None)


def foreseen(earlier: Iterable[Raised], later: Iterable[Raised]) -> bool:
    """Whether the rules for a test's earlier exceptions accept its later ones."""
    rules = _settled(best_informed(earlier))
    return all(any(accepts(rule, one) for rule in rules) for one in later)


def tightest_rules(failures: Mapping[T, Iterable[Raised]]) -> list[SharedCause[T]]:
    """One rule for each cause, given the stored exceptions by test. A test may need several.

    Tests share a rule only if their statements and subtests are equal, and their bounds lie within one
    power of ten. An exception for which `expectation_for` gives None is passed over.
    """
    # By cause, the errors and the bounds that each subtest of each test needs.
    causes: dict[Hashable, dict[tuple[T, tuple[str, ...]], list[Expectation]]] = defaultdict(dict)
    for test, errors in failures.items():
        for one in _settled(best_informed(errors)):
            key = _cause(one), one.at, one.finite, one.within is None, not one.subtests
            causes[key].setdefault((test, one.subtests), []).append(one)
    rules = []
    for needs in causes.values():
        for band in _bands(needs):
            by_test: dict[T, list[Expectation]] = defaultdict(list)
            for (test, _), some in band:
                by_test[test] += some
            sharing: dict[frozenset[tuple[str, ...]], list[T]] = defaultdict(list)
            for test, some in by_test.items():
                sharing[frozenset(one.subtests for one in some)].append(test)
            rules += [
                _shared(tests, [one for test in tests for one in by_test[test]]) for tests in sharing.values()
            ]
    order = {test: position for position, test in enumerate(failures)}
    rules = [replace(rule, tests=tuple(sorted(rule.tests, key=order.__getitem__))) for rule in rules]
    return sorted(rules, key=lambda rule: (order[rule.tests[0]], str(rule.expectation)))


def best_informed(errors: Iterable[Raised]) -> list[Raised]:
    """Where a log and a plain JUnit file give the same error, only the one with its statement and subtest."""
    entries = {error: (expectation_for(error) or Expectation()).error for error in errors}
    placed = {entry for error, entry in entries.items() if error.statements or error.subtest}
    return [
        error for error, entry in entries.items() if error.statements or error.subtest or entry not in placed
    ]


def _settled(errors: Iterable[Raised]) -> list[Expectation]:
    """What one test's errors need, with a `*` for a number that its runs show to change, such as a seed."""
    alike: dict[Hashable, set[Expectation]] = defaultdict(set)
    for error in errors:
        if expected := expectation_for(error):
            # The members of a group, or several ranks, are not several runs.
            words = expected.errors if error.wrappers else tuple(_NUMBER.split(expected.errors[0])[::2])
            alike[words, expected.at, expected.subtests].add(expected)
    settled = set()
    for some in alike.values():
        columns = list(map(set, zip(*(_NUMBER.split(one.errors[0]) for one in some), strict=True)))
        for one in some:
            pieces = zip(_NUMBER.split(one.errors[0]), columns, strict=True)
            entry = "".join("*" if len(seen) >= _VALUES_OF_A_CHANGING_NUMBER else own for own, seen in pieces)
            settled.add(replace(one, error=(entry,)))
    return sorted(settled, key=str)


def _cause(expected: Expectation) -> str:
    (entry,) = expected.errors
    cause = cause_of(entry)
    # Without a statement, the operands of `assert 1 == 2` are all that tells it from any other.
    return cause if expected.at or says_something(cause) else entry


def _bands(needs: Mapping[T, list[Expectation]]) -> Iterator[list[tuple[T, list[Expectation]]]]:
    bounds = {key: max(one.within or 0 for one in some) for key, some in needs.items()}
    band: list[tuple[T, list[Expectation]]] = []
    for key in sorted(needs, key=bounds.__getitem__):
        if band and bounds[key] > _MARGIN * bounds[band[0][0]]:
            yield band
            band = []
        band.append((key, needs[key]))
    yield band


def _shared(tests: list[T], needs: list[Expectation]) -> SharedCause[T]:
    errors = tuple(sorted({entry for one in needs for entry in one.errors}))
    expectation = replace(
        needs[0],
        error=errors,
        subtests=tuple(sorted({subtest for one in needs for subtest in one.subtests})),
        within=max((one.within for one in needs if one.within is not None), default=None),
    )
    # One test's message would mislead about the others, and one run's numbers about the next run's.
    reason = errors[0] if len(errors) == 1 else cause_of(errors[0])
    if len(reason) > _MAX_REASON_LENGTH:
        reason = reason[:_MAX_REASON_LENGTH] + "..."
    return SharedCause(tuple(tests), expectation, reason)


def _chain(statements: tuple[str, ...]) -> str:
    """The test's statement says which call of a helper failed, and the helper's says which check."""
    chosen = (*statements[:-1][: _MAX_STATEMENTS - 1], statements[-1])
    return THEN.join(
        one
        if len(one) <= _MAX_STATEMENT_LENGTH
        else re.sub(r"(?<=\W)\w*,?\s*\Z", "", one[:_MAX_STATEMENT_LENGTH])
        for one in chosen
    )
