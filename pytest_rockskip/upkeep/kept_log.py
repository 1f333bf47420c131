"""The log that `triage` and `audit` leave: the results of all rounds that can be trusted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pytest_rockskip.files import write_atomically
from pytest_rockskip.runs.log import FINISHED, LogLine, encoded, first_line, line_of
from pytest_rockskip.runs.process import Suite
from pytest_rockskip.runs.result import Outcome, Result, Run
from pytest_rockskip.runs.writing import commit_of, masked_each, new_id, new_log_name, time_now
from pytest_rockskip.secrecy import masked


class KeptLog:
    """It is written whole each time, since a later round can clear a test."""

    def __init__(self, folder: str | Path, command: str) -> None:
        self.path = Path(folder).expanduser() / new_log_name(command)
        self._command, self._time, self._id = command, time_now(), new_id()
        self._commit_of = cache(commit_of)

    def write(self, parts: Iterable[tuple[Suite, Iterable[Result]]]) -> None:
        """One part for each platform."""
        lines = (line for suite, results in parts for line in self._lines(suite, results))
        write_atomically(self.path, b"".join(map(encoded, lines)))

    def _lines(self, suite: Suite, results: Iterable[Result]) -> Iterator[LogLine]:
        platform, commit = masked(str(suite.platform)), self._commit_of(suite.root)
        audit = _with_texts(suite.audit, masked_each(_texts_in(suite.audit)))
        yield first_line(
            Run(platform, self._time, commit, self._id, suite.is_overridden, self._command, audit)
        )
        # Also the tests without a result, so that no pattern comes to cover them unseen.
        not_run = dict.fromkeys([*suite.tests, *suite.deselected])
        for result in results:
            not_run.pop(result.test, None)
            yield line_of(result)
        yield from (line_of(Result(test, Outcome.NOT_RUN)) for test in not_run)
        yield FINISHED


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for part in value.items() if isinstance(value, Mapping) else value:
            yield from _texts_in(part)


def _with_texts(value: Any, texts: Mapping[str, str]) -> Any:
    if isinstance(value, Mapping):
        return {_with_texts(key, texts): _with_texts(part, texts) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_with_texts(part, texts) for part in value]
    return texts[value] if isinstance(value, str) else value
