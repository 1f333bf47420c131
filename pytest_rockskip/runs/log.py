"""The run log's lines, to and from values. docs/run-log.md describes the format."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from pytest_rockskip.files import MEGABYTE
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.runs.printed_errors import outcome_of, real_errors
from pytest_rockskip.runs.result import (
    MAX_PIECE_MEGABYTES,
    Excuse,
    OtherFormatError,
    Outcome,
    Result,
    Run,
)
from pytest_rockskip.skips.raised import Raised

FORMAT_KEY, FORMAT_VERSION = "rockskip_log", 2
SUFFIX = ".jsonl"

LogLine = dict[str, Any]
FINISHED: LogLine = {"finished": True}
CANCELLED: LogLine = {"cancelled": True}

# A test may replace `json.dumps`.
_encode, _decode = json.JSONEncoder().encode, json.JSONDecoder().raw_decode
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_NO_RUN, _PASSED = Run(), Outcome.PASSED
# The optional keys of a result's line, with the field that each fills and the types that it may have.
_FIELDS: dict[str, tuple[str, tuple[type, ...]]] = {
    "seconds": ("duration", (float, int)),
    "skipped_subtests": ("skipped_subtests", (int,)),
    "ruined_by": ("ruined_by", (str,)),
    "proven": ("is_proven", (bool,)),
    "round": ("round", (int,)),
    "kind_of_round": ("kind_of_round", (str,)),
    "stack": ("stack", (str,)),
}
_USUAL = Result("", Outcome.PASSED)


def encoded(line: LogLine) -> bytes:
    return _encode(line).encode() + b"\n"


def first_line(run: Run) -> LogLine:
    optional = {
        "time": run.time,
        "commit": run.commit,
        "run": run.id,
        "overridden": run.is_overridden,
        "command": run.command,
        "audit": run.audit,
        "parity": run.parity,
    }
    return {FORMAT_KEY: FORMAT_VERSION, "platform": run.platform} | {k: v for k, v in optional.items() if v}


def line_of(result: Result) -> LogLine:
    """The line for a result, whose text must have been masked already."""
    line: LogLine = {"end": result.test, "outcome": result.outcome.value}
    if result.errors:
        line["errors"] = [error.to_json() for error in result.errors]
    if excuse := result.excuse:
        line |= {"by": "rule" if excuse.by_rule else "source", "at": excuse.place, "reason": excuse.reason}
    for key, (name, _) in _FIELDS.items():
        if (value := getattr(result, name)) != getattr(_USUAL, name):
            line[key] = round(value, 4) if key == "seconds" else value
    return line


def result_in(line: LogLine, run: Run = _NO_RUN) -> Result:
    """The inverse of `line_of`. A bad line raises a `RockskipError` without a place."""
    word = line.get("outcome")
    if not isinstance(word, str) or word not in _OUTCOMES:
        raise RockskipError(f"unknown outcome {word!r}")
    fields: dict[str, Any] = {}
    for key, value in line.items():
        if known := _FIELDS.get(key):
            if type(value) not in known[1]:
                raise RockskipError(f"{key} cannot be {value!r:.50}")
            fields[known[0]] = value
    if "by" in line:
        if line["by"] not in ("rule", "source"):
            raise RockskipError(f"by is 'rule' or 'source', not {line['by']!r:.50}")
        fields["excuse"] = Excuse(line["by"] == "rule", _text(line, "at"), _text(line, "reason"))
    if run.command:
        # The command has tried its failures again, so their order says nothing more.
        fields["ruined_by"] = ""
    errors = tuple(map(Raised.from_json, _list(line, "errors"))) if "errors" in line else ()
    return Result(line["end"], _OUTCOMES[word], errors, run=run, **fields)


def read_log(text: TextIO, path: Path, warn: Callable[[str], None]) -> Iterator[Result]:
    """Several logs may follow one another in a file, as `cat` leaves them."""
    log: _Log | None = None
    for number, line in _lines(text, path):
        try:
            if line is None:
                warn(f"{path}:{number}: the last line is cut off, and is ignored")
                if log:
                    log.running = None  # The process was writing, so that test had come to its end.
            elif FORMAT_KEY in line:
                yield from log.rest() if log else ()
                log = _Log(line)
                if log.run.is_overridden:
                    warn(f"trusting a platform that was overridden, not detected: {log.run.platform}")
            elif log is None:
                raise OtherFormatError(f"not a log of --rockskip-log: it has no {FORMAT_KEY} line")
            elif type(test := line.get("start")) is str:
                log.running = test
            elif type(line.get("end")) is str:
                if result := log.end(line):
                    yield result
            elif "cancelled" in line:
                log.is_cancelled, log.cancelled_in = True, log.running
            elif "finished" in line:
                if log.running is not None and not log.is_cancelled:
                    warn(f"{path}: the run was interrupted in {log.running}, which is no evidence against it")
                    log.running = None
            else:
                raise RockskipError("the line is neither a start, an end nor the finish")
        except RockskipError as error:
            raise type(error)(error.cause, path, number) from None
    yield from log.rest() if log else ()


class _Log:
    """One process's log, while it is read."""

    def __init__(self, first: LogLine) -> None:
        version, platform, audit = first[FORMAT_KEY], first.get("platform"), first.get("audit", {})
        if type(version) is int and version > FORMAT_VERSION:
            cause = f"the log has format version {version}, newer than the {FORMAT_VERSION} that this release"
            raise RockskipError(f"{cause} reads; upgrade pytest-rockskip")
        if version not in (1, 2) or not isinstance(platform, str):
            raise RockskipError("the log's first line lacks its version or platform")
        if not isinstance(audit, dict):
            raise RockskipError("audit must be an object")
        time, commit, run, command = (_text(first, key) for key in ("time", "commit", "run", "command"))
        command = "triage" if first.get("triaged") else command
        is_overridden, parity = bool(first.get("overridden")), _text(first, "parity")
        self.run = Run(platform, time, commit, run, is_overridden, command, audit, parity)
        self.running: str | None = None
        self.is_cancelled = False
        self.cancelled_in: str | None = None
        self._version = version
        self._not_run: dict[str, None] = {}

    def end(self, line: LogLine) -> Result | None:
        self.running = None
        seconds = line.get("seconds")
        if (
            len(line) == 3
            and type(seconds) is float
            and line.get("outcome") == "passed"
            and not self.run.command
        ):
            # Nearly every line is such a one, and needs none of the steps below.
            self._not_run.pop(line["end"], None)
            return Result(line["end"], _PASSED, run=self.run, duration=seconds)
        if "tests" in line:
            names = _list(line, "tests")
            if not all(isinstance(name, str) for name in names):
                raise RockskipError("tests must be a list of strings")
            self._not_run.update(dict.fromkeys(f"{line['end']}::{name}" for name in names))
        if "outcome" not in line and "errors" not in line:
            return None
        self._not_run.pop(line["end"], None)
        result = result_in(line, self.run)
        if result.test == self.cancelled_in and result.failed:  # A handler has raised an exception in it.
            return Result(result.test, Outcome.CANCELLED, run=self.run)
        return _from_version_1(result) if self._version == 1 and result.errors else result

    def rest(self) -> Iterator[Result]:
        """What only the log's end tells: the test that was still open, and those that never started."""
        if self.running is not None:
            self._not_run.pop(self.running, None)
            yield Result(
                self.running, Outcome.CANCELLED if self.is_cancelled else Outcome.CRASHED, run=self.run
            )
        yield from (Result(test, Outcome.NOT_RUN, run=self.run) for test in self._not_run)


def _from_version_1(result: Result) -> Result:
    """The first release logged wrappers, a forked test's crash as a failure, and "None" for a rerun."""
    texts = [real for error in result.errors if error.text != "None" for real in real_errors(error.text)]
    outcome = outcome_of(texts) if result.outcome is Outcome.FAILED else result.outcome
    return replace(result, outcome=outcome, errors=tuple(Raised(text).stored() for text in texts))


def _lines(text: TextIO, path: Path) -> Iterator[tuple[int, LogLine | None]]:
    """Each parsed line with its number. None stands for a last line that is cut off."""
    limit = MAX_PIECE_MEGABYTES * MEGABYTE
    broken: int | None = None
    count = 0
    for number, written in enumerate(iter(partial(text.readline, limit + 1), ""), 1):
        if len(written) > limit:
            raise RockskipError(f"a line is longer than the limit of {MAX_PIECE_MEGABYTES} MB", path, number)
        # A machine that loses power can leave NUL bytes in place of the last writes.
        if not (written := written.strip("\0\ufeff \t\n")):
            continue
        if broken is not None:
            break
        try:
            line, length = _decode(written)
        except (ValueError, RecursionError):
            line, length = None, 0
        if type(line) is dict and length == len(written):
            count += 1
            yield number, line
        else:
            broken = number
    else:
        if broken is None:
            return
        if count:
            yield broken, None
            return
    kind = RockskipError if count else OtherFormatError
    raise kind("not a line of a log of --rockskip-log, which holds one JSON object a line", path, broken)


def _text(line: LogLine, key: str) -> str:
    if not isinstance(value := line.get(key, ""), str):
        raise RockskipError(f"{key} must be a string")
    return value


def _list(line: LogLine, key: str) -> list[Any]:
    if not isinstance(value := line[key], list):
        raise RockskipError(f"{key} must be a list")
    return value
