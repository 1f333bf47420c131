"""From what pytest prints about a failure back to the `Type: message` that a rule's `error` must match."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pytest_rockskip.upkeep.record.result import Outcome

# A cause shows in the first lines. This keeps logs small and memory flat under huge messages.
_MAX_ERROR_LENGTH = 4000

_PHASE = re.compile(r'failed on (?:setup|teardown) with "')
_SHORTENED = re.compile(r"\n\[[^\n]*; full report in element text\]\Z")
_TYPED = re.compile(r"[^\W\d][\w.<>]*(?::|$)", re.MULTILINE)
_SUBTEST_SUMMARY = re.compile(r"contains \d+ failed subtests?\Z")
_MISSING_FIXTURE = re.compile(r"^E +fixture ('[^'\n]+') not found", re.MULTILINE)
_GROUP_MEMBER = re.compile(r"^ +\| ([\w.<>]+: .*)", re.MULTILINE)
_CHAINED = "\nThe above exception was the direct cause of the following exception:"
_MARKED_LINES = re.compile(r"(?:^E(?: .*)?\n?)+", re.MULTILINE)
_TRACEBACK = "Traceback (most recent call last):"

_CRASH = re.compile(r"[wW]orker '[^'\n]+' crashed while running ")
_TIMEOUT = re.compile(r"(?:Failed: )?Timeout \(?>[\d.]+s")


def error_text(message: str, traceback: str) -> str | None:
    """None for a report that only repeats others; empty if the exception cannot be told."""
    message = _SHORTENED.sub("", message)
    if phase := _PHASE.match(message):
        message = message[phase.end() :].removesuffix('"')
    if _SUBTEST_SUMMARY.match(message):
        return None
    return _recover(message, traceback)[:_MAX_ERROR_LENGTH]


def outcome_of(errors: Iterable[str], *, only_in_teardown: bool = False) -> Outcome:
    """Tell the failures that xdist and pytest-timeout report from the tests' own."""
    for error in errors:
        if _CRASH.match(error):
            return Outcome.CRASHED
        if _TIMEOUT.match(error):
            return Outcome.TIMED_OUT
    return Outcome.FAILED_IN_TEARDOWN if only_in_teardown else Outcome.FAILED


def last_exception(traceback: str) -> str:
    """The exception that ends a traceback in pytest's style or Python's."""
    if marked := _MARKED_LINES.findall(traceback):
        lines = [line[1:].strip() for line in marked[-1].splitlines()]
    else:
        lines = traceback.rpartition(_TRACEBACK)[2].splitlines()
    start = next((index for index, line in enumerate(lines) if _TYPED.match(line)), None)
    text = "\n".join(lines[start:]).strip() if start is not None or marked else ""
    return text[:_MAX_ERROR_LENGTH]


def _recover(message: str, traceback: str) -> str:
    if not message:
        return last_exception(traceback)
    # pytest's message for a SyntaxError starts with the faulty source.
    if message.lstrip().startswith('File "'):
        return last_exception(message) or message
    if message.startswith("assert "):
        return f"AssertionError: {message}"
    # PyTorch's OpInfo tests wrap every failure in a plain Exception that names only the sample.
    if message.startswith("Exception: ") and _CHAINED in traceback:
        return last_exception(traceback.rpartition(_CHAINED)[0]) or message
    if message.endswith("[single exception in ExceptionGroup]"):
        return "".join(_GROUP_MEMBER.findall(traceback)[-1:])
    if _TYPED.match(message) or _CRASH.match(message) or message.startswith("[XPASS(strict)]"):
        return message
    if fixture := _MISSING_FIXTURE.search(traceback):
        return f"FixtureLookupError: ({fixture[1]}"
    # Where a report has no exception to show, as for a doctest, pytest repeats its text.
    return "" if "\n" in message and traceback.startswith(message[:100]) else message
