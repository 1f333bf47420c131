"""Recovers a failure's real errors from the text that pytest prints for it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection

from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.skips.unwrapping import DIRECT_CAUSE, TRACEBACK, raised_in_text

_PHASE = re.compile(r'failed on (?:setup|teardown) with "')
_SHORTENED = re.compile(r"\n\[[^\n]*; full report in element text\]\Z")
_TYPED = re.compile(r"[^\W\d][\w.<>]*(?::|$)", re.MULTILINE)
_SUBTEST_SUMMARY = re.compile(r"contains \d+ failed subtests?\Z")
_MISSING_FIXTURE = re.compile(r"^E +fixture ('[^'\n]+') not found", re.MULTILINE)
_GROUP = re.compile(r"(?:\(\d+ sub-exceptions?\)|\[single exception in \w+\])$", re.MULTILINE)
_MARKED_LINES = re.compile(r"(?:^E(?: .*)?\n?)+", re.MULTILINE)

# As xdist and pytest-forked report it.
_CRASH = re.compile(
    r"[wW]orker '[^'\n]+' crashed while running |[^\n]*:-?\d+: running the test (?:CRASHED|EXITED) with "
)
_TIMEOUT = re.compile(r"(?:Failed: )?Timeout \(?>[\d.]+s")


def errors_in(message: str, traceback: str) -> list[str] | None:
    """A report's errors, of which one that cannot be told is empty. None if it only repeats other reports."""
    message, is_shortened = _SHORTENED.subn("", message)
    if phase := _PHASE.match(message):
        message = message[phase.end() :].removesuffix('"')
    if is_shortened:
        message = _in_full(message, traceback)
    if _SUBTEST_SUMMARY.match(message):
        return None
    # A test that is rerun for a subtest's sake has no failure of its own to print.
    return [""] if message == "None" else real_errors(_recover(message, traceback))


def real_errors(error: str) -> list[str]:
    """What child processes raised, if the error is their tracebacks, and else the error itself."""
    return [raised.text for raised in raised_in_text(error)]


def outcome_of(errors: Collection[str], *, only_in_teardown: bool = False) -> Outcome:
    """Tell the failures that xdist, pytest-forked and pytest-timeout report from the tests' own."""
    if any(map(_TIMEOUT.match, errors)):
        return Outcome.TIMED_OUT
    if any(map(_CRASH.match, errors)):
        return Outcome.CRASHED
    return Outcome.FAILED_IN_TEARDOWN if only_in_teardown else Outcome.FAILED


def last_exception(traceback: str) -> str:
    """The exception that ends a traceback in pytest's style or Python's."""
    if marked := _MARKED_LINES.findall(traceback):
        lines = [line[1:].strip() for line in marked[-1].splitlines()]
    else:
        lines = traceback.rpartition(TRACEBACK)[2].splitlines()
    start = next((index for index, line in enumerate(lines) if _TYPED.match(line)), None)
    return "\n".join(lines[start:]).strip() if start is not None or marked else ""


def _in_full(start: str, traceback: str) -> str:
    """A message that pytest has shortened for a JUnit file, from the traceback that ends with it."""
    marked = _MARKED_LINES.findall(traceback)
    printed = textwrap.dedent(re.sub(r"(?m)^E", "", marked[-1])) if marked else traceback
    position = printed.find(start.partition("\n")[0].removesuffix("...").strip())
    return printed[position:] if position >= 0 else start


def _typed(message: str) -> str:
    return f"AssertionError: {message}" if message.startswith("assert ") else message


def _recover(message: str, traceback: str) -> str:
    if not message:
        return last_exception(traceback)
    # pytest's message for a SyntaxError starts with the faulty source.
    if message.lstrip().startswith('File "'):
        return last_exception(message) or message
    if message.startswith("assert "):
        return _typed(message)
    # PyTorch's OpInfo tests wrap every failure in a plain Exception that names only the sample.
    if message.startswith("Exception: ") and DIRECT_CAUSE in traceback:
        return last_exception(traceback.rpartition(DIRECT_CAUSE)[0]) or message
    if _GROUP.search(message) and "+ Exception Group" in traceback:
        return traceback
    if _CRASH.match(message):
        return message
    # pytest-forked has only the report's text, which then stands for the message too.
    is_repeated = "\n" in message and traceback.startswith(message[:100])
    if is_repeated and _MARKED_LINES.search(traceback) and not _MISSING_FIXTURE.search(traceback):
        return _typed(last_exception(traceback))
    if _TYPED.match(message) or message.startswith("[XPASS(strict)]"):
        return message
    if fixture := _MISSING_FIXTURE.search(traceback):
        return f"FixtureLookupError: ({fixture[1]}"
    # Where a report has no exception to show, as for a doctest, pytest repeats its text.
    return "" if is_repeated else message
