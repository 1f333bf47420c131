"""Reading the files that `--rockskip-log` writes."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from pytest_rockskip.files import MEGABYTE
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.runs.result import (
    MAX_PIECE_MEGABYTES,
    OtherFormatError,
    Outcome,
    Result,
    outcome_of,
    real_errors,
)

FORMAT_KEY, FORMAT_VERSION = "rockskip_log", 1
SUFFIX = ".jsonl"

_Event = dict[str, Any]


def read_log(
    text: TextIO,
    path: Path,
    add: Callable[[Result], None],
    begin: Callable[[], None],
    warn: Callable[[str], None],
) -> None:
    """Several logs may follow one another in a file, as `cat` leaves them. `begin` is called for each."""
    platform: str | None = None
    running: str | None = None
    is_triaged = False
    for number, event in _events(text, path):
        if event is None:
            # The process was writing, so the test that was open had come to its end.
            warn(f"{path}:{number}: the last line is cut off, and is ignored")
            return
        if FORMAT_KEY in event:
            if running is not None:
                add(Result(running, platform, Outcome.CRASHED))
            platform, running = _platform_in(event, path, number), None
            is_triaged = bool(event.get("triaged"))
            begin()
            if event.get("overridden"):
                warn(f"trusting a platform that was overridden, not detected: {platform}")
        elif platform is None:
            raise OtherFormatError(f"not a log of --rockskip-log: it has no {FORMAT_KEY} line", path, number)
        elif isinstance(event.get("start"), str):
            running = event["start"]
        elif isinstance(event.get("end"), str):
            running = None
            for name in _strings(event, "tests", path, number):
                add(Result(f"{event['end']}::{name}", platform, Outcome.SKIPPED))
            if "outcome" in event or "errors" in event:
                result = _result_in(event, platform, path, number)
                # Triage has tried its failures again, so their order says nothing more.
                add(replace(result, ruined_by="") if is_triaged else result)
        elif "finished" in event:
            if running is not None:
                warn(f"{path}: the run was interrupted in {running}, which is no evidence against it")
            running = None
        else:
            raise RockskipError("the line is neither a start, an end nor the finish", path, number)
    if running is not None:
        add(Result(running, platform, Outcome.CRASHED))


def _events(text: TextIO, path: Path) -> Iterator[tuple[int, _Event | None]]:
    """None stands for a last line that is cut off."""
    limit = MAX_PIECE_MEGABYTES * MEGABYTE
    broken: int | None = None
    count = 0
    for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), 1):
        if len(line) > limit:
            raise RockskipError(f"a line is longer than the limit of {MAX_PIECE_MEGABYTES} MB", path, number)
        # A machine that loses power can leave NUL bytes in place of the last writes.
        if not (line := line.strip("\0\ufeff \t\n")):
            continue
        if broken is not None:
            break
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            event = None
        if isinstance(event, dict):
            count += 1
            yield number, event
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


def _platform_in(header: _Event, path: Path, line: int) -> str:
    version, platform = header[FORMAT_KEY], header.get("platform")
    if type(version) is int and version > FORMAT_VERSION:
        cause = (
            f"the log has format version {version}, newer than the {FORMAT_VERSION} that this release reads"
        )
        raise RockskipError(f"{cause}; upgrade pytest-rockskip", path, line)
    if version != FORMAT_VERSION or not isinstance(platform, str):
        raise RockskipError("the log's first line lacks its version or platform", path, line)
    return platform


def _strings(event: _Event, key: str, path: Path, line: int) -> list[str]:
    values = event.get(key, [])
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise RockskipError(f"{key} must be a list of strings", path, line)
    return values


def _result_in(event: _Event, platform: str, path: Path, line: int) -> Result:
    # The first release logged wrappers, a forked test's crash as a failure, and "None" for a rerun.
    logged = _strings(event, "errors", path, line)
    errors = tuple(real for error in logged if error != "None" for real in real_errors(error))
    try:
        outcome = Outcome(event.get("outcome"))
    except ValueError:
        raise RockskipError(f"unknown outcome {event.get('outcome')!r}", path, line) from None
    ruined_by = event.get("ruined_by")
    outcome = outcome_of(errors) if outcome is Outcome.FAILED else outcome
    return Result(
        event["end"], platform, outcome, errors, None, ruined_by if isinstance(ruined_by, str) else None
    )
